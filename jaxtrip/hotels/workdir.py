"""A fitted hotel model on disk. docs/workdir.md describes the files."""

import dataclasses
import functools
import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.runs import checkpoints, workdir
from jaxtrip.core.runs.arrays import read_arrays, write_arrays
from jaxtrip.core.settings import Differences, differences
from jaxtrip.core.vocabulary import Vocabulary
from jaxtrip.data.catalog import Catalog
from jaxtrip.data.io.options import Conventions
from jaxtrip.data.recognition.trace import Trace
from jaxtrip.data.schema import EventColumns
from jaxtrip.data.synthetic.signatures import are_generated_hotels
from jaxtrip.hotels.config import method_named
from jaxtrip.hotels.evaluation.targets import TrainingEvents
from jaxtrip.hotels.inference.blend import Blend
from jaxtrip.hotels.inference.hotel_model import HotelModel
from jaxtrip.hotels.methods.registry import RECIPES
from jaxtrip.hotels.model import listings
from jaxtrip.hotels.model.attributes import AttributeEncoder, Likeness
from jaxtrip.hotels.model.embedding import Embedding, StoredValues
from jaxtrip.hotels.model.inventory import FACTS, Inventory
from jaxtrip.hotels.model.listings import Changes
from jaxtrip.hotels.ranking.ranker import Ranker
from jaxtrip.hotels.reader import HotelReader

KIND: workdir.RunKind = "hotels"
MODEL_FILE, PROGRESS, _CHANGES_FILE = "model.npz", "progress", "changes.npz"
_STATE_PREFIX, _RANKER_PREFIX, _TRACE_PREFIX = "own.", "ranker.", "trace."
"""How the keys of the `MethodState`, the `Ranker` and the `Trace` begin in model.npz."""
_BLEND_PREFIX, _LIKENESS_PREFIX = "blend.", "likeness."
_CATALOG_PREFIX, _CHANGES_PREFIX, _EVENTS_PREFIX = "catalog.", "changes.", "events."
_EMBEDDING_ARRAYS = ("vectors", "contexts", "bias", "origin", "term_vectors")
_TEXT_FACTS = ("market", "type")


@dataclasses.dataclass(frozen=True, eq=False)
class FittedRun:
    """All that a finished fit keeps."""

    model: HotelModel
    training_reader: HotelReader
    """With what was decided for the training tables."""
    ranker: Ranker | None
    trained_on: TrainingEvents
    losses: np.ndarray
    """The loss of each epoch."""
    source_marks: Sequence[str]
    """By which the files that it was fitted to are recognised."""
    path: Path | None = None
    """The workdir that holds it, if any."""
    catalog: Catalog = dataclasses.field(default_factory=Catalog.empty)
    """With the `changes` made. Format 1 keeps neither."""
    changes: Changes = dataclasses.field(default_factory=Changes)
    event_details: StoredValues = dataclasses.field(default_factory=dict)
    """Row for row with `trained_on`, so that the report can fit again. Format 1 has none."""

    @functools.cached_property
    def reader(self) -> HotelReader:
        """Reads further tables alike, in the spellings that the model knows."""
        inventory, further = self.model.inventory, self.model.embedding.state.known_values()
        if inventory.likeness:
            further = inventory.likeness.encoder.known_values() | dict(further)
        types = [*inventory.facts["type"].dropna().unique(), *further.get("type", ())]
        values = {**further, "type": types}
        known = {name: Vocabulary.of(sorted(set(names))) for name, names in values.items()}
        known |= {"item": inventory.hotels, "market": inventory.markets}
        named = [*self.model.embedding.state.known_values()]
        # A column that had no role must not take one in a table that lacks the role's own.
        reader = self.training_reader
        of_catalog = dataclasses.replace(reader.of_catalog, ignored=(*self.catalog.others.columns,))
        return dataclasses.replace(reader, further_columns=named, of_catalog=of_catalog).knowing(
            known
        )

    @property
    def is_generated(self) -> bool:
        """Whether it was fitted to a world that jaxtrip made up."""
        inventory = self.model.inventory
        return are_generated_hotels(inventory.hotels.values, inventory.facts["market"][1:])

    @property
    def curve(self) -> pd.DataFrame:
        """The learning curve, as `epoch` and `loss`."""
        return pd.DataFrame({"epoch": np.arange(len(self.losses)) + 1, "loss": self.losses})


