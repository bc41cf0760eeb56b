"""Raw cells to text and dates, so that a value means the same from any source.

Each distinct value is parsed once, which is what keeps reading fast.
"""

import ast
import json
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxtrip.core.errors import JaxtripError
from jaxtrip.data.schema import tidy_header
from jaxtrip.data.tables import Source, Table

_YEAR_FIRST = ("%Y-%m-%d", "%Y%m%d")
_DAY_FIRST = ("%d-%m-%Y", "%d-%m-%y")
_MONTH_FIRST = ("%m-%d-%Y", "%m-%d-%y")
_NAMED_MONTH = ("%d-%b-%Y", "%d-%B-%Y", "%b-%d-%Y", "%B-%d-%Y", "%d-%b-%y")
_NO_VALUE = r"(?i)null|none|nan|nat|n/?a|#n/a|\\n"
"""How exports spell a missing number or date. An id or a category keeps any spelling."""
PLAIN_NUMBER = re.compile(r"-?[0-9]{1,15}(\.[0-9]{1,20})?")
_ROUNDED = r"-?\d(\.\d+)?[eE]\+\d\d"
"""What a spreadsheet or a float leaves of a long id."""
_WHOLE_FLOAT = r"^(-?\d+)\.0$"
_TIME_OF_DAY = r"[T ,]+(\d{1,2}:\d{2}.*)$"


def text_column(table: Table, column: str, *, required: bool = False) -> pd.Series:
    """A categorical of text in sorted order: 8183, 8183.0 and ' 8183' are all '8183'."""
    codes, spellings = _distinct_text(table, column)
    merged, values = pd.factorize(spellings.replace("", np.nan), sort=True)
    codes = np.append(merged, -1)[codes]
    if required:
        table.refuse(codes < 0, column, "is empty")
    return pd.Series(pd.Categorical.from_codes(codes, pd.Index(values, dtype="str")))


def as_text(cell: object) -> str:
    """One cell, as `text_column` would read it."""
    return re.sub(_WHOLE_FLOAT, r"\1", unicodedata.normalize("NFC", str(cell).strip()))


def has_lost_digits(text: str) -> bool:
    return bool(re.fullmatch(_ROUNDED, text))


def as_in_frame(ids: pd.Index, source: Source, column: str) -> pd.Index:
    """Text ids as integers, if `source` is a frame with numbers there and nothing is lost."""
    if not isinstance(source, pd.DataFrame):
        return ids
    given = next(own for name, own in source.items() if tidy_header(name) == column)
    kind = pd.api.types.infer_dtype(np.asarray(given.dropna().unique()))
    if kind in ("integer", "floating") and ids.str.fullmatch(r"0|-?[1-9]\d*").all():
        return pd.Index(pd.to_numeric(ids.to_series()))
    return ids


def number_column(table: Table, column: str) -> pd.Series:
    """Floats, with NaN for an empty cell."""
    return _numbers(table, column, *_distinct_values(table, column))


def order_column(table: Table, column: str) -> pd.Series:
    """Numbers if that is what most of the column holds, and otherwise instants."""
    cells = table.frame[column]
    if cells.dtype.kind in "iM":  # Millions of distinct times are slow to take through text.
        table.refuse(cells.isna(), column, "is empty")
        if cells.dtype.kind == "i":
            return pd.Series(cells.to_numpy(np.int64))
        return pd.Series(pd.to_datetime(cells, utc=True).to_numpy("datetime64[us]"))
    codes, spellings = _distinct_values(table, column)
    table.refuse(np.append(spellings == "", True)[codes], column, "is empty")
    numbers = pd.to_numeric(spellings, errors="coerce")
    if numbers.notna().mean() > 0.5:
        table.refuse(~np.isfinite(numbers.to_numpy())[codes], column, "is not a number")
        return pd.Series(numbers.to_numpy()[codes])
    days = date_columns(table, [column])[column]
    clock_codes, clocks = pd.factorize(spellings.str.extract(_TIME_OF_DAY)[0].fillna("00:00"))
    moments = pd.to_datetime("2000-01-01 " + clocks, format="mixed", errors="coerce", utc=True)
    since_midnight = (moments - pd.Timestamp("2000-01-01", tz="UTC")).to_numpy()[clock_codes][codes]
    table.refuse(np.isnat(since_midnight), column, "is not a time such as 2016-08-13 14:05:00")
    return days + since_midnight


def time_column(table: Table, column: str, *, required: bool = True) -> pd.Series:
    """Instants, from dates, times, or seconds to nanoseconds since 1970."""
    if not required:
        codes, spellings = _distinct_values(table, column)
        given = np.append(spellings != "", False)[codes]
        times = pd.Series(pd.NaT, pd.RangeIndex(len(given)), dtype="datetime64[us]")
        if given.any():
            times[given] = time_column(table.select(given), column).to_numpy()
        return times
    values = order_column(table, column)
    if values.dtype.kind != "M" and values.between(1900_01_01, 2100_12_31).all():
        values = date_columns(table, [column])[column]
    if values.dtype.kind == "M":
        return values.astype("datetime64[us]")
    # The largest unit that keeps them before the year 5000.
    thousands = int(np.searchsorted([1e11, 1e14, 1e17], values.abs().max()))
    micros = values.to_numpy(float) * 1000.0 ** (2 - thousands)
    return pd.Series(micros.round().astype(np.int64).view("datetime64[us]"))


