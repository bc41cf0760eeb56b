"""One trip given as records, by the rules of `read_stays` but in microseconds.

pandas would take several times as long as the model. So plainly spelled cells are converted here,
and anything else, as well as any trip that is not strictly in order, goes to the table's code.
"""

import contextlib
import dataclasses
import datetime
import itertools
import re
from collections.abc import Collection, Mapping, Sequence
from typing import NoReturn

import numpy as np
import pandas as pd

from jaxtrip.core.errors import FieldError
from jaxtrip.core.text import category_key
from jaxtrip.data.io import cells, times
from jaxtrip.data.io.headers import tidy_header
from jaxtrip.data.io.options import Conventions
from jaxtrip.data.io.tables import Table
from jaxtrip.data.schema import USUAL_USER, Schema
from jaxtrip.data.stays import ORDER, order_stays

_PLAIN_DAY = re.compile(r"20\d\d-\d\d-\d\d", re.ASCII)
_PLAIN_INTEGER = re.compile(r"-?[0-9]{1,15}")
_PLAIN_STEP, _LARGEST_PLAIN_STEP = re.compile(r"\d{1,7}", re.ASCII), 9_999_999
_PLAIN_TIME = re.compile(r"20\d\d-\d\d-\d\d([T ]\d\d:\d\d(:\d\d)?)?", re.ASCII)

Record = Mapping[str, object]
_Column = list[str | None] | np.ndarray


@dataclasses.dataclass(frozen=True, eq=False)
class OneTrip:
    """A trip's stays in order and then, if anything is known of it, the next one."""

    frame: dict[str, _Column]
    """Each column of the schema: a list of text, or an array of days or of numbers."""
    positions: np.ndarray
    ignored: list[str]
    """The columns given that the schema does not have, or not for the next stay."""
    instants: np.ndarray
    """When each stay began, or NaT."""

    def __len__(self) -> int:
        return len(self.positions)


def read_trip(
    stays: Sequence[Record | str | int] | pd.DataFrame,
    following: Record | None,
    schema: Schema,
    conventions: Conventions,
    field: str = "stays",
) -> OneTrip:
    """Only each stay's item is required. Stays are put in order if all say where they belong.

    Ties go by the trip's id, as in a table. Without an id they stay as they were given. Errors call
    the stays `field`.
    """
    records = _as_records(stays, following, schema, field)
    records, ignored = _without_unused(records, schema)
    request = _Request(
        {name: _tidied(name, record) for name, record in records.items()}, conventions
    )
    items = request.texts(schema.item, is_id=True)[: len(stays)]
    known = conventions.vocabularies.get(schema.item) or ()
    for n, item in enumerate(items):
        if item is None or (item == schema.concealed and item not in known):
            problem = "is required" if item is None else "marks a concealed stay"
            raise FieldError(f"{field}.{n}.{schema.item}", problem)
    frame: dict[str, _Column] = {schema.item: items if following is None else [*items, None]}
    frame |= request.days(schema.days)
    frame |= {name: request.texts(name, name in (USUAL_USER, schema.user)) for name in schema.texts}
    frame |= {name: request.numbers(name) for name in schema.numbers}
    if schema.checkout:
        start, end = (np.asarray(frame[name]) for name in schema.stay_dates)
        for name in itertools.compress(records, end < start):
            raise FieldError(f"{name}.{schema.checkout}", f"is before its {schema.checkin}")
    moments = (
        request.order(schema.order) if schema.order else np.asarray(frame[str(schema.checkin)])
    )
    if following is not None:
        _require_next_is_later(moments, frame, schema)
    rows = _in_order(request, frame, schema, moments[: len(stays)])
    rows = [*rows, *range(len(stays), len(records))]
    ordered: dict[str, _Column] = {
        name: [column[row] for row in rows] if isinstance(column, list) else column[rows]
        for name, column in frame.items()
    }
    return OneTrip(ordered, np.arange(len(rows)), ignored, _as_instants(moments[rows]))


def _as_instants(moments: np.ndarray) -> np.ndarray:
    if moments.dtype.kind == "M":
        return moments
    instants, is_given = np.full(len(moments), np.datetime64("NaT", "us")), ~np.isnan(moments)
    if (moments > _LARGEST_PLAIN_STEP).any():
        found = times.as_instants(pd.Series(moments[is_given]))
        instants[is_given] = instants[is_given] if found is None else found.to_numpy()
    return instants


def _without_unused(
    records: dict[str, Record], schema: Schema
) -> tuple[dict[str, Record], list[str]]:
    """The records with only the columns that can be used, and the names of the others."""
    order = times.time_columns_for(schema.order) if schema.order else ()
    of_stays = {schema.trip, *schema.columns, *order}
    of_next = {schema.trip, schema.user, *schema.known_next}
    of_next |= set(order) if schema.order in of_next else set()
    kept: dict[str, Record] = {}
    ignored = set()
    for name, record in records.items():
        used = of_next if name == "next" else of_stays
        unused = {column for column in record if tidy_header(column) not in used}
        ignored |= {str(column) for column in unused}
        # The next stay's place in the order is still checked.
        kept[name] = {c: v for c, v in record.items() if c not in unused or tidy_header(c) in order}
    return kept, sorted(ignored)


def _require_next_is_later(moments: np.ndarray, frame: dict[str, _Column], schema: Schema) -> None:
    of_next = {schema.order or schema.checkin: moments[-1]}
    if schema.checkout:
        of_next[schema.checkout] = frame[schema.checkout][-1]
    for column, moment in of_next.items():
        if (moment < moments[:-1]).any():
            raise FieldError(f"next.{column}", "is before the last stay")


