"""Computes each field's value from a stay's columns, and turns it into an integer code."""

import functools
from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from jaxtrip.core.vocabulary import UNKNOWN, Vocabulary
from jaxtrip.data.one_trip import OneTrip
from jaxtrip.data.places import Places
from jaxtrip.data.stays import Stays
from jaxtrip.trips.inputs.features import ENDS_TRIP, INSTANT, ITEM, FeatureSet, Field, FieldKind

BLANK = -1
"""The index of the last row of `encode`: a stay of which nothing is known."""
_MAX_DAYS = 30
_QUANTILES = 16
_THURSDAY = 3
"""The weekday of 1 January 1970."""

Vocabularies = Mapping[str, Vocabulary]
_AnyStays = Stays | OneTrip
_ALL = slice(None)


def fit_vocabularies(
    features: FeatureSet,
    stays: Stays,
    known: Vocabularies | None = None,
    places: Places | None = None,
) -> Vocabularies:
    """Each field's values. New ones come after the `known` ones, and known bins are kept."""
    vocabularies = {}
    for field in features.fields:
        fitted, earlier = _fit_field(field, stays, places), (known or {}).get(field.name)
        if earlier is None:
            vocabularies[field.name] = fitted
        elif field.kind == "quantile":
            vocabularies[field.name] = earlier
        else:
            vocabularies[field.name] = earlier.extended(fitted.values)
    return vocabularies


def encode(
    features: FeatureSet,
    stays: _AnyStays,
    vocabularies: Vocabularies,
    kept: np.ndarray | None = None,
    of_items: Mapping[str, np.ndarray] | None = None,
) -> np.ndarray:
    """The codes of all stays or of the `kept` ones, [stay + 1, field]. The extra row is `BLANK`.

    `of_items` has each item's code of the fields that are columns of the places.
    """
    rows, count = (_ALL, len(stays)) if kept is None else (kept, kept.sum())
    codes = np.full((count + 1, len(features.fields)), UNKNOWN, np.int32)
    for column, field in enumerate(features.fields):
        if of_items and field.name in of_items:
            codes[:, column] = of_items[field.name][codes[:, 0]]
        else:
            codes[:BLANK, column] = _encode_field(field, stays, vocabularies[field.name])[rows]
    return codes


def set_ends_trip(
    features: FeatureSet,
    codes: np.ndarray,
    vocabularies: Vocabularies,
    rows: np.ndarray,
    is_last: bool | None,
) -> None:
    """Says in `codes` whether these stays end their trip, or that this is not known."""
    if ENDS_TRIP in features.following:
        (code,) = vocabularies[ENDS_TRIP].encode([None if is_last is None else str(int(is_last))])
        codes[rows, features.index(ENDS_TRIP)] = code


def trip_ends(
    features: FeatureSet, codes: np.ndarray, vocabularies: Vocabularies
) -> tuple[np.ndarray, np.ndarray]:
    """Whether each of these encoded stays is known to end its trip, and whether known not to."""
    if ENDS_TRIP not in features.following:
        return np.zeros(len(codes), bool), np.zeros(len(codes), bool)
    values = vocabularies[ENDS_TRIP].decode(codes[:, features.index(ENDS_TRIP)])
    return values == "1", values == "0"


def _since_1970(day: np.ndarray, unit: str) -> np.ndarray:
    return np.where(np.isnat(day), np.nan, day.astype(f"datetime64[{unit}]").astype(np.int64))


