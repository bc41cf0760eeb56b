"""From events in memory to a fitted run: the vectors, and then what is fitted on top of them."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import pandas as pd

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.progress import log, report_count
from jaxtrip.core.runs.accelerators import warn_if_gpu_unused
from jaxtrip.core.settings import refuse_idle_settings
from jaxtrip.data.actions import Action
from jaxtrip.data.events import Events
from jaxtrip.data.recognition.trace import Trace
from jaxtrip.hotels.config import Method
from jaxtrip.hotels.inference.blend import Blend
from jaxtrip.hotels.inference.hotel_model import HotelModel
from jaxtrip.hotels.inference.new_hotels import with_catalog
from jaxtrip.hotels.methods.registry import RECIPES
from jaxtrip.hotels.model.inventory import Inventory, Status
from jaxtrip.hotels.ranking.blend_fit import fit_blend
from jaxtrip.hotels.ranking.ranker import Ranker, fit_ranker
from jaxtrip.hotels.reader import HotelReader
from jaxtrip.hotels.training.inputs import FitInputs
from jaxtrip.hotels.workdir import FittedRun


def until(events: Events, moment: pd.Timestamp) -> Events:
    """Without the later ones."""
    is_later = events.is_after(moment)
    if is_later.all() or not is_later.any():
        times, side = events.frame["time"], "up to" if is_later.all() else "after"
        raise JaxtripError(
            f"no event is {side} {moment}: they are of {times.min()} to {times.max()}"
        )
    return events.select(~is_later)


def learnable(events: Events, min_dwell: float) -> Events:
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


def refuse_idle(config: Method, inputs: FitInputs) -> None:
    """A setting that would do nothing is an error."""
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
    if "weight" in events.frame and not config.factorises:
        raise JaxtripError(f"weight_column is for --method=als and bpr, not {config.name}")


def fit_run(
    reader: HotelReader,
    inputs: FitInputs,
    trained_on: Trace,
    marks: Sequence[str] = (),
    earlier: FittedRun | None = None,
) -> FittedRun:
    """The reranker and the ranker of an `earlier` run are kept: they take most of the time."""
    config, events, item_count = reader.config, inputs.events, len(inputs.inventory.hotels.values)
    log.info(f"{len(events):,} events, {len(events.starts):,} sessions, {item_count:,} items")
    warn_if_gpu_unused()
    model, has_catalog = _fit_model(config, inputs), len(inputs.catalog.frame) > 0
    ranker: Ranker | None = None
    listed = inputs.catalog.frame["market"].reindex(inputs.inventory.hotels.values)
    differs = listed.notna() & (listed != inputs.inventory.facts["market"].array[1:]).fillna(False)
    report_count(differs.sum(), "%s hotels keep their events' market, and not the catalogue's")

    def refit(part: Events) -> HotelModel:
        return _fit_model(config, inputs.with_events(part), is_quiet=True)

    if config.name == "best":
        kept, blend = earlier and earlier.model.blend, None
        if kept and kept.uses_attributes == (model.inventory.likeness is not None):
            blend = dataclasses.replace(Blend.of(model.inventory, events), params=kept.params)
        model = dataclasses.replace(model, blend=blend or fit_blend(model, events, refit))
    if config.ranker and events.lists:
        ranker = earlier.ranker.recounted(model, events) if earlier and earlier.ranker else None
        ranker = ranker or fit_ranker(model, events, refit, has_catalog)
    model = dataclasses.replace(model, inventory=_with_statuses(model.inventory, inputs))
    losses = np.array(inputs.runner.losses)
    return FittedRun(model, reader, ranker, trained_on, losses, marks, catalog=inputs.catalog)


def _fit_model(config: Method, inputs: FitInputs, is_quiet: bool = False) -> HotelModel:
    model = HotelModel(config, inputs.inventory, RECIPES[config.name].fit(config, inputs))
    return with_catalog(model, inputs.catalog, is_quiet) if len(inputs.catalog.frame) else model


def _with_statuses(inventory: Inventory, inputs: FitInputs) -> Inventory:
    """A hotel that nobody liked has no clicks to count, but must not pass for a new one."""
    events, listed = inputs.events, inputs.catalog.frame.index
    if events.is_poor.any():
        rated = np.unique(inventory.encode(events)[events.is_poor])
        disliked = rated[inventory.counts[rated] == 0]
        report_count(len(disliked), "%s hotels have only poor ratings, and are not offered")
        inventory = inventory.with_status(disliked, Status.POORLY_RATED)
    if len(listed):
        unlisted = np.flatnonzero(listed.get_indexer(inventory.hotels.values) < 0) + 1
        report_count(len(unlisted), "%s hotels are not in the catalogue, and are not offered")
        inventory = inventory.with_status(unlisted, Status.NOT_IN_CATALOGUE)
    return inventory
