"""Raw cells to calendar days and to instants in UTC."""

import contextlib
import datetime
import re
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute

from jaxtrip.core.dtypes import TEXT, text_series
from jaxtrip.core.errors import FieldError, JaxtripError
from jaxtrip.data.io.cells import distinct_values, number_column, refuse_values
from jaxtrip.data.io.headers import Wanted
from jaxtrip.data.io.options import current_options
from jaxtrip.data.io.tables import Table, read_raw

_ORDERS = {
    "day_first": ("%d-%m-%Y", "%d-%m-%y"),
    "month_first": ("%m-%d-%Y", "%m-%d-%y"),
    "year_first": ("%y-%m-%d",),
}
_SURE_FORMS = ("%Y-%m-%d", "%d-%b-%Y", "%b-%d-%Y", "%d-%b-%y", "%Y-%b-%d")
_EXAMPLES = {"day_first": "13/08/2016", "month_first": "08/13/2016"}
_COMPACT = (
    r"^((?:19|20)\d\d)(0[1-9]|1[0-2])([0-3]\d)(?:[T _-]?([0-2]\d)([0-5]\d)?([0-5]\d)?\.?(\d*))?"
)
_NUMERIC_DAY = r"\d\d?[/.-]\d\d?[/.-]\d{4}"
_PARTS = r"^(?P<day>.*?)(?:(?:^|[T ,:_]+)(?P<clock>\d\d?:[\d:].*?))?(?P<year> \d{4})?$"
_CLOCK = re.compile(
    r"(?:0 DAYS )?([01]?\d|2[0-3]):([0-5]\d)?(?::([0-5]\d)?)?[.,:]?(\d*) ?"
    r"(?:([AP])\.?M\.?)? ?([A-Z]*) ?"
    r"(?:([+-])(\d\d?):?(\d\d)?(?: ?[A-Z]+| ?[(\[].*)?)?"
)
_ZONES = {
    **dict.fromkeys(("", "Z", "UTC", "GMT", "WET"), 0),
    **{"WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "MSK": 3, "SGT": 8, "HKT": 8},
    **{"JST": 9, "KST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13, "BRT": -3, "EDT": -4},
    **{"EST": -5, "CDT": -5, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8},
}
"""Hours ahead of UTC. CST and IST are left out, since each stands for several zones."""
SPREADSHEET_DAYS = 20_000, 80_000
"""1954 to 2119, as a spreadsheet counts days."""
_UNITS = ("seconds", "milliseconds", "microseconds", "nanoseconds")
_FIRST_EPOCH, _LAST_EPOCH = 1e8, 4.1e9
"""1973 and 2099, in seconds. The other units' ranges do not overlap it."""
_DAY_MILLISECONDS = 86_400_000
_FIRST_COMPACT_DAY = 19_000_101
_ROUNDED = "has been rounded, as spreadsheets and short floats do"
_NAT = np.datetime64("NaT", "us")


def time_columns_for(column: str) -> list[str]:
    """The columns that a time may be in: both of "a,b", or event_date and event_time for either."""
    partners = column.replace("time", "date"), column.replace("date", "time")
    return column.split(",") if "," in column else list(dict.fromkeys([*partners, column]))


def find_time(table: Table, column: str) -> str:
    """`column`, or "date,time" if it is one of a pair that holds a day and a time of day."""
    pair = [name for name in time_columns_for(column) if name in table.frame]
    if column in pair and len(pair) == 2 and not table.conventions.as_format_1:
        clocks = table.frame[pair[1]].dropna()[:100].astype(TEXT)
        if len(clocks) and clocks.str.match(r"\s*(0 days )?\d\d?:\d\d").all():
            return ",".join(pair)
    return column


def order_column(table: Table, column: str) -> pd.Series:
    """Numbers if that is what the column holds, and otherwise instants."""
    numbers = None if column not in table.frame else _numbers(table, column)
    if numbers is None:
        return time_column(table, column)
    table.refuse(pd.isna(numbers), column, "is empty")
    extremes = np.array([numbers.min(), numbers.max()])
    is_mixed = np.ptp(_epoch_units(extremes)) and _epoch_units(numbers).min() >= 0
    return time_column(table, column) if is_mixed else pd.Series(numbers)


def as_instants(order: pd.Series) -> pd.Series | None:
    """An `order_column` as instants, or None if its numbers are only steps."""
    if order.dtype.kind == "M":
        return order
    if order.min() > _FIRST_COMPACT_DAY:
        with contextlib.suppress(JaxtripError):
            return time_column(Table("", order.to_frame("order")), "order")
    return None


def time_column(table: Table, column: str, *, required: bool = True) -> pd.Series:
    """Instants in UTC. A time without a zone is taken to be in UTC."""
    if column not in table.frame:
        day, clock = column.split(",")
        codes, text = distinct_values(table, clock)
        since_midnight = np.append(_since_midnight(text), np.timedelta64("NaT"))[codes]
        table.refuse(np.isnat(since_midnight) & required, clock, "is not a time such as 14:05")
        return date_columns(table, [day], required=[day] * required)[day] + since_midnight
    return _read(table, [column], [column] * required, whole_days=False)[column]


def date_columns(
    table: Table, columns: Sequence[str], *, required: Collection[str] = ()
) -> dict[str, pd.Series]:
    """Calendar days as written, without any time or zone. The columns share one date order."""
    return _read(table, columns, required, whole_days=True)


def _read(
    table: Table, columns: Sequence[str], required: Collection[str], whole_days: bool
) -> dict[str, pd.Series]:
    unit = "datetime64[s]" if whole_days else "datetime64[us]"
    found = {name: _without_text(table, name, whole_days) for name in columns}
    texts = {name: distinct_values(table, name) for name in columns if found[name] is None}
    parts = {name: _split(text) for name, (_, text) in texts.items()}
    order = _date_order(table, {name: (texts[name][0], days) for name, (days, _) in parts.items()})
    for name, (codes, text) in texts.items():
        days, clocks = parts[name]
        values = _parse_days(days, order)
        example = _EXAMPLES.get(current_options().date_order or "", "2016-08-13")
        problem = f"is not a date such as {example}"
        refuse_values(table, name, codes, np.isnat(values) & (text != ""), problem)
        if not whole_days:
            values = values + _since_midnight(clocks.replace("", "0:00"))
            problem = "is not a time such as 2016-08-13 14:05:00+02:00"
            refuse_values(table, name, codes, np.isnat(values) & (text != ""), problem)
        found[name] = np.append(values, _NAT).astype(unit)[codes]
    read = {name: np.asarray(values, unit) for name, values in found.items()}
    for name, values in read.items():
        table.refuse(np.isnat(values) & (name in required), name, "is empty")
        if not table.conventions.as_format_1:
            # Databases put 1900, 1970 or 9999 where they have no date.
            is_zero = (values >= np.datetime64("1970")) & (values < np.datetime64("1970-02"))
            is_far = (values < np.datetime64("1901")) | (values >= np.datetime64("2100"))
            is_odd = is_far | (is_zero if name in required else values == np.datetime64(0, "s"))
            table.refuse(is_odd, name, "is not a plausible time")
    return {name: pd.Series(values, copy=False) for name, values in read.items()}


def _without_text(table: Table, column: str, whole_days: bool) -> np.ndarray | None:
    """The values of a column of typed times, of epochs or, for speed, of nothing but ISO times."""
    cells, values = table.frame[column], None
    if cells.dtype.kind == "M":
        times = pd.DatetimeIndex(cells)
        is_local = whole_days or times.tz is None
        values = (times.tz_localize(None) if is_local else times.tz_convert(None)).to_numpy()
    elif (numbers := _numbers(table, column)) is not None:
        values = _from_epochs(table, column, numbers)
    elif cells.dtype == object:
        _refuse_half_converted(table, column)
    if values is None and not whole_days:
        values = _cast(cells, pa.timestamp("us"), pa.timestamp("us", "UTC"))
    return values.astype("datetime64[D]") if whole_days and values is not None else values


def _refuse_half_converted(table: Table, column: str) -> None:
    """A spreadsheet of the wrong locale swaps the days up to 12, and leaves the rest as text."""
    cells = table.frame[column]
    days = {cell.day for cell in cells if isinstance(cell, datetime.date) and cell is not pd.NaT}
    if days and max(days) <= 12:
        is_text = cells.astype(TEXT).str.match(_NUMERIC_DAY, na=False)
        problem = "is text among date cells, whose day and month a spreadsheet may have swapped"
        table.refuse(is_text, column, problem)


def _cast(cells: pd.Series, *kinds: pa.DataType) -> np.ndarray | None:
    for kind in kinds:
        with contextlib.suppress(pa.ArrowException):
            pa.array(cells.iloc[:100]).cast(pa.string()).cast(kind)  # Failing on all takes long.
            return np.asarray(pa.array(cells).cast(pa.string()).cast(kind))
    return None


def _numbers(table: Table, column: str) -> np.ndarray | None:
    """The column's numbers, with NaN where missing, if most of it is numbers."""
    cells = table.frame[column]
    numbers = _cast(cells, pa.int64()) if cells.dtype.kind != "f" else None
    if numbers is None:
        sample = pd.to_numeric(cells.dropna()[:1000].astype(TEXT).str.replace(",", "."), "coerce")
        if cells.dtype.kind == "M" or not sample.notna().mean() > 0.5:
            return None
        codes, text = distinct_values(table, column)
        # R also writes 1.7e+09, for a number that is round, but only among exact ones.
        is_short = text.str.fullmatch(r"\d([.,]\d{0,8})?[eE]\+(0[89]|1\d)")
        is_rounded = is_short & (text.str.contains(r"\+1") | (is_short.mean() > 0.5))
        refuse_values(table, column, codes, is_rounded, _ROUNDED)
        if text.str.fullmatch(r"-?\d{1,19}").all() and codes.min() >= 0:
            numbers = pd.to_numeric(text).to_numpy()[codes]  # A float would round nanoseconds.
        else:
            numbers = number_column(table, column).to_numpy()
        if cells.dtype.kind == "f" and (floats := cells.dropna().to_numpy()).itemsize < 8:
            table.refuse(np.full(len(cells), np.spacing(floats.max()) > 1), column, _ROUNDED)
    if len(numbers) > 2 and (numbers >= 1e11).all():
        # Saved a second time, 1.4711E+12 is 1471100000000.
        is_rounded = (numbers % 10 ** (np.log10(numbers.min()).astype(int) - 5) == 0).all()
        is_rounded &= (numbers % _DAY_MILLISECONDS).any()
        table.refuse(np.full(len(numbers), is_rounded), column, _ROUNDED)
    return numbers


def _epoch_units(numbers: np.ndarray) -> np.ndarray:
    """Each number's index in `_UNITS`, or -1 if it is a plausible time in none of them."""
    edges = np.outer(1000.0 ** np.arange(len(_UNITS)), (_FIRST_EPOCH, _LAST_EPOCH)).ravel()
    band = np.searchsorted(edges, numbers, side="right")
    return np.where(band % 2, band // 2, -1)


def _from_epochs(table: Table, column: str, numbers: np.ndarray) -> np.ndarray | None:
    """None for digits such as 20160813090500, which are read as text."""
    is_given = ~np.isnan(numbers)
    digits = pd.Series([f"{number:.0f}" for number in numbers[is_given][:100]], dtype=TEXT)
    is_compact = digits.str.fullmatch(_COMPACT) & digits.str.len().isin([8, 10, 12, 14, 17])
    # Only 2016081309 could be both, and it is an epoch if the training data had epochs.
    is_doubtful = table.remembered(column, "epoch_unit") and (digits.str.len() == 10).all()
    if is_compact.mean() > 0.9 and not is_doubtful:
        return None
    units = _epoch_units(numbers)
    if not table.conventions.as_format_1:
        is_serial = (numbers > SPREADSHEET_DAYS[0]) & (numbers < SPREADSHEET_DAYS[1])
        table.refuse(is_serial, column, "could be a spreadsheet's count of days: save it as a date")
        table.refuse((units < 0) & is_given, column, "is not a plausible time since 1970")
    used = np.flatnonzero(np.bincount(units + 1)[1:])
    table.decide(column, "epoch_unit", " and ".join(_UNITS[unit] for unit in used))
    micros = np.nan_to_num(numbers * 1000.0 ** (2 - np.maximum(units, 0))).round().astype(np.int64)
    return np.where(is_given, micros.view("datetime64[us]"), _NAT)


def _split(text: pd.Series) -> tuple[pd.Series, pd.Series]:
    """The day and the time of day. Twitter's and C's formats put the year after both."""
    text = text.str.replace(_COMPACT, r"\1-\2-\3 \4:\5:\6.\7", regex=True).str.removesuffix(" ::.")
    text = text.str.replace(r"^\[(.*)\]$", r"\1", regex=True)  # As web servers log it.
    text = text.str.replace(r"(\d \d\d?)\.(\d\d)\.(\d\d)\b", r"\1:\2:\3", regex=True)  # Oracle.
    parts = pyarrow.compute.extract_regex(pa.array(text), _PARTS)
    fields = pa.chunked_array(parts).flatten()
    day, clock, year = (text_series(field).fillna("") for field in fields)
    return day + year, clock


def _parse_days(days: pd.Series, order: str) -> np.ndarray:
    codes, distinct = pd.factorize(days)
    text = pd.Series(distinct, dtype=TEXT).str.lower()
    text = text.str.replace(r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*|\b(at|of)\b", "", regex=True)
    text = text.str.replace(r"(\d)(?:st|nd|rd|th)\b|([a-z]{3})[a-z]*", r"\1-\2-", regex=True)
    text = text.str.replace(r"[^0-9a-z]+", "-", regex=True).str.strip("-")
    values = pd.Series(pd.NaT, index=text.index, dtype="datetime64[s]")
    for form in (*_SURE_FORMS, *_ORDERS[order]):
        values[values.isna()] = pd.to_datetime(text[values.isna()], format=form, errors="coerce")
    return values.to_numpy()[codes]


def _since_midnight(clocks: pd.Series) -> np.ndarray:
    """Of the day in UTC, so a zone may make it negative."""

    def seconds(clock: str) -> float:
        found = _CLOCK.fullmatch(clock.upper())
        if not found or not (found[6] in _ZONES or found[7]):
            return np.nan
        hour, minute, second, fraction, half, zone, sign, ahead, minutes_ahead = found.groups("0")
        hours = int(hour) if half == "0" else int(hour) % 12 + (12 if half == "P" else 0)
        given = (int(ahead) + int(minutes_ahead) / 60) * (-1 if sign == "-" else 1)
        offset = given if found[7] else _ZONES[zone]
        return 3600 * (hours - offset) + 60 * int(minute) + float(f"{second}.{fraction}")

    codes, distinct = pd.factorize(clocks)
    micros = np.round(1e6 * np.array([seconds(clock) for clock in distinct.tolist()]))
    return micros.astype("timedelta64[us]")[codes]


def _date_order(table: Table, columns: dict[str, tuple[np.ndarray, pd.Series]]) -> str:
    """By --date_order, or else the training data, these columns or the table's other dates."""
    read = {n: {o: _parse_days(days, o) for o in _ORDERS} for n, (_, days) in columns.items()}
    differs = {name: _depends_on_order(by_order) for name, by_order in read.items()}
    if not (affected := [name for name in columns if differs[name].any()]):
        return "day_first"  # Any will do.
    values = {o: np.concatenate([by_order[o] for by_order in read.values()]) for o in _ORDERS}
    fitting = _fitting_orders(values)
    remembered = [order for name in columns if (order := table.remembered(name, "date_order"))]
    if given := current_options().date_order:
        fitting = [given]
    elif remembered and remembered[0] in fitting:
        fitting = remembered[:1]
    elif len(fitting) > 1:
        # 13/08/16 fits year first too, but its dates then lie years further apart.
        spans = {o: np.ptp(values[o][~np.isnat(values[o])].view("i8")) for o in fitting}
        if spans.get("year_first") != min(spans.values()) or len(set(spans.values())) == 1:
            fitting = [order for order in fitting if order != "year_first"]
        if len(fitting) > 1:
            elsewhere = _orders_elsewhere(table)
            fitting = [order for order in fitting if order in elsewhere] or fitting
    orders = " or ".join(fitting)
    problem = f"could be {orders.replace('_', '-')}: say which with --date_order={orders}"
    for name in affected:
        refuse_values(table, name, columns[name][0], differs[name] & (len(fitting) > 1), problem)
        table.decide(name, "date_order", fitting[0])
    return fitting[0]


def _depends_on_order(by_order: dict[str, np.ndarray]) -> np.ndarray:
    day_first, month_first, year_first = (values.view("i8") for values in by_order.values())
    is_year_first = ~np.isnat(by_order["year_first"])
    return (day_first != month_first) | (is_year_first & (year_first != day_first))


def _fitting_orders(by_order: dict[str, np.ndarray]) -> list[str]:
    """The orders in which the most of these days exist."""
    faults = {order: np.isnat(values).sum() for order, values in by_order.items()}
    return [order for order, count in faults.items() if count == min(faults.values())]


def _orders_elsewhere(table: Table) -> list[str]:
    """The orders that fit every column of dates in the source, used or not."""
    if table.source is None:
        return list(_ORDERS)
    frame = read_raw(table.source, Wanted(table.headers)).frame
    texts = [cells.dropna()[:100_000].astype(TEXT) for _, cells in frame.items()]
    dates = [text for text in texts if text.str.match(_NUMERIC_DAY).all()]
    days, _ = _split(pd.concat([pd.Series([""], dtype=TEXT), *dates], ignore_index=True))
    return _fitting_orders({order: _parse_days(days, order) for order in _ORDERS})


def parse_moment(given: object, field: str) -> pd.Timestamp:
    """One date or time of a setting. With a zone it becomes UTC, as a table's times do."""
    try:
        moment = pd.Timestamp(datetime.datetime.fromisoformat(str(given)))
    except ValueError:
        problem = f"must be such as 2025-06-30 or 2025-06-30T18:00, not {str(given)!r:.60}"
        raise FieldError(field, problem) from None
    return moment if moment.tz is None else moment.tz_convert(None)
