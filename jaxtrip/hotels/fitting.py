"""From events and a method to a fitted model, kept in a workdir if one is given."""

import dataclasses
import hashlib
import importlib.resources
import json
import shutil
import tempfile
import tomllib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxtrip.core.devices import mention_unused_gpu
from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.files import PathLike
from jaxtrip.core.hashing import hash_rows
from jaxtrip.core.progress import also_logging_to, log, note
from jaxtrip.core.tensorboard import write_scalars
from jaxtrip.core.workdir import LOG, TENSORBOARD, claiming, description
from jaxtrip.data.catalog import Catalog, read_catalog
from jaxtrip.data.events import Action, Events
from jaxtrip.data.schema import EventColumns
from jaxtrip.data.tables import Source
from jaxtrip.hotels import ranker, usertypes
from jaxtrip.hotels import workdir as storage
from jaxtrip.hotels.config import Method, method_named
from jaxtrip.hotels.descent import Epochs
from jaxtrip.hotels.embedding import Lesson
from jaxtrip.hotels.evaluation import event_hashes
from jaxtrip.hotels.inventory import Inventory
from jaxtrip.hotels.methods import RECIPES
from jaxtrip.hotels.model import Model
from jaxtrip.hotels.recommender import HotelRecommender


def fit(
    events: Source,
    method: Method | str = "listing2vec",
    *,
    catalog: Source | None = None,
    columns: EventColumns | None = None,
    align_to: PathLike | HotelRecommender | None = None,
    rules: PathLike | None = None,
    workdir: PathLike | None = None,
    checkpoint_seconds: float = 30,
) -> HotelRecommender:
    """Fits a method, or goes on with it.

    Args:
        events: A frame or a file: of reviews for `concepts`, of searches for `queries`.
        method: A name, or a config such as `Listing2Vec(width=32)`.
        catalog: What is known of the hotels. Those without events get imputed vectors.
        columns: Those of the events that have none of the usual names.
        align_to: Another model, whose vectors these are drawn to or, for `concepts`, start from.
        rules: For `types` and `concepts`, a file in place of the one that ships with them.
        workdir: Where the fit is kept. Without one, nothing is written.
        checkpoint_seconds: The least time between two saves of its progress.
    """
    config = method_named(method) if isinstance(method, str) else method
    columns = columns or EventColumns()
    lesson, seen = _read(config, events, catalog, columns, align_to, rules)
    if workdir is None:
        return HotelRecommender(_fit(config, lesson, columns, seen))
    path = Path(workdir).expanduser()
    with claiming(path, f"writing to {path}"):
        storage.prepare(path, config, columns, _fingerprints(config.name, lesson))
        with also_logging_to(path / LOG):
            if not (fitted := _finished(path)):
                epochs = Epochs(path / storage.PROGRESS, checkpoint_seconds)
                fitted = _fit(config, dataclasses.replace(lesson, epochs=epochs), columns, seen)
                curve = {"epoch": np.arange(len(fitted.losses)) + 1, "loss": fitted.losses}
                write_scalars(path / TENSORBOARD, pd.DataFrame(curve))
                storage.save(path, fitted)
        shutil.rmtree(path / storage.PROGRESS, ignore_errors=True)
    return HotelRecommender(fitted, path)


def load(workdir: PathLike) -> HotelRecommender:
    path = Path(workdir).expanduser()
    return HotelRecommender(storage.restore(path), path)


def add(workdir: PathLike, catalog: Source) -> HotelRecommender:
    """Adds a catalogue's new hotels to a fitted workdir, without training."""
    path = Path(workdir).expanduser()
    description(path, storage.KIND)
    with claiming(path, f"writing to {path}"):
        fitted = load(path).with_hotels(catalog).fitted
        storage.save(path, fitted)
    return HotelRecommender(fitted, path)


def shipped_rules(method: str) -> str | None:
    name = RECIPES[method].rules
    return name and (importlib.resources.files("jaxtrip.hotels") / name).read_text("utf-8")


