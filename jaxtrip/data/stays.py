"""Stays in order, grouped into trips."""

import contextlib
import dataclasses
import functools
import hashlib

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import union_categoricals

from jaxtrip.core.dtypes import TEXT
from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.numerics.hashing import hash_rows
from jaxtrip.core.progress import log, phase, report_count
from jaxtrip.core.vocabulary import Vocabulary
from jaxtrip.data import ordering
from jaxtrip.data.io import limits
from jaxtrip.data.io.cells import category_column, id_column, number_column
from jaxtrip.data.io.headers import tidy_header
from jaxtrip.data.io.options import Conventions, current_options
from jaxtrip.data.io.tables import Source, Table, read_table
from jaxtrip.data.io.times import (
    as_instants,
    date_columns,
    find_time,
    order_column,
)
from jaxtrip.data.read_report import ReadReport
from jaxtrip.data.roles import gaps
from jaxtrip.data.roles.concealed import with_concealed_items
from jaxtrip.data.roles.trips import resolve, wanted_columns
from jaxtrip.data.schema import NO_COLUMN, USUAL_USER, Columns, Schema, checked_columns

ORDER = "(order)"
"""The frame's name for the schema's order column, which may be a feature under its own."""
USER = "(user)"
"""Likewise for the user."""
_FEW_RETURNS, _LEAST_SHARE_OF_MOVES = 50, 0.2
"""Where the default gap would part most of a user's rows, it would leave little to learn from."""


@dataclasses.dataclass(frozen=True, eq=False)
class Stays:
    """One row per stay, each trip's rows together and in order. A concealed item is missing."""

    schema: Schema
    frame: pd.DataFrame
    reading: ReadReport

    def __len__(self) -> int:
        return len(self.frame)

    @functools.cached_property
    def starts(self) -> np.ndarray:
        """The first row of each trip."""
        return np.flatnonzero(np.diff(self.frame[self.schema.trip].cat.codes, prepend=-1))

    @functools.cached_property
    def lengths(self) -> np.ndarray:
        """The number of stays in each trip."""
        return np.diff(self.starts, append=len(self))

    @functools.cached_property
    def trip_of_row(self) -> np.ndarray:
        """Each row's trip, numbered from 0."""
        return np.repeat(np.arange(len(self.starts), dtype=np.int32), self.lengths)

    @functools.cached_property
    def positions(self) -> np.ndarray:
        """Each row's position in its trip, from 0."""
        return np.arange(len(self), dtype=np.int32) - self.starts.astype(np.int32)[self.trip_of_row]

    @property
    def trip_ids(self) -> pd.Index:
        """Each trip's id."""
        return pd.Index(self.frame[self.schema.trip].iloc[self.starts], dtype=TEXT)

    @property
    def items(self) -> pd.Series:
        """Each row's item."""
        return self.frame[self.schema.item]

    @property
    def concealed(self) -> np.ndarray:
        """Whether each row's item is to be predicted."""
        return self.items.isna().to_numpy()

    @property
    def order_columns(self) -> tuple[str, ...]:
        """The frame's columns that a trip's stays are sorted by."""
        return (ORDER,) if self.schema.order else self.schema.stay_dates

    @functools.cached_property
    def instants(self) -> pd.Series | None:
        """When each stay began, if what orders them says so."""
        return as_instants(self.frame[self.order_columns[0]])

    @property
    def times(self) -> pd.Series | None:
        """The `instants`, or else the first of any further dates."""
        if self.instants is None and self.schema.dates:
            return self.frame[self.schema.dates[0]]
        return self.instants

    @functools.cached_property
    def fingerprint(self) -> str:
        """One hash of all the stays, whatever their format, path and row order."""
        return hashlib.sha256(hash_rows(self.frame).tobytes()).hexdigest()

    def select(self, rows: np.ndarray) -> "Stays":
        """Only the marked rows."""
        if rows.all():
            return self
        return dataclasses.replace(self, frame=self.frame.loc[rows].reset_index(drop=True))

    def followed_by(self, other: "Stays") -> "Stays":
        """These trips and then the other ones, which must have other ids."""
        if len(shared := self.trip_ids.intersection(other.trip_ids)):
            raise JaxtripError(f"trip {shared[0]} is in both the train and the test data")
        columns = {
            name: union_categoricals([column, other.frame[name]])
            if isinstance(column.dtype, pd.CategoricalDtype)
            else pd.concat([column, other.frame[name]], ignore_index=True)
            for name, column in self.frame.items()
        }
        return dataclasses.replace(self, frame=pd.DataFrame(columns))

    def conventions(self) -> Conventions:
        """For reading a further table as these stays were read."""
        names = self.schema.item, *self.schema.texts
        known = {name: Vocabulary(self.frame[name].cat.categories) for name in names}
        roles = {"user": NO_COLUMN} if USUAL_USER in self.reading.unused else {}
        if user := self.reading.roles.get("user"):
            roles = {"user": str(user)}
        return Conventions(self.reading.formats, known, roles, as_format_1=self.reading.as_format_1)


