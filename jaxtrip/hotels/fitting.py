"""From events and a method to a fitted model, kept in a workdir if one is given."""

import dataclasses
import hashlib
import json
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from jaxtrip.core.errors import DamageError, JaxtripError
from jaxtrip.core.files import PathLike
from jaxtrip.core.memory import release_memory
from jaxtrip.core.numerics.hashing import hash_rows
from jaxtrip.core.progress import log, log_to_file, phase, report_count
from jaxtrip.core.runs.accelerators import warn_if_gpu_unused
from jaxtrip.core.runs.locks import lock
from jaxtrip.core.runs.outputs import source_marks
from jaxtrip.core.runs.tensorboard import write_scalars
from jaxtrip.core.runs.workdir import LOG, TENSORBOARD, quarantine, read_description
from jaxtrip.core.settings import refuse_idle_settings, with_chosen
from jaxtrip.data.actions import Action
from jaxtrip.data.catalog import Catalog
from jaxtrip.data.events import Events
from jaxtrip.data.io.tables import Source
from jaxtrip.data.recognition.trace import Trace
from jaxtrip.data.schema import EventColumns
from jaxtrip.hotels.config import Method, MethodName, as_method
from jaxtrip.hotels.inference.hotel_model import HotelModel
from jaxtrip.hotels.inference.new_hotels import with_catalog
from jaxtrip.hotels.methods.registry import RECIPES, read_rules
from jaxtrip.hotels.model.inventory import Inventory
from jaxtrip.hotels.ranking.blend_fit import fit_blend
from jaxtrip.hotels.ranking.ranker import fit_ranker
from jaxtrip.hotels.reader import HotelReader
from jaxtrip.hotels.recommender import HotelRecommender
from jaxtrip.hotels.training.epochs import EpochRunner
from jaxtrip.hotels.training.inputs import FitInputs
from jaxtrip.hotels.workdir import (
    KIND,
    MODEL_FILE,
    PROGRESS,
    FittedRun,
    prepare,
    restore,
    save,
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
    config = as_method(default_method(path) if method is None else method)
    reader = HotelReader(config, columns or EventColumns())
    if stored:
        reader = HotelReader(config, reader.columns, stored.of_events, stored.of_catalog)
    inputs, trained_on = _read_inputs(reader, events, catalog, align_to, rules)
    reader = reader.remembering(inputs.events, inputs.catalog)
    if stored and stored.config.name == config.name:
        config = with_chosen(config, dataclasses.asdict(stored.config))
    config = with_chosen(config, RECIPES[config.name].sizes(inputs.inventory))
    reader = dataclasses.replace(reader, config=config)
    marks = source_marks([events, catalog, rules])
    if path is None or not (path / MODEL_FILE).exists():
        _refuse_idle(reader.config, inputs)
    if path is None:
        return HotelRecommender(_fit_run(reader, inputs, trained_on, marks))
    with lock(path, f"writing to {path}"):
        prepare(path, reader, _fingerprints(reader.config, inputs), marks)
        with log_to_file(path / LOG):
            fitted = _finished_run(path)
            if fitted is None:
                runner = EpochRunner(path / PROGRESS, checkpoint_seconds)
                inputs = dataclasses.replace(inputs, runner=runner)
                fitted = _fit_run(reader, inputs, trained_on, marks)
                shutil.rmtree(path / TENSORBOARD, ignore_errors=True)
                fitted = save(path, fitted)
            if not (path / TENSORBOARD).exists():
                write_scalars(path / TENSORBOARD, fitted.curve)
        shutil.rmtree(path / PROGRESS, ignore_errors=True)
    return HotelRecommender(fitted)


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
    """Adds a catalogue's new hotels to a fitted workdir, without training.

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
    path = Path(workdir).expanduser()
    read_description(path, KIND)  # The lock would create a folder that is not there.
    with lock(path, f"writing to {path}"):
        grown = load(path).with_hotels(catalog)
        return HotelRecommender(save(path, grown.fitted))


@phase("reading")
def _read_inputs(
    reader: HotelReader,
    event_source: Source,
    catalog_source: Source | None,
    align_to: PathLike | HotelRecommender | None,
    rules_file: PathLike | None,
) -> tuple[FitInputs, Trace]:
    """What to fit, and the trace of all its events, before any are set aside."""
    config, recipe = reader.config, RECIPES[reader.config.name]
    if rules_file and not recipe.rules_file:
        raise JaxtripError(f"{config.name} takes no rules")
    if align_to is not None and not recipe.takes_source:
        raise JaxtripError(f"{config.name} takes no align_to")
    source = None
    if align_to is not None:
        source = (align_to if isinstance(align_to, HotelRecommender) else load(align_to)).vectors()
    rules = read_rules(config.name, rules_file)
    reader = dataclasses.replace(reader, further_columns=recipe.further_columns(rules or {}))
    if recipe.read_training:
        events = recipe.read_training(event_source, reader, rules or {})
    else:
        events = reader.events(event_source, for_training=True)
    trace, all_events = Trace.of_events(events), events
    events = _learnable(events, config.min_dwell)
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
    return inputs, trace


def _refuse_idle(config: Method, inputs: FitInputs) -> None:
    events = inputs.events
    no_bookings = Action.BOOKING not in events.actions and "the events have no bookings"
    no_markets = not len(inputs.inventory.markets.values) and "the hotels have no markets"
    reasons = {
        "alignment": inputs.source is None and "there is no align_to",
        "min_dwell": "dwell" not in events.frame and "the events have no column of dwell times",
        "booked_weight": no_bookings,
        "market_negatives": no_markets,
        "rejection_weight": Action.REJECTION not in events.actions and "there are no rejections",
    }
    refuse_idle_settings(config, reasons)


def _learnable(events: Events, min_dwell: float) -> Events:
    """The events without searches and brief clicks."""
    is_search = events.frame["item"].isna().to_numpy()
    dwell = np.asarray(events.frame.get("dwell", np.inf))
    is_brief = (events.actions == Action.CLICK) & (dwell < min_dwell)
    report_count(is_search.sum(), "set aside %s rows without a hotel")
    report_count(is_brief.sum(), "set aside %s clicks briefer than min_dwell")
    is_dropped = is_search | is_brief
    if is_dropped.any():
        events = events.select(~is_dropped)
    if not events.is_interest.any():
        raise JaxtripError(f"{events.table.name} has no click or booking left to learn from")
    return events


def _fit_run(
    reader: HotelReader, inputs: FitInputs, trained_on: Trace, marks: Sequence[str]
) -> FittedRun:
    config, events, item_count = reader.config, inputs.events, len(inputs.inventory.hotels.values)
    log.info(f"{len(events):,} events, {len(events.starts):,} sessions, {item_count:,} items")
    warn_if_gpu_unused()
    model, ranker = _fit_model(config, inputs), None

    def refit(part: Events) -> HotelModel:
        return _fit_model(config, inputs.with_events(part), is_quiet=True)

    if config.name == "best":
        model = dataclasses.replace(model, blend=fit_blend(model, events, refit))
    if config.ranker and events.lists:
        ranker = fit_ranker(model, events, refit, has_catalog=len(inputs.catalog.frame) > 0)
    return FittedRun(model, reader, ranker, trained_on, np.array(inputs.runner.losses), marks)


def _fit_model(config: Method, inputs: FitInputs, is_quiet: bool = False) -> HotelModel:
    model = HotelModel(config, inputs.inventory, RECIPES[config.name].fit(config, inputs))
    return with_catalog(model, inputs.catalog, is_quiet) if len(inputs.catalog.frame) else model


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
    return {
        "the events' hash": _hash_tables(event_tables),
        "the catalog's hash": _hash_tables([catalog.frame.reset_index(), amenities, *further]),
        "the source's hash": _hash_tables(source_tables),
        "the rules' hash": _hash_bytes(json.dumps(inputs.rules, default=str).encode()),
    }


def _hash_tables(tables: Iterable[pd.DataFrame]) -> str:
    return _hash_bytes(b"".join(hash_rows(table).tobytes() for table in tables))


def _hash_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
