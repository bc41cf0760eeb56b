"""One trip given as records, read as `read_stays` would read it but in microseconds."""

import dataclasses
import datetime
import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from jaxtrip.core.errors import FieldError
from jaxtrip.data import columns, dates
from jaxtrip.data.schema import Schema, tidy_header
from jaxtrip.data.tables import Table

Record = Mapping[str, Any]


@dataclasses.dataclass(frozen=True, eq=False)
class OneTrip:
    frame: dict[str, Any]
    """Each column of the schema: a list of text, or an array of days or of numbers."""
    positions: np.ndarray

    def __len__(self) -> int:
        return len(self.positions)


def read_trip(stays: Sequence[Record], following: Record | None, schema: Schema) -> OneTrip:
    """Only each stay's item is required. Stays are put in order if all say where they belong."""
    rows = {f"stays.{n}": own for n, own in enumerate(stays)}
    rows |= {} if following is None else {"next": following}
    cells = {place: _tidied(place, own) for place, own in rows.items()}

    def column(name: str) -> dict[str, str | None]:
        return {f"{place}.{name}": own.get(name) for place, own in cells.items()}

    for field, item in list(column(schema.item).items())[: len(stays)]:
        if item in (None, schema.concealed):
            raise FieldError(field, "is required" if item is None else "marks a concealed stay")
    for name in (schema.item, *schema.categories):
        for field, text in column(name).items():
            if text and columns.has_lost_digits(text):
                raise FieldError(field, "lost digits as a float: send it as text")
    frame: dict[str, Any] = {n: list(column(n).values()) for n in (schema.item, *schema.categories)}
    frame[schema.item][len(stays) :] = [None] * (following is not None)
    days = _days({field: own for name in schema.dates for field, own in column(name).items()})
    frame |= dict(zip(schema.dates, days.reshape(-1, len(rows)), strict=True))
    frame |= {name: _numbers(column(name)) for name in schema.numbers}
    if schema.order:
        given = dict(list(column(schema.order).items())[: len(stays)])
        keys = [] if None in given.values() else [_order(given)]
    else:
        start, end = (frame[name] for name in schema.dates)
        for field in np.array(list(column(schema.dates[1])))[end < start]:
            raise FieldError(field, f"is before its {schema.dates[0]}")
        keys = (
            [] if np.isnat(start[: len(stays)]).any() else [end[: len(stays)], start[: len(stays)]]
        )
    order = [*(np.lexsort(keys) if keys else range(len(stays))), *range(len(stays), len(rows))]
    ordered = {
        n: [own[row] for row in order] if isinstance(own, list) else own[order]
        for n, own in frame.items()
    }
    return OneTrip(ordered, np.arange(len(rows)))


def _tidied(place: str, record: Record) -> dict[str, str | None]:
    def text(cell: Any) -> str | None:
        is_missing = cell is None or (isinstance(cell, float) and math.isnan(cell))
        return None if is_missing else columns.as_text(cell) or None

    tidied = {tidy_header(name): text(cell) for name, cell in record.items()}
    if len(tidied) < len(record):
        raise FieldError(place, "names a column twice")
    return tidied


def _days(cells: dict[str, str | None]) -> np.ndarray:
    try:
        # Year-month-day needs no other cell to tell its order.
        for text in filter(None, cells.values()):
            datetime.date.fromisoformat(text if len(text) == 10 and text[7] == "-" else "")
        return np.array(list(cells.values()), "datetime64[D]")
    except ValueError:
        return _by_the_reader(cells, lambda t, n: dates.date_columns(t, [n], required=False)[n])


def _numbers(cells: dict[str, str | None]) -> np.ndarray:
    if all(own is None or columns.PLAIN_NUMBER.fullmatch(own) for own in cells.values()):
        return np.array([np.nan if own is None else float(own) for own in cells.values()])
    return _by_the_reader(cells, columns.number_column)


def _order(cells: dict[str, str | None]) -> np.ndarray:
    if all(own and own.isascii() and own.isdigit() and len(own) < 19 for own in cells.values()):
        return np.array(list(cells.values())).astype(np.int64)
    return _by_the_reader(cells, dates.order_column)


class _Cells(Table):
    def fail(self, row: int, column: str, problem: str, others: int = 0) -> NoReturn:
        # A request has no flags.
        raise FieldError(
            self.frame.index[row], re.sub("say which.*", "write year-month-day", problem)
        )


def _by_the_reader(
    cells: dict[str, str | None], read: Callable[[Table, str], pd.Series]
) -> np.ndarray:
    return read(
        _Cells("the trip", pd.Series(cells, dtype="str").to_frame("cell")), "cell"
    ).to_numpy()
