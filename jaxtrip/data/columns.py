"""Raw cells to text and dates, so that a value means the same from any source.

Each distinct value is parsed once, which is what keeps reading fast.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from jaxtrip.core.errors import JaxtripError
from jaxtrip.data.tables import Source, Table, tidy_header

_YEAR_FIRST = ("%Y-%m-%d", "%Y%m%d")
_DAY_FIRST = ("%d-%m-%Y", "%d-%m-%y")
_MONTH_FIRST = ("%m-%d-%Y", "%m-%d-%y")
_NAMED_MONTH = ("%d-%b-%Y", "%d-%B-%Y", "%b-%d-%Y", "%B-%d-%Y", "%d-%b-%y")
_TIME_OF_DAY = r"[T ,]+\d{1,2}:\d{2}.*$"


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


def date_columns(table: Table, columns: Sequence[str]) -> dict[str, pd.Series]:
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
    for column in columns:
        table.refuse(days[column].isna(), column, "is not a date such as 2016-08-13")
    if day_first.notna().all(axis=None) and month_first.notna().all(axis=None):
        for column in columns:
            table.refuse(
                day_first[column] != month_first[column],
                column,
                "could be day-first or month-first: write the dates as year-month-day",
            )
    return {column: days[column] for column in columns}


def _parse_days(spellings: pd.Series, order: Sequence[str]) -> np.ndarray:
    text = spellings.str.replace(_TIME_OF_DAY, "", regex=True)
    text = text.str.replace(r"[/., ]+", "-", regex=True)
    days = pd.Series(pd.NaT, index=text.index, dtype="datetime64[s]")
    for form in (*_YEAR_FIRST, *order, *_NAMED_MONTH):
        # strptime would read 2016111 as a day in either January or November.
        usable = days.isna() & (text.str.len() == 8 if form == "%Y%m%d" else True)
        days[usable] = pd.to_datetime(text[usable], format=form, errors="coerce")
    return days.to_numpy()


def _distinct_text(table: Table, column: str) -> tuple[np.ndarray, pd.Series]:
    """Each row's place among the column's distinct values (-1 if missing), and those as text."""
    try:
        codes, distinct = pd.factorize(table.frame[column])
    except TypeError:
        raise JaxtripError(
            f"{table.name}, column {column}: cells must be text or numbers"
        ) from None
    values = pd.Series(np.asarray(distinct, dtype=object))
    if np.asarray(distinct).dtype.kind == "f":
        floats = np.asarray(distinct)
        inexact = np.append(np.spacing(np.abs(floats)) > 1, False)[codes]
        table.refuse(inexact, column, "lost digits as a float: read the column as text")
    text = values.astype("str").str.strip().str.normalize("NFC")
    return codes, text.str.replace(r"^(-?\d+)\.0$", r"\1", regex=True)