def _as_records(
    stays: object, following: Record | None, schema: Schema, field: str
) -> dict[str, Record]:
    """Each stay under the name that an error gives it."""
    if isinstance(stays, pd.DataFrame):
        stays = stays.to_dict("records")
    if isinstance(stays, str | Mapping) or not isinstance(stays, Collection) or not len(stays):
        raise FieldError(field, "must be a list of at least one stay")
    if any(isinstance(stay, list | tuple | pd.DataFrame) for stay in stays):
        raise FieldError(field, "must be one flat list of stays")
    records = {
        f"{field}.{n}": stay if isinstance(stay, Mapping) else {schema.item: stay}
        for n, stay in enumerate(stays)
    }
    if following is not None and not isinstance(following, Mapping):
        raise FieldError("following", "must be a dict of what is known of the next stay")
    return records if following is None else records | {"next": following}


def _in_order(
    request: "_Request", frame: dict[str, _Column], schema: Schema, moments: np.ndarray
) -> Sequence[int]:
    """The rows that these moments are of, sorted and without repeats."""
    count = len(moments)
    if pd.isna(moments).any() or (np.diff(moments) > 0).all():
        return range(count)
    trip = next(filter(None, request.texts(schema.trip, is_id=True)), None)
    columns = {schema.trip: [trip] * count, schema.item: frame[schema.item][:count]}
    if schema.order:
        columns[ORDER] = moments
    columns |= {name: column[:count] for name, column in frame.items()}
    table = pd.DataFrame(columns).astype({schema.trip: "category"})
    return order_stays(table, schema, request.conventions.as_format_1).rows.tolist()


def _tidied(name: str, record: Record) -> Record:
    tidied = {tidy_header(column): cell for column, cell in record.items()}
    if len(tidied) < len(record):
        raise FieldError(name, "names a column twice")
    return tidied


class _RequestTable(Table):
    """Its errors name a request's field, and no flag, since a request has none."""

    def fail(self, row: int, column: str, problem: str, others: int = 0) -> NoReturn:
        problem = re.sub("say which with --date_order.*", "write year-month-day", problem)
        problem = re.sub("say which with --decimal.*", "send it as a number", problem)
        raise FieldError(f"{self.frame.index[row]}.{column}", problem)


@dataclasses.dataclass(frozen=True)
class _Request:
    records: dict[str, Record]
    conventions: Conventions

    def texts(self, column: str, is_id: bool) -> list[str | None]:
        known = self.conventions.vocabularies.get(column)
        texts: list[str | None] = []
        spellings: dict[str, str] = {}
        for name, record in self.records.items():
            cell = record.get(column)
            if cell is None or cell is pd.NA:
                text = None
            elif is_id:
                text = cells.read_id(str(cell), known or ())
            elif (text := cells.read_category(str(cell), known)) and not (known and text in known):
                text = spellings.setdefault(category_key(text), text)
            if text and re.fullmatch(cells.ROUNDED_ID, text):
                raise FieldError(f"{name}.{column}", "lost digits as a float: send it as text")
            texts.append(text)
        return texts

    def days(self, columns: Sequence[str]) -> dict[str, np.ndarray]:
        given = {column: self._cells(column) for column in columns}
        with contextlib.suppress(ValueError):  # Such as 30 February.
            if all(_is_plain_day(cell) for column in columns for cell in given[column]):
                return {column: np.array(given[column], "datetime64[D]") for column in columns}
        days = times.date_columns(self._table(columns), columns)
        return {column: days[column].to_numpy() for column in columns}

    def numbers(self, column: str) -> np.ndarray:
        given = self._cells(column)
        if all(map(_is_plain_number, given)):
            return np.array(given, float)
        return cells.number_column(self._table([column]), column).to_numpy()

    def order(self, column: str) -> np.ndarray:
        """Numbers or times, missing where a record has none."""
        given = [cells.read_id(str(cell)) for cell in self._cells(column.split(",")[0])]
        filled = [cell for cell in given if cell]
        if all(map(_PLAIN_STEP.fullmatch, filled)):
            return np.array(given, float)
        with contextlib.suppress(ValueError):  # Such as 30 February.
            has_pair = any(
                self._has(name) for name in times.time_columns_for(column) if name != column
            )
            if all(map(_PLAIN_TIME.fullmatch, filled)) and not has_pair:
                return np.array(given, "datetime64[us]")
        rows = np.flatnonzero([cell is not None for cell in given])
        table = self._table(times.time_columns_for(column)).select(rows)
        table = dataclasses.replace(table, frame=table.frame.dropna(axis="columns", how="all"))
        moments = times.order_column(table, times.find_time(table, column))
        return moments.set_axis(rows).reindex(range(len(given))).to_numpy()

    def _has(self, column: str) -> bool:
        return any(column in record for record in self.records.values())

    def _cells(self, column: str) -> list[object]:
        return [record.get(column) for record in self.records.values()]

    def _table(self, columns: Sequence[str]) -> Table:
        given = {column: self._cells(column) for column in columns}
        frame = pd.DataFrame(given, index=list(self.records), dtype=object)
        return _RequestTable("the trip", frame, self.conventions)


def _is_plain_number(cell: object) -> bool:
    if isinstance(cell, int | float) and not isinstance(cell, bool):
        return abs(cell) < 1e300
    if isinstance(cell, str):
        return bool(_PLAIN_INTEGER.fullmatch(cell))
    return cell is None


def _is_plain_day(cell: object) -> bool:
    if isinstance(cell, str):
        return bool(_PLAIN_DAY.fullmatch(cell))
    return cell is None or (type(cell) is datetime.date and 2000 <= cell.year < 2100)
