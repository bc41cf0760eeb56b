"""The model's inputs, declared over a schema.

A field is one value per stay, with one vocabulary and one embedding table. A feature reads a
field of the current stay or of the next one, so the two share that table.
"""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from jaxtrip.core.vocabulary import UNKNOWN, Vocabulary
from jaxtrip.data.one_trip import OneTrip
from jaxtrip.data.schema import Schema
from jaxtrip.data.stays import Stays
from jaxtrip.trips.config import Config

ITEM = "item"
_ENDS_TRIP = "ends_trip"
_LONGEST_SPAN = 30
_QUANTILES = 16

Vocabularies = Mapping[str, Vocabulary]


@dataclasses.dataclass(frozen=True)
class Field:
    name: str
    kind: str
    """How the value follows from the columns: "text", "earlier_trip" or a key of `_NUMBERS`."""
    columns: tuple[str, ...]
    width: int | None = None
    """None is the model's own width."""


@dataclasses.dataclass(frozen=True)
class FeatureSet:
    fields: tuple[Field, ...]
    """The item comes first."""
    current: tuple[str, ...]
    following: tuple[str, ...]
    """The fields of the next stay that are known before its item is."""
    region: str | None = None
    """The field that says where an item is, if one does."""

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.current + self.following

    def places(self, names: tuple[str, ...]) -> np.ndarray:
        """Where the named fields are among the columns of `encode`."""
        order = [field.name for field in self.fields]
        return np.array([order.index(name) for name in names], np.int32)

    def regions(self, codes: Any) -> Any:
        """The region of each encoded stay, or `UNKNOWN` throughout if the data has none."""
        if self.region is None:
            return codes[..., 0] * UNKNOWN
        return codes[..., self.places((self.region,))[0]]

    def ends_trip(self, codes: np.ndarray) -> np.ndarray:
        """Whether these encoded stays are known to end their trips."""
        if _ENDS_TRIP not in self.following:
            return np.zeros(len(codes), bool)
        return codes[:, self.places((_ENDS_TRIP,))[0]] == 2  # After unknown and "0".

    def fit(self, stays: Stays, known: Vocabularies | None = None) -> Vocabularies:
        """New values come after the `known` ones. Known bins stay, to keep their meaning."""
        fitted = {field.name: _fit(field, stays) for field in self.fields}
        for field in self.fields:
            if known and (old := known.get(field.name)):
                is_binned = field.kind == "quantile"
                fitted[field.name] = old if is_binned else old.extended(fitted[field.name].values)
        return fitted

    def encode(self, stays: Stays | OneTrip, vocabularies: Vocabularies) -> np.ndarray:
        """Codes, [stay + 1, field]. The extra last row is a stay of which nothing is known."""
        codes = np.full((len(stays) + 1, len(self.fields)), UNKNOWN, np.int32)
        for place, field in enumerate(self.fields):
            codes[:-1, place] = _encode(field, stays, vocabularies[field.name])
        return codes


Coded = Mapping[FeatureSet, np.ndarray]
"""One table of stays, as each of an ensemble's feature sets encodes it."""

PAPER_FEATURES = FeatureSet(
    fields=(
        Field(ITEM, "text", ("city_id",)),
        Field("hotel_country", "text", ("hotel_country",), 25),
        Field("booker_country", "text", ("booker_country",), 25),
        Field("affiliate", "text", ("affiliate_id",), 25),
        Field("device", "text", ("device_class",), 5),
        Field("weekday", "weekday", ("checkin",), 10),
        Field("month", "month", ("checkin",), 10),
        Field("year", "year", ("checkin",), 10),
        Field("nights", "days_between", ("checkin", "checkout"), 10),
        Field("gap", "days_since_previous", ("checkout", "checkin"), 10),
    ),
    current=(
        *(ITEM, "hotel_country", "booker_country", "affiliate", "device"),
        *("weekday", "month", "year", "nights"),
    ),
    following=("gap", "weekday", "nights", "booker_country", "affiliate"),
    region="hotel_country",
)


_CALENDAR = (
    Field("checkout_weekday", "weekday", ("checkout",), 10),
    Field("trip_days", "days_since_first", ("checkin",), 10),
)
_EARLIER_TRIP = (
    Field("earlier_city", "earlier_trip", ("city_id", "user_id", "checkin", "checkout"), 25),
    Field(
        "earlier_country", "earlier_trip", ("hotel_country", "user_id", "checkin", "checkout"), 10
    ),
)


def features_for(schema: Schema, config: Config) -> FeatureSet:
    if schema.is_bookings:
        ends_trip = Field(_ENDS_TRIP, _ENDS_TRIP, (), 10)
        more = (ends_trip,) * config.ends_trip + _CALENDAR * config.calendar
        earlier = _EARLIER_TRIP * config.earlier_trips
        return dataclasses.replace(
            PAPER_FEATURES,
            fields=PAPER_FEATURES.fields + more + earlier,
            current=PAPER_FEATURES.current + tuple(field.name for field in earlier),
            following=PAPER_FEATURES.following + tuple(field.name for field in more),
        )
    kinds = [
        *(("text", name, 25) for name in schema.categories),
        *(("quantile", name, 10) for name in schema.numbers),
        *((kind, name, 10) for name in schema.dates for kind in ("weekday", "month")),
    ]
    # Numbered, since a field's name becomes a key in checkpoints and a column's may be anything.
    extra = [
        Field(f"{kind}_{n}", kind, (name,), width) for n, (kind, name, width) in enumerate(kinds)
    ]
    fields = (Field(ITEM, "text", (schema.item,)), *extra)
    following = tuple(field.name for field in extra if field.columns[0] in schema.known_next)
    return FeatureSet(fields, tuple(field.name for field in fields), following)


