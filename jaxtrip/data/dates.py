"""Raw cells to dates and times, with one order of day and month for a whole table."""

import contextlib
import contextvars
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import pyarrow

from jaxtrip.core.errors import JaxtripError
from jaxtrip.data.columns import distinct_values
from jaxtrip.data.tables import Table

_YEAR_FIRST = ("%Y-%m-%d", "%Y%m%d")
_DAY_FIRST = ("%d-%m-%Y", "%d-%m-%y")
_MONTH_FIRST = ("%m-%d-%Y", "%m-%d-%y")
_NAMED_MONTH = ("%d-%b-%Y", "%d-%B-%Y", "%b-%d-%Y", "%B-%d-%Y", "%d-%b-%y")
_TIME_OF_DAY = r"[T ,]+(\d{1,2}:\d{2}.*)$"
_ORDERS = {"day_first": _DAY_FIRST, "month_first": _MONTH_FIRST}
_AMBIGUOUS = "could be day-first or month-first: say which with --date_order=" + " or ".join(
    _ORDERS
)
_given_order: contextvars.ContextVar[str | None] = contextvars.ContextVar("order", default=None)


@contextlib.contextmanager
def date_order(order: str | None) -> Iterator[None]:
    """Within the block, 01/02/2016 is read "day_first" or "month_first" in every table."""
    if order not in (None, *_ORDERS):
        raise JaxtripError(f"date_order must be {' or '.join(_ORDERS)}, not {order!r}")
    token = _given_order.set(order)
    try:
        yield
    finally:
        _given_order.reset(token)


def order_column(table: Table, column: str) -> pd.Series:
    """Numbers if that is what most of the column holds, and otherwise instants."""
    cells = _if_plain(table.frame[column])
    if cells.dtype.kind in "iM":
        table.refuse(cells.isna(), column, "is empty")
        if cells.dtype.kind == "i":
            return pd.Series(cells.to_numpy(np.int64))
        return pd.Series(pd.to_datetime(cells, utc=True).to_numpy("datetime64[us]"))
    codes, spellings = distinct_values(table, column)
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


def _if_plain(cells: pd.Series) -> pd.Series:
    """Text that is all integers or ISO times, as those: millions are slow to parse in any form."""
    if isinstance(cells.dtype, pd.StringDtype) and cells.notna().all():
        for kind in (pyarrow.int64(), pyarrow.timestamp("us"), pyarrow.timestamp("us", "UTC")):
            with contextlib.suppress(pyarrow.ArrowInvalid):
                pyarrow.array(cells.iloc[:100]).cast(kind)  # Failing on every cell takes long.
                return pyarrow.array(cells).cast(kind).to_pandas()
    return cells


def time_column(table: Table, column: str, *, required: bool = True) -> pd.Series:
    """Instants, from dates, times, or seconds to nanoseconds since 1970."""
    if not required:
        codes, spellings = distinct_values(table, column)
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
    if values.between(20_000, 80_000).all():
        table.fail(0, column, "could be a spreadsheet's count of days: save it as a date")
    # The largest unit that keeps them before the year 5000.
    thousands = int(np.searchsorted([1e11, 1e14, 1e17], values.abs().max()))
    micros = values.to_numpy(float) * 1000.0 ** (2 - thousands)
    return pd.Series(micros.round().astype(np.int64).view("datetime64[us]"))


def date_columns(
    table: Table, columns: Sequence[str], *, required: bool = True
) -> dict[str, pd.Series]:
    """Calendar days as written; a time of day or a zone is ignored.

    Whether 01/02/2016 is in January or February is decided from these columns together or, if
    they leave it open, from all the table's dates.
    """
    distinct, given = (
        {column: distinct_values(table, column) for column in columns},
        _given_order.get(),
    )
    readings = {
        name: pd.DataFrame(
            {
                column: np.append(_parse_days(spellings, order), np.datetime64("NaT", "s"))[codes]
                for column, (codes, spellings) in distinct.items()
            }
        )
        for name, order in _ORDERS.items()
        if given in (None, name)
    }
    faults = {name: own.isna().to_numpy().sum() for name, own in readings.items()}
    days, *others = (own for name, own in readings.items() if faults[name] == min(faults.values()))
    for column, (codes, spellings) in distinct.items():
        needed = required | np.append(spellings != "", False)[codes]
        example = {None: "2016-08-13", "day_first": "13/08/2016", "month_first": "08/13/2016"}[
            given
        ]
        table.refuse(days[column].isna() & needed, column, f"is not a date such as {example}")
    if others and not others[0].equals(days):
        if not (order := _order_of_all_dates(table)):
            for column in columns:
                table.refuse(
                    (others[0][column] != days[column]) & days[column].notna(), column, _AMBIGUOUS
                )
        days = readings[order or "day_first"]
    return {column: days[column] for column in columns}


def _order_of_all_dates(table: Table) -> str | None:
    """The one order that fits every column which is all dates in some order."""
    fitting = set(_ORDERS)
    for _, cells in table.frame.select_dtypes(exclude=["number", "datetime", "bool"]).items():
        spellings = cells.dropna().astype("str").drop_duplicates()
        if spellings.str.match(r"\s*\d\d?[/.-]\d\d?[/.-]\d{4}").all() and len(spellings):
            fits = {
                n
                for n, own in _ORDERS.items()
                if not np.isnat(_parse_days(spellings.str.strip(), own)).any()
            }
            fitting &= fits or fitting
    return fitting.pop() if len(fitting) == 1 else None


def _parse_days(spellings: pd.Series, order: Sequence[str]) -> np.ndarray:
    codes, distinct = pd.factorize(spellings.str.replace(_TIME_OF_DAY, "", regex=True))
    text = pd.Series(distinct).str.replace(r"[/., ]+", "-", regex=True)
    days = pd.Series(pd.NaT, index=text.index, dtype="datetime64[s]")
    for form in (*_YEAR_FIRST, *order, *_NAMED_MONTH):
        # strptime would read 2016111 as a day in either January or November.
        usable = days.isna() & (text.str.len() == 8 if form == "%Y%m%d" else True)
        days[usable] = pd.to_datetime(text[usable], format=form, errors="coerce")
    return days.to_numpy()[codes]