def _read(
    config: Method,
    table: Source,
    listing: Source | None,
    columns: EventColumns,
    align_to: PathLike | HotelRecommender | None,
    rules_file: PathLike | None,
) -> tuple[Lesson, np.ndarray]:
    """The lesson, and its events' hashes as `evaluate` would see them."""
    recipe, source = RECIPES[config.name], None
    if (align_to is not None and not recipe.takes_source) or (rules_file and not recipe.rules):
        raise JaxtripError(f"{config.name} takes no {'rules' if rules_file else 'align_to'}")
    if align_to is not None:
        other = align_to if isinstance(align_to, HotelRecommender) else load(align_to)
        source = other.vectors()
    rules = read_rules(config.name, rules_file)
    catalog = Catalog.empty() if listing is None else read_catalog(listing)
    read = recipe.read_with_rules
    events = read(table, columns, rules) if read else recipe.read(table, columns)
    seen, is_search = event_hashes(events), events.frame["item"].isna().to_numpy()
    is_brief = (events.actions == Action.CLICK) & (
        events.frame.get("dwell", np.inf) < config.min_dwell
    )
    note(is_search.sum(), "set aside %s rows without a hotel")
    note(is_brief.sum(), "set aside %s clicks briefer than min_dwell")
    if (dropped := np.asarray(is_search | is_brief)).any():
        events = events.select(~dropped)
    if not events.is_interest.any():
        raise JaxtripError(f"{events.table.name} has no click or booking left to learn from")
    inventory = Inventory.of(events, catalog)
    if source is not None and not source.index.isin(inventory.hotels.values).any():
        raise JaxtripError("the model to align to has no hotel in common with these events")
    return Lesson(events, inventory, catalog, Epochs(), source, rules), seen


def read_rules(method: str, file: PathLike | None = None) -> dict[str, Any] | None:
    try:
        text = Path(file).expanduser().read_text("utf-8-sig") if file else shipped_rules(method)
        return None if text is None else tomllib.loads(text)
    except (OSError, ValueError) as error:
        raise JaxtripError(f"cannot read the rules in {file}: {error}") from None


def _fit(config: Method, lesson: Lesson, columns: EventColumns, seen: np.ndarray) -> storage.Fitted:
    def learn(own: Lesson) -> Model:
        model = Model(config, own.inventory, RECIPES[config.name].fit(config, own))
        return model.with_hotels(own.catalog) if len(own.catalog.frame) else model

    def refit(events: Events) -> Model:
        inventory = Inventory.of(events, lesson.catalog)
        return learn(
            dataclasses.replace(lesson, events=events, inventory=inventory, epochs=Epochs())
        )

    events, hotels = lesson.events, len(lesson.inventory) - 1
    log.info(f"{len(events):,} events, {len(events.starts):,} sessions, {hotels:,} items")
    mention_unused_gpu()
    model = learn(lesson)
    ranking = ranker.fit(model, events, refit) if config.ranker and events.lists else {}
    return storage.Fitted(model, columns, ranking, seen, np.array(lesson.epochs.losses))


def _finished(path: Path) -> storage.Fitted | None:
    if not (path / storage.MODEL_FILE).exists():
        return None
    try:
        fitted = storage.restore(path)
    except JaxtripError as fault:
        aside = Path(tempfile.mkdtemp(prefix="damaged-", dir=path))
        (path / storage.MODEL_FILE).rename(aside / storage.MODEL_FILE)
        log.warning("%s. It has been moved to %s, and is being fitted again", fault, aside)
        return None
    log.info("%s holds this fit already", path)
    return fitted


def _fingerprints(method: str, lesson: Lesson) -> dict[str, str]:
    catalog, events = lesson.catalog, lesson.events
    amenities = pd.DataFrame({"name": catalog.amenity_names[catalog.amenities.indices]})
    tables = {
        "the events' hash": [
            events.frame,
            *([events.shown.items.to_frame()] if events.lists else []),
        ],
        "the catalog's hash": [catalog.frame.reset_index(), amenities],
        "the source's hash": [] if lesson.source is None else [lesson.source.reset_index()],
    }
    if method == "types":
        tables["the events' hash"].append(usertypes.inputs_of(lesson))
    contents = {name: b"".join(hash_rows(t).tobytes() for t in own) for name, own in tables.items()}
    contents["the rules' hash"] = json.dumps(lesson.rules, default=str).encode()
    return {name: hashlib.sha256(own).hexdigest()[:16] for name, own in contents.items()}
