"""Raw cells to text and dates, so that a value means the same from any source.

Each distinct value is parsed once, which is what keeps reading fast.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from jaxtrip.core.errors import JaxtripError
from jaxtrip.data.schema import tidy_header
from jaxtrip.data.tables import Source, Table

_YEAR_FIRST = ("%Y-%m-%d", "%Y%m%d")
_DAY_FIRST = ("%d-%m-%Y", "%d-%m-%y")
_MONTH_FIRST = ("%m-%d-%Y", "%m-%d-%y")
_NAMED_MONTH = ("%d-%b-%Y", "%d-%B-%Y", "%b-%d-%Y", "%B-%d-%Y", "%d-%b-%y")
_TIME_OF_DAY = r"[T ,]+(\d{1,2}:\d{2}.*)$"


def text_column(table: Table, column: str, *, required: bool = False) -> pd.Series:
    """A categorical of text in sorted order: 8183, 8183.0 and ' 8183' are all '8183'."""
    codes, spellings = _distinct_text(table, column)
    merged, values = pd.factorize(spellings.replace("", np.nan), sort=True)
    codes = np.append(merged, -1)[codes]
    if required:
        table.refuse(codes < 0, column, "is empty")
    return pd.Series(pd.Categorical.from_codes(codes, pd.Index(values, dtype="str")))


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
    codes, spellings = _distinct_text(table, column, exact=False)
    values = pd.to_numeric(spellings, errors="coerce").to_numpy(float)
    bad = ~np.isfinite(values) & (spellings != "").to_numpy()
    table.refuse(np.append(bad, False)[codes], column, "is not a number such as 1234.5")
    return pd.Series(np.append(values, np.nan)[codes])


def order_column(table: Table, column: str) -> pd.Series:
    """Numbers if that is what most of the column holds, and otherwise instants."""
    codes, spellings = _distinct_text(table, column, exact=False)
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


def date_columns(
    table: Table, columns: Sequence[str], *, required: bool = True
) -> dict[str, pd.Series]:
    """Calendar days as written; a time of day or a zone is ignored.

    Whether 01/02/2016 is in January or February is decided from all the columns together.
    """
    distinct = {column: _distinct_text(table, column) for column in columns}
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
    return codes, text.str.replace(r"^(-?\d+)\.0$", r"\1", regex=True)