def _earlier_trip(
    stays: Stays, values: pd.Series, user: pd.Series, start: pd.Series, end: pd.Series
) -> pd.Series:
    """The last visible value of the user's latest trip that was over when this one began."""
    stays_by_trip = pd.DataFrame(
        {"user": user.cat.codes, "start": start, "end": end, "value": values.cat.codes}
    ).groupby(stays.trip_of_row)
    trips = stays_by_trip.agg({"user": "first", "start": "first", "end": "max"})
    trips["value"] = values.cat.codes.mask(stays.concealed).groupby(stays.trip_of_row).last()
    # A trip within one day is over when it begins, and must not pass for its own past.
    trips["end"] = np.maximum(trips["end"], trips["start"] + pd.Timedelta(days=1))
    over = trips[trips["user"] >= 0].drop(columns="start").sort_values(["end", "value"])
    asked = trips[["user", "start"]].reset_index().sort_values("start")
    over["end"] = over["end"].astype(asked["start"].dtype)
    found = pd.merge_asof(asked, over, left_on="start", right_on="end", by="user")
    codes = found.set_index("index")["value"].sort_index().fillna(-1).to_numpy(int)
    return pd.Series(pd.Categorical.from_codes(codes[stays.trip_of_row], values.cat.categories))


def _days(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    return np.clip((end - start) / np.timedelta64(1, "D"), -1, _LONGEST_SPAN)


def _since_1970(day: np.ndarray, unit: str) -> np.ndarray:
    return np.where(np.isnat(day), np.nan, day.astype(f"datetime64[{unit}]").astype(np.int64))


_NUMBERS: dict[str, Callable[..., np.ndarray]] = {
    "quantile": lambda stays, number: number,
    "weekday": lambda stays, day: (_since_1970(day, "D") + 3) % 7,
    "month": lambda stays, day: _since_1970(day, "M") % 12 + 1,
    "year": lambda stays, day: _since_1970(day, "Y") + 1970,
    _ENDS_TRIP: lambda stays: 1.0 * (np.append(stays.positions[1:], 0) == 0),
    "days_since_first": lambda stays, day: _days(day[np.arange(len(day)) - stays.positions], day),
    "days_between": lambda stays, start, end: _days(start, end),
    "days_since_previous": lambda stays, start, end: np.where(
        stays.positions > 0, _days(np.roll(start, 1), end), np.nan
    ),
}


def _numbers(field: Field, stays: Stays | OneTrip) -> np.ndarray:
    return _NUMBERS[field.kind](stays, *(np.asarray(stays.frame[name]) for name in field.columns))


def _text(field: Field, stays: Stays | OneTrip) -> Any:
    if field.kind == "text":
        return stays.frame[field.columns[0]]
    if isinstance(stays, OneTrip):
        return [None] * len(stays)
    return _earlier_trip(stays, *(stays.frame[name] for name in field.columns))


def _quantiles(numbers: np.ndarray, count: int) -> np.ndarray:
    return np.unique(
        np.sort(numbers)[np.arange(count * bool(len(numbers))) * len(numbers) // max(count, 1)]
    )


def _fit(field: Field, stays: Stays) -> Vocabulary:
    if field.kind not in _NUMBERS:
        return Vocabulary.fit(_text(field, stays))
    numbers = _numbers(field, stays)
    numbers = numbers[~np.isnan(numbers)]
    if field.kind != "quantile":
        return Vocabulary.of(sorted(str(int(own)) for own in pd.unique(numbers)))
    # A bin is named by its lower edge. A value that fills many, such as a discount of 0, leaves
    # them to the others.
    edges = _quantiles(numbers, _QUANTILES)
    rest = _quantiles(numbers[~np.isin(numbers, edges)], _QUANTILES - len(edges))
    return Vocabulary.of(sorted(repr(float(edge)) for edge in np.union1d(edges, rest)))


def _encode(field: Field, stays: Stays | OneTrip, vocabulary: Vocabulary) -> np.ndarray | int:
    if field.kind not in _NUMBERS:
        return vocabulary.encode(_text(field, stays))
    (known, codes), numbers = vocabulary.as_numbers, _numbers(field, stays)
    if not len(known):
        return UNKNOWN
    places = np.maximum(np.searchsorted(known, numbers, side="right") - 1, 0)
    # The outer bins are open-ended.
    fits = ~np.isnan(numbers) if field.kind == "quantile" else known[places] == numbers
    return np.where(fits, codes[places], UNKNOWN)
