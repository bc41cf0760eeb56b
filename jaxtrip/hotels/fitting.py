"""From events and a method to a fitted model, kept in a workdir if one is given."""

import dataclasses
import hashlib
import json
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

import pandas as pd

from jaxtrip.core.errors import DamageError, JaxtripError
from jaxtrip.core.files import PathLike
from jaxtrip.core.memory import release_memory
from jaxtrip.core.numerics.hashing import hash_arrays, hash_rows
from jaxtrip.core.progress import log, log_to_file, phase, report_count
from jaxtrip.core.runs.locks import lock
from jaxtrip.core.runs.outputs import source_marks
from jaxtrip.core.runs.tensorboard import write_scalars
from jaxtrip.core.runs.workdir import LOG, TENSORBOARD, quarantine, read_description
from jaxtrip.core.settings import differences, with_chosen
from jaxtrip.data.catalog import Catalog
from jaxtrip.data.events import Events
from jaxtrip.data.io.tables import Source
from jaxtrip.data.io.times import parse_moment
from jaxtrip.data.recognition.trace import Trace
from jaxtrip.data.rules.candidates import Candidates
from jaxtrip.data.schema import EventColumns
from jaxtrip.hotels.changes import replayed
from jaxtrip.hotels.config import Item2Vec, Method, MethodName, as_method
from jaxtrip.hotels.fit_run import fit_run, learnable, refuse_idle, until
from jaxtrip.hotels.methods.registry import RECIPES, read_rules
from jaxtrip.hotels.model.inventory import Inventory
from jaxtrip.hotels.model.listings import Changes, as_table
from jaxtrip.hotels.reader import HotelReader
from jaxtrip.hotels.recommender import HotelRecommender
from jaxtrip.hotels.training.earlier import EarlierFit
from jaxtrip.hotels.training.epochs import EpochRunner
from jaxtrip.hotels.training.inputs import FitInputs
from jaxtrip.hotels.training_log import details_of
from jaxtrip.hotels.workdir import (
    KIND,
    MODEL_FILE,
    PROGRESS,
    FittedRun,
    prepare,
    restore,
    save,
    stored_changes,
    stored_reader,
)


@phase("fitting")
def fit(
    events: Source,
    method: Method | MethodName | None = None,
    *,
    catalog: Source | None = None,
    columns: EventColumns | None = None,
    align_to: PathLike | HotelRecommender | None = None,
    init_from: PathLike | HotelRecommender | None = None,
    test_after: str | None = None,
    rules: PathLike | None = None,
    workdir: PathLike | None = None,
    checkpoint_seconds: float = 30,
) -> HotelRecommender:
    """Fits hotel vectors by one of the methods, or resumes the same fit in its workdir.

    Args:
        events: A frame or a file of clicks: of reviews for `concepts`, of searches for `queries`.
        method: A name such as "als", or a config such as `Listing2Vec(width=32)`. By default
            "best", or the method that the workdir holds.
        catalog: What is known of the hotels. Those without events get imputed vectors.
        columns: The events' columns, where they have none of the usual names.
        align_to: Another model, whose vectors these are drawn to or, for `concepts`, start from.
        init_from: An earlier model to go on from, so that its vectors move little. Its method,
            columns and catalogue are the defaults, and its additions and removals are kept.
        test_after: A date or time. Later events are held back, for `evaluate`.
        rules: For `types` and `concepts`, a file in place of the one that ships with them.
        workdir: Where the fit is kept. Without one, nothing is written.
        checkpoint_seconds: The least time between two saves of its progress.

    Returns:
        The fitted model.

    Example:
        >>> als = hotels.fit(hotel_world.clicks, hotels.ALS(width=8, epochs=2))
        >>> len(als.similar(1, k=3))
        3
    """
    path = None if workdir is None else Path(workdir).expanduser()
    stored = stored_reader(path) if path else None
    earlier = None if init_from is None else _opened(init_from).fitted
    if earlier:
        reader = _reader_after(earlier, method, columns, path)
    else:
        config = as_method(default_method(path) if method is None else method)
        conventions = (stored.of_events, stored.of_catalog) if stored else ()
        reader = HotelReader(config, columns or EventColumns(), *conventions)
    listed = _catalog_of(earlier) if earlier and catalog is None else catalog
    inputs, all_events = _read_inputs(reader, events, listed, align_to, rules, test_after)
    trace, details = Trace.of_events(all_events), details_of(all_events, inputs.inventory)
    del all_events  # It may be as large as the events that are learned from.
    reader, changes = _with_sizes(reader, inputs, stored), Changes()
    if earlier:
        inputs = _going_on(inputs, earlier)
        changes = earlier.changes if catalog is None else earlier.changes.after(inputs.catalog)
    elif path is None or not (path / MODEL_FILE).exists():
        refuse_idle(reader.config, inputs)
    marks = source_marks([events, catalog, rules])

    def run(runner: EpochRunner, stored_changes: Changes | None = None) -> FittedRun:
        fitted = fit_run(reader, dataclasses.replace(inputs, runner=runner), trace, marks, earlier)
        fitted = dataclasses.replace(fitted, event_details=details)
        return replayed(fitted, stored_changes or changes)

    if path is None:
        return HotelRecommender(run(EpochRunner()))
    with lock(path, f"writing to {path}"):
        prepare(path, reader, _fingerprints(reader.config, inputs), marks)
        return HotelRecommender(_finish(path, run, checkpoint_seconds))