def stored_reader(path: Path) -> HotelReader | None:
    """That of the run in `path`, if one has begun there."""
    if not (path / workdir.RUN).exists() or not _has_begun(path):
        return None
    return _stored_reader(path, workdir.read_description(path, KIND))


def prepare(
    path: Path, reader: HotelReader, fingerprints: Mapping[str, str], marks: Sequence[str]
) -> None:
    """Describes the run in run.json, or checks that the workdir holds this very one."""
    description = {
        "method": reader.config.name,
        "config": dataclasses.asdict(reader.config),
        "columns": dataclasses.asdict(reader.columns),
        "inputs": fingerprints,
        "reading": reader.of_events.to_stored(),
        "catalog_reading": reader.of_catalog.to_stored(),
        "sources": marks,
    }

    def compare(stored: workdir.Description) -> Differences:
        if not _has_begun(path):
            return {}  # A fit that failed has left nothing to lose.
        with workdir.reporting_damage(path / workdir.RUN):
            changed = differences(_flattened(stored), _flattened(description))
        return {"method": changed["method"]} if "method" in changed else changed

    reserved = MODEL_FILE, PROGRESS, _CHANGES_FILE
    workdir.prepare(path, KIND, description, reserved_names=reserved, compare=compare)


def save(path: Path, fitted: FittedRun) -> FittedRun:
    """Writes model.npz, and returns the run with its `path`."""
    embedding = fitted.model.embedding
    values = {
        **_inventory_to_stored(fitted.model.inventory),
        **{name: getattr(embedding, name) for name in _EMBEDDING_ARRAYS},
        "terms": embedding.terms.values.tolist(),
        "losses": fitted.losses,
        **_prefixed(_STATE_PREFIX, embedding.state.to_stored()),
        **_prefixed(_EVENTS_PREFIX, fitted.event_details),
    }
    if isinstance(fitted.trained_on, Trace):
        values |= _prefixed(_TRACE_PREFIX, fitted.trained_on.to_stored())
    else:
        values["trained_on"] = fitted.trained_on
    if fitted.ranker is not None:
        values |= _prefixed(_RANKER_PREFIX, fitted.ranker.to_stored())
    if fitted.model.blend is not None:
        values |= _prefixed(_BLEND_PREFIX, fitted.model.blend.to_stored())
    if len(fitted.catalog.frame):
        values |= _prefixed(_CATALOG_PREFIX, listings.to_stored(fitted.catalog))
    if fitted.changes:
        # They cannot be made again from the data, so they are in two files.
        values |= _prefixed(_CHANGES_PREFIX, changes := fitted.changes.to_stored())
        _write_npz(path / _CHANGES_FILE, changes)
    _write_npz(path / MODEL_FILE, values)
    return dataclasses.replace(fitted, path=path)


def stored_changes(path: Path) -> Changes | None:
    """Those made in a workdir whose model is lost."""
    if not (path / _CHANGES_FILE).exists():
        return None
    remedy = ". Delete it, fit again, and repeat any add and remove"
    with workdir.reporting_damage(path / _CHANGES_FILE, remedy) as file:
        return Changes.from_stored(_read_npz(file))


