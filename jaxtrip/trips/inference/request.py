"""One request for the next item: a trip so far, its next stay, and its user's history."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxtrip.core.errors import FieldError
from jaxtrip.core.vocabulary import Vocabulary
from jaxtrip.data.io.options import Conventions
from jaxtrip.data.one_trip import OneTrip, Record, read_trip
from jaxtrip.data.schema import Schema
from jaxtrip.trips.inference.ensemble import Ensemble
from jaxtrip.trips.inputs.features import ITEM
from jaxtrip.trips.inputs.histories import Histories

GivenStays = Sequence[Record | str | int] | pd.DataFrame


class Request(NamedTuple):
    """What was given, as far as the model can use it."""

    trip: OneTrip
    """It ends with the stay to predict."""
    last: bool | None
    histories: Histories | None
    unknown: dict[str, list[str]]
    ignored: list[str]


def read_request(
    ensemble: Ensemble,
    conventions: Conventions,
    stays: GivenStays,
    following: Record | None,
    last: object,
    history: GivenStays | None,
) -> Request:
    """Reads the arguments of `Recommender.next`."""
    schema, features = ensemble.workdir.schema, ensemble.workdir.features
    following, last = _with_last_apart(following, last, schema)
    parts = [trip := read_trip(stays, following, schema, conventions)]
    ignored, histories = trip.ignored, None
    if history is not None and len(history):
        if features.knows_traveller and schema.user:
            parts.insert(0, read_trip(history, None, schema, conventions, "history"))
            ignored = sorted({*ignored, *parts[0].ignored})
        else:
            ignored = [*ignored, "history"]
    if features.knows_traveller:
        histories = _histories(parts, schema, ensemble.vocabularies[ITEM])
        if histories.index[len(trip) - 2] < len(histories.items) - 2:
            ignored = [*ignored, "history after the last stay"]
    unknown = {}
    for column, known in conventions.vocabularies.items():
        cells = (cell for part in parts for cell in part.frame[column])
        if values := [cell for cell in cells if cell and cell not in known]:
            unknown[column] = list(dict.fromkeys(values))
    return Request(trip, last, histories, unknown, ignored)


def _histories(parts: Sequence[OneTrip], schema: Schema, items: Vocabulary) -> Histories:
    """Stays are merged by time if all have one, and otherwise the history comes first."""
    codes = np.concatenate([items.encode(part.frame[schema.item]) for part in parts])
    times = np.concatenate([part.instants.astype("datetime64[us]") for part in parts])
    order, rows = np.arange(len(codes)), np.arange(len(codes))
    if not np.isnat(times[:-1]).any():
        order[:-1] = np.argsort(times[:-1], kind="stable")
    owners, is_next = np.zeros_like(rows), rows == rows[-1]
    histories = Histories.in_order(schema, order, owners, codes, times, is_next)
    return histories.select(rows >= len(rows) - len(parts[-1]))


def _with_last_apart(
    following: Record | None, last: object, schema: Schema
) -> tuple[Record, bool | None]:
    """A "last" among what is known of the next stay, unless it is a column, means `last`."""
    following = {} if following is None else following
    if last is None and isinstance(following, Mapping) and "last" not in schema.columns:
        last = following.get("last")
        following = {column: cell for column, cell in following.items() if column != "last"}
    if not isinstance(last, bool | np.bool_ | None):
        raise FieldError("last", "must be true or false")
    return following, None if last is None else bool(last)