def default_method(workdir: Path | None) -> MethodName:
    """That of the fit in the workdir, if it holds one."""
    stored = stored_reader(workdir) if workdir else None
    return stored.config.name if stored else "best"


def load(workdir: PathLike) -> HotelRecommender:
    """Opens a finished fit, as `HotelRecommender(workdir)` does.

    Args:
        workdir: The folder that `fit` was given.

    Returns:
        The fitted model.

    Example:
        >>> hotels.load("runs/hotels").markets
        ['Market 1', 'Market 2']
    """
    return HotelRecommender(workdir)


def add(workdir: PathLike, catalog: Source) -> HotelRecommender:
    """Adds new hotels to a fitted workdir and corrects known ones, without training.

    Args:
        workdir: The folder of a finished fit, which is changed.
        catalog: A frame or file of hotels. Those with learned vectors keep them.

    Returns:
        The model that the workdir now holds.

    Example:
        >>> _ = hotels.fit(hotel_world.clicks, hotels.ALS(width=8, epochs=2), workdir="runs/als")
        >>> new = hotel_world.catalog[:1].assign(item_id="new")
        >>> hotels.add("runs/als", new).knows(["new"]).tolist()
        [True]
    """
    return _changed(workdir, lambda model: model.with_hotels(catalog))


def remove(workdir: PathLike, hotels: Candidates) -> HotelRecommender:
    """Withdraws hotels from a fitted workdir. `add` offers them again.

    Args:
        workdir: The folder of a finished fit, which is changed.
        hotels: Their ids, or a table of them.

    Returns:
        The model that the workdir now holds.

    Example:
        >>> _ = hotels.fit(hotel_world.clicks, hotels.BPR(width=8, epochs=2), workdir="runs/bpr")
        >>> "7" in set(hotels.remove("runs/bpr", [7]).popular(k=100)["item_id"])
        False
    """
    return _changed(workdir, lambda model: model.without_hotels(hotels))


def _changed(
    workdir: PathLike, change: Callable[[HotelRecommender], HotelRecommender]
) -> HotelRecommender:
    path = Path(workdir).expanduser()
    read_description(path, KIND)  # The lock would create a folder that is not there.
    with lock(path, f"writing to {path}"):
        return HotelRecommender(save(path, change(load(path)).fitted))


def _opened(model: PathLike | HotelRecommender) -> HotelRecommender:
    return model if isinstance(model, HotelRecommender) else load(model)


def _finish(
    path: Path, run: Callable[[EpochRunner, Changes | None], FittedRun], checkpoint_seconds: float
) -> FittedRun:
    """Runs whatever is left of a workdir's fit."""
    with log_to_file(path / LOG):
        if (finished := _finished_run(path)) is None:
            fitted = run(EpochRunner(path / PROGRESS, checkpoint_seconds), stored_changes(path))
            shutil.rmtree(path / TENSORBOARD, ignore_errors=True)
            finished = save(path, fitted)
        if not (path / TENSORBOARD).exists():
            write_scalars(path / TENSORBOARD, finished.curve)
    shutil.rmtree(path / PROGRESS, ignore_errors=True)
    return finished


def _with_sizes(reader: HotelReader, inputs: FitInputs, stored: HotelReader | None) -> HotelReader:
    """With the settings that were left to the data: as the workdir has them, or chosen now."""
    config = reader.config
    if stored and stored.config.name == config.name:
        config = with_chosen(config, dataclasses.asdict(stored.config))
    config = with_chosen(config, RECIPES[config.name].sizes(inputs.inventory))
    return dataclasses.replace(reader.remembering(inputs.events, inputs.catalog), config=config)


def _reader_after(
    earlier: FittedRun,
    method: Method | MethodName | None,
    columns: EventColumns | None,
    path: Path | None,
) -> HotelReader:
    config = _config_after(earlier, method or earlier.model.config, path)
    columns = _columns_after(earlier, columns)
    return dataclasses.replace(earlier.reader, config=config, columns=columns)


def _catalog_of(earlier: FittedRun) -> pd.DataFrame | None:
    if not (earlier.training_reader.of_catalog.roles and earlier.catalog.headers):
        return None
    log.info("no catalogue was given, so that of init_from is used")
    return as_table(earlier.catalog)


def _columns_after(earlier: FittedRun, given: EventColumns | None) -> EventColumns:
    changed = differences(*map(dataclasses.asdict, (EventColumns(), given or EventColumns())))
    named = {name: getattr(given, name) for name in changed}
    return dataclasses.replace(earlier.training_reader.columns, **named)


