"""One request for the next item: a trip so far, its next stay, and its user's history."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxtrip.core.errors import FieldError
from jaxtrip.core.numerics.hashing import mix
from jaxtrip.core.vocabulary import Vocabulary
from jaxtrip.data.io.options import Conventions
from jaxtrip.data.one_trip import OneTrip, Record, read_trip
from jaxtrip.data.roles.gaps import parse_gap
from jaxtrip.data.schema import Schema
from jaxtrip.trips.inference.ensemble import Ensemble
from jaxtrip.trips.inputs.features import ITEM
from jaxtrip.trips.inputs.histories import Histories
from jaxtrip.trips.inputs.prefixes import Prefixes

GivenStays = Sequence[Record | str | int] | pd.DataFrame


class Request(NamedTuple):
    """What was given, as far as the model can use it."""

    trip: OneTrip
    """It ends with the stay to predict."""
    prefix: Prefixes
    last: bool | None
    histories: Histories | None
    unknown: dict[str, list[str]]
    ignored: list[str]

    def without_stay(self, row: int) -> "Request":
        """As if one stay of its prefix had not happened."""
        rows, trip = np.delete(np.arange(len(self.trip)), row), self.trip
        frame = {
            name: [column[n] for n in rows] if isinstance(column, list) else column[rows]
            for name, column in trip.frame.items()
        }
        shorter = OneTrip(frame, np.arange(len(rows)), trip.ignored, trip.instants[rows])
        prefix = Prefixes(self.prefix.first, self.prefix.lengths - 1, self.prefix.following - 1)
        histories = self.histories and self.histories.without_row(row)
        return self._replace(trip=shorter, prefix=prefix, histories=histories)

    def without_history(self) -> "Request":
        """As if its user were a stranger."""
        if self.histories is None:
            return self
        first = np.full_like(self.histories.first, self.histories.index[self.prefix.first[0]])
        return self._replace(histories=dataclasses.replace(self.histories, first=first))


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
    has_history = history is not None and len(history) > 0
    takes_history = features.knows_traveller and schema.user is not None
    begins_trip = has_history and takes_history and not len(stays)
    if history is not None and begins_trip:
        parts = [read_trip(history, following, schema, conventions, "history")]
    else:
        parts = [read_trip(stays, following, schema, conventions)]
        if history is not None and has_history and takes_history:
            parts.insert(0, read_trip(history, None, schema, conventions, "history"))
    trip, ignored = parts[-1], sorted({name for part in parts for name in part.ignored})
    ignored += ["history"] if has_history and not takes_history else []
    histories, rows = None, np.array([len(trip) - 1])
    if features.knows_traveller:
        histories = _histories(parts, schema, ensemble.vocabularies[ITEM])
        if histories.index[len(trip) - 2] < len(histories.items) - 2:
            ignored += ["history after the last stay"]
    prefix = Prefixes(rows * 0, rows, rows)
    if begins_trip or _is_beyond_gap(trip, schema):
        prefix = Prefixes(rows, rows * 0, rows)
        trip = dataclasses.replace(trip, positions=np.append(trip.positions[:-1], 0))
    return Request(trip, prefix, last, histories, _unknown(parts, conventions), ignored)


def _is_beyond_gap(trip: OneTrip, schema: Schema) -> bool:
    """Whether the next stay would begin a new trip in a table."""
    ends = np.asarray(trip.frame[schema.checkout]) if schema.checkout else trip.instants
    busy_until = np.fmax.reduce(np.fmax(trip.instants, ends)[:-1])
    return bool(schema.gap and trip.instants[-1] - busy_until > parse_gap(schema.gap))


def _unknown(parts: Sequence[OneTrip], conventions: Conventions) -> dict[str, list[str]]:
    unknown = {}
    for column, known in conventions.vocabularies.items():
        cells = (cell for part in parts for cell in part.frame[column])
        if values := [cell for cell in cells if cell and cell not in known]:
            unknown[column] = list(dict.fromkeys(values))
    return unknown


def _histories(parts: Sequence[OneTrip], schema: Schema, items: Vocabulary) -> Histories:
    """Stays are merged by time if all have one, and otherwise the history comes first."""
    codes = np.concatenate([items.encode(part.frame[schema.item]) for part in parts])
    times = np.concatenate([part.instants.astype("datetime64[us]") for part in parts])
    order, rows = np.arange(len(codes)), np.arange(len(codes))
    if not np.isnat(times[:-1]).any():
        order[:-1] = np.argsort(times[:-1], kind="stable")
    # A history may well include the trip itself, which must not count twice.
    is_of_trip = rows >= len(rows) - len(parts[-1])
    visits = mix(codes.astype(np.uint64), times.view(np.uint64))
    is_repeat = ~is_of_trip & ~np.isnat(times) & np.isin(visits, visits[is_of_trip])
    is_left_out = is_repeat | (rows == rows[-1])
    histories = Histories.in_order(schema, order, np.zeros_like(rows), codes, times, is_left_out)
    return histories.select(is_of_trip)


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