@phase("reading")
def read_stays(
    source: Source,
    columns: Columns | Schema | None = None,
    conventions: Conventions | None = None,
) -> Stays:
    """Reads, checks and orders a table. The result does not depend on the order of its rows.

    Args:
        source: The table.
        columns: Those that the user named, or a run's schema, whose optional ones it may lack.
        conventions: Those of the run that it is read for, if any.
    """
    conventions = conventions or Conventions()
    if not isinstance(columns, Schema):
        columns = checked_columns(columns)
        named = {"user": tidy_header(columns.user_column)} if columns.user_column else {}
        conventions = dataclasses.replace(conventions, roles=named)
    table = read_table(source, wanted_columns(columns, conventions.roles.get("user")), conventions)
    schema = _with_given_marker(columns if isinstance(columns, Schema) else resolve(columns, table))
    table = _with_every_column(table, schema, may_lack=isinstance(columns, Schema))

    roles, order_name = schema.roles(), schema.order and find_time(table, schema.order)
    if order_name:
        roles["order"] = order_name
    frame = _read_columns(table, schema, order_name)
    if schema.gap:
        is_open = isinstance(columns, Columns) and not columns.gap
        schema = dataclasses.replace(schema, gap=_cut_into_trips(table, schema, frame, is_open))
    elif user := _separate_users(table, schema, frame):
        roles["user"] = user
    frame[schema.item] = with_concealed_items(table, schema, frame)
    table = dataclasses.replace(table, frame=table.frame[[]])  # The cells take much memory.
    pa.default_memory_pool().release_unused()
    order = order_stays(frame, schema, table.conventions.as_format_1)
    order.report(table)
    # One column at a time, so that the frame is not in memory twice.
    ordered = {name: frame.pop(name).array.take(order.rows) for name in frame.columns}
    frame = pd.DataFrame(ordered, copy=False)
    stays = Stays(schema, frame, ReadReport.of(table, roles, order.ties))
    _check_trips(stays)
    return stays


def order_stays(frame: pd.DataFrame, schema: Schema, as_format_1: bool) -> ordering.Ordering:
    """By trip and then by order or dates. Of stays that tie, a concealed one is last."""
    trips, items = frame[schema.trip], frame[schema.item]
    keys = [trips, *(frame[name] for name in ([ORDER] if schema.order else schema.stay_dates))]

    def break_ties(rows: np.ndarray) -> ordering.TieBreakers:
        content = hash_rows(frame.take(rows))
        if trips.take(rows).isna().all():  # A request without an id.
            return ordering.TieBreakers(rows, content)
        if as_format_1:
            return ordering.TieBreakers(content, content)
        return ordering.TieBreakers(
            ordering.tie_hashes(trips.take(rows), items.take(rows)), content
        )

    return ordering.order_rows([*keys, items.isna()], break_ties)


def _with_given_marker(schema: Schema) -> Schema:
    """With --concealed=none, an empty cell marks the stay to predict, as in a session log."""
    marker = current_options().concealed
    if marker is None:
        return schema
    if not schema.is_bookings:
        raise JaxtripError("concealed would do nothing: in a session log, item 0 is an item")
    return dataclasses.replace(schema, concealed="" if marker == "none" else marker)


def _with_every_column(table: Table, schema: Schema, may_lack: bool) -> Table:
    """If it `may_lack` optional columns, those are added with empty cells."""
    absent = [name for name in schema.columns if name not in (*table.frame, *schema.required)]
    if may_lack and absent and set(schema.required[:2]) <= set(table.frame):
        log.info("%s has no column %s, which the model does without", table.name, ", ".join(absent))
        empty = pd.Series(None, table.frame.index, TEXT)
        table = dataclasses.replace(table, frame=table.frame.assign(**dict.fromkeys(absent, empty)))
    pairs = ([name] if name in table.frame else name.split(",") for name in schema.columns)
    table.require([part for pair in pairs for part in pair])
    return table


