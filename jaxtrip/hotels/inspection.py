"""Shows how a table of hotel events is read, before any fit."""

import numpy as np
import pandas as pd

from jaxtrip.core.dtypes import TEXT
from jaxtrip.core.errors import JaxtripError
from jaxtrip.data.actions import Action
from jaxtrip.data.catalog import Catalog
from jaxtrip.data.events import Events
from jaxtrip.data.inspection import ROWS_SHOWN, Inspection, summarise
from jaxtrip.data.io.tables import Source
from jaxtrip.data.schema import EventColumns
from jaxtrip.hotels.config import Method, MethodName, as_method
from jaxtrip.hotels.reader import HotelReader


def inspect(
    events: Source,
    method: Method | MethodName = "best",
    *,
    catalog: Source | None = None,
    columns: EventColumns | None = None,
) -> Inspection:
    """Reads events as `fit` would, without fitting and without JAX.

    Args:
        events: A frame or a file of clicks, or of searches for `queries`.
        method: It matters for `types` and `queries`, whose sessions are users' whole histories.
        catalog: A table of hotels, to check against the events.
        columns: The events' columns, where they have none of the usual names.

    Returns:
        The roles, counts, times and first rows, to print.

    Example:
        >>> hotels.inspect(hotel_world.clicks).markets
        2
    """
    reader = HotelReader(as_method(method), columns or EventColumns())
    if reader.config.name == "concepts":
        raise JaxtripError("inspect reads events, and concepts learns from reviews")
    log = reader.events(events, for_training=True)
    listed = Catalog.empty() if catalog is None else reader.catalog(catalog, log)
    markets = {*listed.frame["market"].dropna().unique()}
    if "market" in log.frame:
        markets |= {*log.frame["market"].dropna().unique()}
    has_hotel = log.frame["item"].notna().to_numpy()
    counts = np.bincount(log.actions[has_hotel], minlength=len(Action))
    details = {"actions": {a.name.lower(): int(counts[a]) for a in Action if counts[a]}}
    if not has_hotel.all():
        details["actions"]["without_a_hotel"] = int((~has_hotel).sum())
    if log.lists:
        details["shown"] = {"lists": len(np.unique(log.shown.rows)), "entries": len(log.shown.rows)}
    if listed.reading:
        details["catalog"] = _catalog_counts(listed, log)
    return summarise(
        log.reading,
        lengths=np.diff(log.starts, append=len(log)),
        items=log.frame["item"],
        times=log.frame.filter(["time" if "time" in log.frame else "order"]),
        head=_first_rows(log),
        details=details,
        markets=len(markets),
        catalog_reading=listed.reading,
    )


def _catalog_counts(catalog: Catalog, events: Events) -> dict[str, int]:
    clicked = pd.Index(events.frame["item"].dropna().unique(), dtype=TEXT)
    return {
        "hotels": len(catalog.frame),
        "without_events": len(catalog.frame.index.difference(clicked)),
        "in_events_only": len(clicked.difference(catalog.frame.index)),
        "amenities": len(catalog.amenity_names),
    }


def _first_rows(events: Events) -> pd.DataFrame:
    head = events.frame[:ROWS_SHOWN]
    head = head.assign(action=[Action(action).name.lower() for action in head["action"]])
    return head[["session", *head.columns.drop("session")]]