def amount_column(table: Table, column: str) -> pd.Series:
    """Like `number_column`, but $1,250.00 and 95% are numbers too."""
    codes, spellings = _distinct_values(table, column)
    bare = spellings.str.replace(r"^[A-Z]{0,3}\s*[$€£¥]\s*|\s*[$€£¥%]$", "", regex=True)
    grouped = bare.str.fullmatch(r"[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
    return _numbers(table, column, codes, bare.mask(grouped, bare.str.replace(",", "")))


def _numbers(table: Table, column: str, codes: np.ndarray, spellings: pd.Series) -> pd.Series:
    values = pd.to_numeric(spellings, errors="coerce").to_numpy(float)
    bad = ~np.isfinite(values) & (spellings != "").to_numpy()
    table.refuse(np.append(bad, False)[codes], column, "is not a number such as 1234.5")
    return pd.Series(np.append(values, np.nan)[codes])


def list_column(table: Table, column: str) -> tuple[np.ndarray, pd.Series]:
    """How many entries each cell lists, and all of them in order, as `text_column` would read them.

    A cell is a list, a JSON or Python list literal, or entries between bars.
    """
    lists = []
    for row, cell in enumerate(table.frame[column].to_numpy(object)):
        try:
            lists.append(_entries(cell))
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            table.fail(row, column, 'is not a list such as ["a", "b"] or a|b')
    flat = pd.Series([entry for own in lists for entry in own], dtype=object)
    entries = text_column(Table(table.name, flat.to_frame(column)), column)
    owners = np.repeat(np.arange(len(lists)), [len(own) for own in lists])
    lengths = np.bincount(owners[entries.notna()], minlength=len(lists))
    return lengths, entries.dropna().reset_index(drop=True)


def _entries(cell: Any) -> list:
    if isinstance(cell, str):
        if not cell.lstrip().startswith("["):
            return cell.split("|")
        return list(json.loads(cell) if '"' in cell[:3] else ast.literal_eval(cell.strip()))
    if isinstance(cell, list | tuple | np.ndarray):
        return list(cell)
    return [] if pd.isna(cell) else [cell]


def date_columns(
    table: Table, columns: Sequence[str], *, required: bool = True
) -> dict[str, pd.Series]:
    """Calendar days as written; a time of day or a zone is ignored.

    Whether 01/02/2016 is in January or February is decided from all the columns together.
    """
    distinct = {column: _distinct_values(table, column) for column in columns}
    day_first, month_first = (
        pd.DataFrame(
            {
                column: np.append(_parse_days(spellings, order), np.datetime64("NaT", "s"))[codes]
                for column, (codes, spellings) in distinct.items()
            }
        )
        for order in (_DAY_FIRST, _MONTH_FIRST)
    )
    days = min(day_first, month_first, key=lambda frame: frame.isna().to_numpy().sum())
    for column, (codes, spellings) in distinct.items():
        needed = required | np.append(spellings != "", False)[codes]
        table.refuse(days[column].isna() & needed, column, "is not a date such as 2016-08-13")
    if day_first.isna().equals(month_first.isna()):
        for column in columns:
            table.refuse(
                (day_first[column] != month_first[column]) & days[column].notna(),
                column,
                "could be day-first or month-first: write the dates as year-month-day",
            )
    return {column: days[column] for column in columns}


def _parse_days(spellings: pd.Series, order: Sequence[str]) -> np.ndarray:
    codes, distinct = pd.factorize(spellings.str.replace(_TIME_OF_DAY, "", regex=True))
    text = pd.Series(distinct).str.replace(r"[/., ]+", "-", regex=True)
    days = pd.Series(pd.NaT, index=text.index, dtype="datetime64[s]")
    for form in (*_YEAR_FIRST, *order, *_NAMED_MONTH):
        # strptime would read 2016111 as a day in either January or November.
        usable = days.isna() & (text.str.len() == 8 if form == "%Y%m%d" else True)
        days[usable] = pd.to_datetime(text[usable], format=form, errors="coerce")
    return days.to_numpy()[codes]


def _distinct_values(table: Table, column: str) -> tuple[np.ndarray, pd.Series]:
    codes, spellings = _distinct_text(table, column, exact=False)
    return codes, spellings.mask(spellings.str.fullmatch(_NO_VALUE), "")


def _distinct_text(table: Table, column: str, exact: bool = True) -> tuple[np.ndarray, pd.Series]:
    """Each row's place among the column's distinct values (-1 if missing), and those as text."""
    try:
        codes, distinct = pd.factorize(table.frame[column])
        text = pd.Series(np.asarray(distinct, dtype=object)).astype("str")
    except (TypeError, UnicodeError):
        raise JaxtripError(
            f"{table.name}, column {column}: cells must be text or numbers"
        ) from None
    if exact and np.asarray(distinct).dtype.kind == "f":
        floats = np.asarray(distinct)
        inexact = np.append(np.spacing(np.abs(floats)) > 1, False)[codes]
        table.refuse(inexact, column, "lost digits as a float: read the column as text")
    text = text.str.strip().str.normalize("NFC")
    if exact:
        rounded = np.append(text.str.fullmatch(_ROUNDED), False)[codes]
        table.refuse(rounded, column, "lost digits as a float: save the column as text")
    return codes, text.str.replace(_WHOLE_FLOAT, r"\1", regex=True)