def _read_columns(table: Table, schema: Schema, order: str | None) -> pd.DataFrame:
    known = table.conventions.vocabularies
    items = id_column(table, schema.item, known.get(schema.item), required=schema.concealed != "")
    trips = None if schema.gap else id_column(table, schema.trip, required=True)
    columns = {schema.trip: trips, schema.item: items}
    if order:
        columns[ORDER] = order_column(table, order)
    columns |= (days := date_columns(table, schema.days, required=schema.stay_dates[:1]))
    if schema.checkin and schema.checkout and schema.checkout in table.headers:
        start, end = days[schema.checkin], days[schema.checkout]
        is_stay = items.notna() & (items != schema.concealed)
        table.refuse(end.isna() & is_stay, schema.checkout, "is empty")
        table.refuse(end < start, schema.checkout, f"is before its {schema.checkin}")
    for name in schema.texts:
        read = id_column if name in (USUAL_USER, schema.user) else category_column
        columns[name] = read(table, name, known.get(name))
    columns |= {name: number_column(table, name) for name in schema.numbers}
    return pd.DataFrame(columns, copy=False)


def _cut_into_trips(table: Table, schema: Schema, frame: pd.DataFrame, is_open: bool) -> str:
    """Gives `frame` its users and its trips. It returns the gap, which may change if `is_open`."""
    moments, gap = frame[schema.checkin or ORDER], str(schema.gap)
    users = gaps.without_anonymous(id_column(table, str(schema.user)))
    if not table.conventions.vocabularies:
        ordering.point_out_busy_user(users)
    frame[USER] = users = gaps.with_strangers(users, frame[[moments.name, schema.item]])
    if (times := as_instants(moments)) is None:
        log.info("there are no trips and no times, so each user's rows are one trip")
        frame[schema.trip] = users
        return gap
    ends = frame[schema.checkout] if schema.checkout else None
    trips = gaps.cut_at_gaps(users, times, gaps.parse_gap(gap), ends)
    returns, moves = len(frame) - users.nunique(), len(frame) - len(trips.cat.categories)
    if is_open and returns >= _FEW_RETURNS and moves < _LEAST_SHARE_OF_MOVES * returns:
        log.info("nearly all pauses are over %s, so each user's rows are one trip (--gap)", gap)
        gap, trips = gaps.NEVER, gaps.cut_at_gaps(users, times, gaps.parse_gap(gaps.NEVER))
    elif gap != gaps.NEVER:
        count = f"{len(trips.cat.categories):,}"
        log.info("cut into %s trips, at each user's pauses of over %s (--gap)", count, gap)
    frame[schema.trip] = trips
    return gap


def _separate_users(table: Table, schema: Schema, frame: pd.DataFrame) -> str | None:
    """Renames, in `frame`, the trips that several users share. Returns the users' column."""
    named = schema.user or table.conventions.roles.get("user")
    is_for_a_run = table.conventions.vocabularies
    if named == NO_COLUMN or table.conventions.as_format_1:
        return None
    column, trips = named or USUAL_USER, None
    if column in table.frame and column not in (schema.trip, schema.item):
        # A column that was only guessed is left unused if it cannot be read.
        with contextlib.nullcontext() if named else contextlib.suppress(JaxtripError):
            users = id_column(table, str(table.find([column])))
            trips = ordering.sessions_by_user(frame[schema.trip], users, is_guess=not named)
        if trips is None:
            remedy = "" if is_for_a_run else ". --user_column overrides this"
            log.info("%s is not taken for the user: it changes within sessions%s", column, remedy)
    if trips is None:
        return None
    if not is_for_a_run:
        ordering.point_out_busy_user(users)
    frame[schema.trip] = trips
    if schema.user:
        frame[USER] = gaps.without_anonymous(users)
    return column


def _check_trips(stays: Stays) -> None:
    if stays.schema.checkout:
        start, end = (stays.frame[name].to_numpy() for name in stays.schema.stay_dates)
        overlaps = (start[1:] < end[:-1]) & (stays.positions[1:] > 0)
        report_count(overlaps.sum(), "kept %s stays that overlap the one before")
    longest = int(stays.lengths.argmax())
    if stays.lengths[longest] > limits.TRIP_STAYS:
        raise JaxtripError(
            f"{stays.schema.trip} {stays.trip_ids[longest]} has {stays.lengths[longest]:,} rows, "
            f"and the limit is {limits.TRIP_STAYS:,}"
        )
