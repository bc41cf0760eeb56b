"""Stays in order, grouped into trips."""

import dataclasses
import functools

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.hashing import hash_rows
from jaxtrip.core.progress import note
from jaxtrip.data import limits
from jaxtrip.data.columns import number_column, text_column
from jaxtrip.data.dates import date_columns, order_column
from jaxtrip.data.schema import BOOKINGS, SESSIONS, Schema
from jaxtrip.data.tables import Source, read_table

ORDER = "(order)"
"""The frame's name for the schema's order column, which may be a feature under its own."""


@dataclasses.dataclass(frozen=True, eq=False)
class Stays:
    """One row per stay, each trip's rows together and in order. A concealed item is missing."""

    schema: Schema
    frame: pd.DataFrame

    def __len__(self) -> int:
        return len(self.frame)

    @functools.cached_property
    def starts(self) -> np.ndarray:
        """The first row of each trip."""
        return np.flatnonzero(np.diff(self.frame[self.schema.trip].cat.codes, prepend=-1))

    @functools.cached_property
    def lengths(self) -> np.ndarray:
        return np.diff(self.starts, append=len(self))

    @functools.cached_property
    def trip_of_row(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.starts)), self.lengths)

    @functools.cached_property
    def positions(self) -> np.ndarray:
        """Each row's place in its trip, from 0."""
        return np.arange(len(self)) - self.starts[self.trip_of_row]

    @property
    def trip_ids(self) -> pd.Index:
        return pd.Index(self.frame[self.schema.trip].iloc[self.starts], dtype="str")

    @property
    def items(self) -> pd.Series:
        return self.frame[self.schema.item]

    @property
    def concealed(self) -> np.ndarray:
        return self.items.isna().to_numpy()

    @property
    def order_columns(self) -> tuple[str, ...]:
        return (ORDER,) if self.schema.order else self.schema.dates

    def select(self, rows: np.ndarray) -> "Stays":
        return Stays(self.schema, self.frame.loc[rows].reset_index(drop=True))

    def followed_by(self, other: "Stays") -> "Stays":
        if len(shared := self.trip_ids.intersection(other.trip_ids)):
            raise JaxtripError(f"trip {shared[0]} is in both the train and the test data")
        columns = {
            name: union_categoricals([column, other.frame[name]])
            if isinstance(column.dtype, pd.CategoricalDtype)
            else pd.concat([column, other.frame[name]], ignore_index=True)
            for name, column in self.frame.items()
        }
        return Stays(self.schema, pd.DataFrame(columns))


def read_stays(source: Source, schema: Schema | None = None) -> Stays:
    """Reads, checks and orders a table. The result does not depend on the order of its rows.

    Without a schema, the table is taken for bookings or a session log, whichever it is nearer.
    """
    candidates = [schema] if schema else [BOOKINGS, SESSIONS]
    table = read_table(source, [name for own in candidates for name in own.columns])
    schema = max(candidates, key=lambda own: np.isin(own.columns, table.frame.columns).mean())
    if len(candidates) > 1 and not np.isin(schema.columns, table.frame.columns).any():
        raise JaxtripError(
            f"{table.name} has no column {BOOKINGS.trip}, as bookings do, or {SESSIONS.trip}, as a "
            "session log does: name its own with --session_column, --order_column and --item_column"
        )
    table.require(schema.columns)
    frame = pd.DataFrame(
        {
            schema.trip: text_column(table, schema.trip, required=True),
            schema.item: text_column(table, schema.item, required=schema.concealed != ""),
        }
        | ({ORDER: order_column(table, schema.order)} if schema.order else {})
        | date_columns(table, schema.dates, required=not schema.order)
        | {name: text_column(table, name) for name in schema.categories}
        | {name: number_column(table, name) for name in schema.numbers}
    )
    if schema.concealed in frame[schema.item].cat.categories:
        frame[schema.item] = frame[schema.item].cat.remove_categories([schema.concealed])
    if not schema.order:
        start, end = schema.dates
        table.refuse(frame[end] < frame[start], end, f"is before its {start}")
    return _in_order(Stays(schema, frame))


def _in_order(unordered: Stays) -> Stays:
    """Ties go by a hash, since going by item would be a pattern to learn. Concealed comes last."""
    frame, trip = unordered.frame, unordered.schema.trip
    keys = [frame[trip].cat.codes, *(frame[name] for name in unordered.order_columns)]
    hashes = hash_rows(frame)
    rows = np.lexsort([hashes, unordered.concealed, *reversed(keys)])
    is_tie = np.all([np.diff(key.to_numpy()[rows]).astype(bool) == 0 for key in keys], axis=0)
    is_repeat = is_tie & (np.diff(hashes[rows]) == 0)
    stays = Stays(
        unordered.schema, frame.iloc[rows[np.append(True, ~is_repeat)]].reset_index(drop=True)
    )
    note(is_repeat.sum(), "set aside %s rows that repeat another")
    note(
        (is_tie & ~is_repeat).sum(),
        "%s rows tie with another of their trip, so their order is arbitrary",
    )
    if stays.schema.is_bookings:
        start, end = (stays.frame[name] for name in stays.schema.dates)
        note(
            ((start < end.shift()) & (stays.positions > 0)).sum(),
            "kept %s stays that overlap the one before",
        )
    longest = int(stays.lengths.argmax())
    if stays.lengths[longest] > limits.TRIP_STAYS:
        raise JaxtripError(
            f"{trip} {stays.trip_ids[longest]} has {stays.lengths[longest]:,} rows, "
            f"and the limit is {limits.TRIP_STAYS:,}"
        )
    return stays