def _config_after(earlier: FittedRun, given: Method | MethodName, path: Path | None) -> Method:
    """A method's bare name stands for the earlier settings."""
    old, config = earlier.model.config, as_method(given)
    if path and earlier.path and path.resolve() == earlier.path.resolve():
        raise JaxtripError("init_from must be another workdir: give each fit one of its own")
    if not isinstance(old, Item2Vec) and not old.factorises:
        raise JaxtripError(f"init_from is for the methods that learn from clicks, not {old.name}")
    if config.name != old.name:
        raise JaxtripError(f"init_from is a model of {old.name}, not of {config.name}")
    config = old if isinstance(given, str) else with_chosen(config, dataclasses.asdict(old))
    for name in ("width", "amenity_width", "geo_width"):
        if (width := getattr(old, name, None)) != getattr(config, name, None):
            raise JaxtripError(f"{name} must be that of init_from, {width}")
    return config


def _going_on(inputs: FitInputs, earlier: FittedRun) -> FitInputs:
    old = earlier.model.inventory
    is_kept = inputs.inventory.hotels.encode(old.hotels.values.to_series()) > 0
    before, now = old.counts.sum(), inputs.inventory.counts.sum()
    if min(now, old.counts[1:][is_kept].sum()) < before / 2:
        raise JaxtripError(
            "these events cover under half of what init_from was fitted to. Give the whole log, or "
            "its latest months, and not only the new events"
        )
    report_count((old.counts[1:][~is_kept] > 0).sum(), "%s hotels of init_from have no events now")
    return dataclasses.replace(inputs, earlier=EarlierFit(old, earlier.model.embedding))


@phase("reading")
def _read_inputs(
    reader: HotelReader,
    event_source: Source,
    catalog_source: Source | None,
    align_to: PathLike | HotelRecommender | None,
    rules_file: PathLike | None,
    test_after: str | None,
) -> tuple[FitInputs, Events]:
    """What to fit, and all its events, before any are set aside."""
    config, recipe = reader.config, RECIPES[reader.config.name]
    if rules_file and not recipe.rules_file:
        raise JaxtripError(f"{config.name} takes no rules")
    if align_to is not None and not recipe.takes_source:
        raise JaxtripError(f"{config.name} takes no align_to")
    source = None if align_to is None else _opened(align_to).vectors()
    moment = None if test_after is None else parse_moment(test_after, "test_after")
    rules = read_rules(config.name, rules_file)
    reader = dataclasses.replace(reader, further_columns=recipe.further_columns(rules or {}))
    if recipe.read_training:
        events = recipe.read_training(event_source, reader, rules or {})
    else:
        events = reader.events(event_source, for_training=True)
    if moment is not None:
        report_count(events.is_after(moment).sum(), f"holding back the %s events after {moment}")
        events = until(events, moment)
    all_events, events = events, learnable(events, config.min_dwell)
    catalog = Catalog.empty()
    if catalog_source is not None:
        catalog = reader.catalog(catalog_source, all_events)
    release_memory()
    inventory = Inventory.of(events, catalog)
    if source is not None and not source.index.isin(inventory.hotels.values).any():
        raise JaxtripError("the model to align to has no hotel in common with these events")
    inputs = FitInputs(events, inventory, catalog, EpochRunner(), source, rules)
    if recipe.further_inputs:
        recipe.further_inputs(inputs)  # Reading those columns decides their formats.
    for reading in filter(None, [events.reading, catalog.reading]):
        log.info("%s", reading)
    return inputs, all_events


def _finished_run(path: Path) -> FittedRun | None:
    if not (path / MODEL_FILE).exists():
        return None
    try:
        fitted = restore(path)
    except DamageError as fault:  # Not of run.json, which `prepare` has just read.
        quarantine(path / MODEL_FILE, fault)
        return None
    log.info("%s holds this fit already", path)
    return fitted


def _fingerprints(config: Method, inputs: FitInputs) -> dict[str, str]:
    """A hash of each input, by which a workdir tells the same fit from another."""
    events, catalog = inputs.events, inputs.catalog
    event_tables = [events.frame]
    if events.lists:
        event_tables.append(events.shown.items.to_frame())
    if further_inputs := RECIPES[config.name].further_inputs:
        event_tables.append(further_inputs(inputs))
    amenities = pd.DataFrame({"name": catalog.amenity_names[catalog.amenities.indices]})
    further = [catalog.further] if len(catalog.further.columns) else []
    source_tables = [] if inputs.source is None else [inputs.source.reset_index()]
    of_earlier = {}
    if inputs.earlier:
        of_earlier["the hash of init_from"] = hash_arrays([inputs.earlier.embedding.vectors])
    return of_earlier | {
        "the events' hash": _hash_tables(event_tables),
        "the catalog's hash": _hash_tables([catalog.frame.reset_index(), amenities, *further]),
        "the source's hash": _hash_tables(source_tables),
        "the rules' hash": _hash_bytes(json.dumps(inputs.rules, default=str).encode()),
    }


def _hash_tables(tables: Iterable[pd.DataFrame]) -> str:
    return _hash_bytes(b"".join(hash_rows(table).tobytes() for table in tables))


def _hash_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