def restore(path: Path) -> FittedRun:
    """Reads a finished fit."""
    description = workdir.read_description(path, KIND)
    if not (path / MODEL_FILE).exists():
        raise JaxtripError(f"{path} has not finished fitting: run the same fit again to resume")
    reader = _stored_reader(path, description)
    config, marks = reader.config, description.get("sources", ())
    with workdir.reporting_damage(path / MODEL_FILE, ". The same fit makes it again") as file:
        values = _read_npz(file)
        embedding = Embedding(
            **{name: values[name] for name in _EMBEDDING_ARRAYS},
            terms=Vocabulary.of(values["terms"]),
            state=RECIPES[config.name].state_type.from_stored(_under(_STATE_PREFIX, values)),
        )
        of_blend, of_ranker = _under(_BLEND_PREFIX, values), _under(_RANKER_PREFIX, values)
        blend = Blend.from_stored(of_blend) if of_blend else None
        model = HotelModel(config, _inventory_from_stored(values), embedding, blend)
        ranker = Ranker.from_stored(of_ranker) if of_ranker else None
        trace = _under(_TRACE_PREFIX, values)
        trained_on = Trace.from_stored(trace) if trace else values["trained_on"]
        of_catalog, of_changes = _under(_CATALOG_PREFIX, values), _under(_CHANGES_PREFIX, values)
        catalog = listings.from_stored(of_catalog) if of_catalog else Catalog.empty()
        changes = Changes.from_stored(of_changes) if of_changes else Changes()
        losses, details = values["losses"], _under(_EVENTS_PREFIX, values)
        return FittedRun(
            model, reader, ranker, trained_on, losses, marks, path, catalog, changes, details
        )


def _has_begun(path: Path) -> bool:
    return (path / MODEL_FILE).exists() or bool(checkpoints.saved_epochs(path / PROGRESS))


def _stored_reader(path: Path, run: workdir.Description) -> HotelReader:
    with workdir.reporting_damage(path / workdir.RUN):
        return HotelReader(
            method_named(run["method"], **run["config"]),
            EventColumns(**run["columns"]),
            Conventions.from_stored(run["reading"]),
            Conventions.from_stored(run["catalog_reading"]),
        )


def _flattened(run: workdir.Description) -> dict[str, object]:
    columns = dataclasses.asdict(EventColumns(**run["columns"]))
    return {"method": run["method"], **run["config"], **columns, **run["inputs"]}


def _inventory_to_stored(inventory: Inventory) -> StoredValues:
    stored = {
        "hotels": inventory.hotels.values.tolist(),
        "session_ends": inventory.sessions.indptr,
        "session_hotels": inventory.sessions.indices,
        "statuses": inventory.statuses,
    }
    for name in FACTS:
        column = inventory.facts[name]
        stored[name] = column.fillna("").tolist() if name in _TEXT_FACTS else column.to_numpy()
    if likeness := inventory.likeness:
        arrays = {"mean": likeness.mean, "vectors": likeness.vectors}
        stored |= _prefixed(_LIKENESS_PREFIX, vars(likeness.encoder) | arrays)
    return stored


def _inventory_from_stored(stored: StoredValues) -> Inventory:
    facts = pd.DataFrame({name: stored[name] for name in FACTS})
    for name in _TEXT_FACTS:
        facts[name] = facts[name].where(facts[name] != "")
    ends, hotels = stored["session_ends"], stored["session_hotels"]
    ones = np.ones(len(hotels), np.float32)
    sessions = csr_array((ones, hotels, ends), shape=(len(ends) - 1, len(facts)))
    sessions.check_format()
    likeness = None
    if parts := _under(_LIKENESS_PREFIX, stored):
        likeness = Likeness(AttributeEncoder.from_stored(parts), parts["mean"], parts["vectors"])
    statuses = stored.get("statuses", np.zeros(0, np.int8))
    return Inventory(Vocabulary.of(stored["hotels"]), facts, sessions, likeness, statuses)


def _prefixed(prefix: str, values: StoredValues) -> StoredValues:
    return {prefix + key: value for key, value in values.items()}


def _under(prefix: str, values: StoredValues) -> StoredValues:
    keys = (key for key in values if key.startswith(prefix))
    return {key.removeprefix(prefix): values[key] for key in keys}


def _write_npz(file: Path, values: StoredValues) -> None:
    """Whatever is no array goes into one entry of JSON, so that reading needs no pickle."""
    arrays = {key: value for key, value in values.items() if isinstance(value, np.ndarray)}
    text = json.dumps({key: value for key, value in values.items() if key not in arrays})
    write_arrays(file, {"json": np.frombuffer(text.encode(), np.uint8), **arrays})


def _read_npz(file: Path) -> StoredValues:
    values = read_arrays(file)
    others = json.loads(values.pop("json").tobytes())
    return values | others