def _days_between(stays: _AnyStays, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    days = (end - start) / np.timedelta64(1, "D")
    return np.clip(days, -1, _MAX_DAYS, out=days)


def _days_since_first(stays: _AnyStays, day: np.ndarray) -> np.ndarray:
    first_rows = np.arange(len(day)) - stays.positions
    return _days_between(stays, day[first_rows], day)


def _days_since_previous(stays: _AnyStays, previous: np.ndarray, day: np.ndarray) -> np.ndarray:
    days = np.append(np.nan, _days_between(stays, previous[:-1], day[1:]))
    days[stays.positions == 0] = np.nan
    return days


def _pause(stays: _AnyStays, time: np.ndarray) -> np.ndarray:
    """Since the step before, as the power of two of its minutes."""
    minutes = np.append(np.nan, np.diff(time) / np.timedelta64(1, "m"))
    return np.floor(np.log2(1 + np.where(stays.positions == 0, np.nan, np.maximum(minutes, 0))))


def _ends_trip(stays: _AnyStays) -> np.ndarray:
    return np.append(stays.positions[1:] == 0, True).astype(float)


_NUMERIC_KINDS: dict[FieldKind, Callable[..., np.ndarray]] = {
    "quantile": lambda stays, number: number,
    "hour": lambda stays, time: _since_1970(time, "h") % 24,
    "pause": _pause,
    "weekday": lambda stays, day: (_since_1970(day, "D") + _THURSDAY) % 7,
    "month": lambda stays, day: _since_1970(day, "M") % 12 + 1,
    "year": lambda stays, day: _since_1970(day, "Y") + 1970,
    "ends_trip": _ends_trip,
    "days_since_first": _days_since_first,
    "days_between": _days_between,
    "days_since_previous": _days_since_previous,
}
"""Each takes the stays and the field's columns, and gives a number per stay, or NaN for none."""


def _numbers(field: Field, stays: _AnyStays) -> tuple[np.ndarray, np.ndarray | slice]:
    """The field's numbers, and each stay's index in them. Distinct ones save most of the time."""
    compute = functools.partial(_NUMERIC_KINDS[field.kind], stays)
    columns = [
        instants(stays) if n == INSTANT else np.asarray(stays.frame[n]) for n in field.columns
    ]
    if isinstance(stays, OneTrip) or field.kind == "quantile":
        return compute(*columns), _ALL
    if field.kind in ("weekday", "month", "year"):
        of_stay, days = pd.factorize(columns[0], use_na_sentinel=False, size_hint=1000)
        return compute(days), of_stay
    of_stay, numbers = pd.factorize(compute(*columns), use_na_sentinel=False, size_hint=1000)
    return numbers, of_stay


def instants(stays: _AnyStays) -> np.ndarray:
    """When each stay began, or NaT."""
    if stays.instants is None:
        return np.full(len(stays), np.datetime64("NaT", "s"))
    return np.asarray(stays.instants)


def _texts(field: Field, stays: Stays) -> pd.Series:
    columns = [stays.frame[name] for name in field.columns]
    return _earlier_trip(stays, *columns) if field.kind == "earlier_trip" else columns[0]


def _earlier_trip(
    stays: Stays, values: pd.Series, user: pd.Series, start: pd.Series, end: pd.Series
) -> pd.Series:
    """The last visible value of the user's latest trip that was over when this one began."""
    stays_by_trip = pd.DataFrame(
        {"user": user.cat.codes, "start": start, "end": end, "value": values.cat.codes}
    ).groupby(stays.trip_of_row)
    trips = stays_by_trip.agg({"user": "first", "start": "first", "end": "max"})
    trips["value"] = values.cat.codes.mask(stays.concealed).groupby(stays.trip_of_row).last()
    # A trip within one day is over when it begins, and must not count as its own past.
    trips["end"] = np.maximum(trips["end"], trips["start"] + pd.Timedelta(days=1))
    by_end = trips[trips["user"] >= 0].drop(columns="start").sort_values(["end", "value"])
    by_start = trips[["user", "start"]].reset_index().sort_values("start")
    by_end["end"] = by_end["end"].astype(by_start["start"].dtype)
    found = pd.merge_asof(by_start, by_end, left_on="start", right_on="end", by="user")
    codes = found.set_index("index")["value"].sort_index().fillna(-1).to_numpy(int)
    return pd.Series(pd.Categorical.from_codes(codes[stays.trip_of_row], values.cat.categories))


def _quantiles(numbers: np.ndarray, count: int) -> np.ndarray:
    if not count or not len(numbers):
        return numbers[:0]
    return np.unique(np.sort(numbers)[np.arange(count) * len(numbers) // count])


def _fit_field(field: Field, stays: Stays, places: Places | None) -> Vocabulary:
    if places and field.kind == "place":
        return Vocabulary.fit(places.frame[field.columns[0]])
    if places and field.name == ITEM:
        return Vocabulary.fit(stays.items).extended(places.frame.index)
    if field.kind not in _NUMERIC_KINDS:
        return Vocabulary.fit(_texts(field, stays))
    numbers, _ = _numbers(field, stays)
    numbers = numbers[~np.isnan(numbers)]
    if field.kind != "quantile":
        return Vocabulary.of(sorted(str(int(number)) for number in pd.unique(numbers)))
    # A bin is named by its lower edge. Where one value fills several quantiles, as a discount of 0
    # does, the bins that are left over go to the other values.
    edges = _quantiles(numbers, _QUANTILES)
    further_edges = _quantiles(numbers[~np.isin(numbers, edges)], _QUANTILES - len(edges))
    return Vocabulary.of(sorted(repr(float(edge)) for edge in np.union1d(edges, further_edges)))


def _encode_field(field: Field, stays: _AnyStays, vocabulary: Vocabulary) -> np.ndarray:
    if field.kind == "text":
        return vocabulary.encode(stays.frame[field.columns[0]])
    if field.kind == "earlier_trip":  # A single trip comes without its user's other trips.
        if isinstance(stays, OneTrip):
            return np.full(len(stays), UNKNOWN)
        return vocabulary.encode(_texts(field, stays))
    (known, codes), (numbers, of_stay) = vocabulary.as_numbers, _numbers(field, stays)
    if not len(known):
        return np.full(len(stays), UNKNOWN)
    nearest_below = np.maximum(np.searchsorted(known, numbers, side="right") - 1, 0)
    # The outer bins are open-ended, so any number has one.
    has_code = ~np.isnan(numbers) if field.kind == "quantile" else known[nearest_below] == numbers
    return np.where(has_code, codes[nearest_below], UNKNOWN).astype(np.int32)[of_stay]
