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
    """How the value follows from the columns: "quantile", or a key of `_DERIVATIONS`."""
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

    def fit(self, stays: Stays) -> Vocabularies:
        return {field.name: Vocabulary.fit(_values(field, stays)) for field in self.fields}

    def encode(self, stays: Stays, vocabularies: Vocabularies) -> np.ndarray:
        """Codes, [stay + 1, field]. The extra last row is a stay of which nothing is known."""
        codes = np.full((len(stays) + 1, len(self.fields)), UNKNOWN, np.int32)
        for place, field in enumerate(self.fields):
            vocabulary = vocabularies[field.name]
            codes[:-1, place] = vocabulary.encode(_values(field, stays, vocabulary))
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
        ends_trip, earlier = Field(_ENDS_TRIP, _ENDS_TRIP, (), 10), _EARLIER_TRIP
        more = (ends_trip,) * config.ends_trip + _CALENDAR * config.calendar
        earlier = earlier * config.earlier_trips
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


def _days(start: pd.Series, end: pd.Series) -> pd.Series:
    return (end - start).dt.days.clip(-1, _LONGEST_SPAN)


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


_DERIVATIONS: dict[str, Callable[..., pd.Series]] = {
    "text": lambda stays, text: text,
    "earlier_trip": _earlier_trip,
    "weekday": lambda stays, day: day.dt.day_of_week,
    "month": lambda stays, day: day.dt.month,
    "year": lambda stays, day: day.dt.year,
    _ENDS_TRIP: lambda stays: pd.Series(stays.positions == stays.lengths[stays.trip_of_row] - 1),
    "days_since_first": lambda stays, day: _days(day.where(stays.positions == 0).ffill(), day),
    "days_between": lambda stays, start, end: _days(start, end),
    "days_since_previous": lambda stays, start, end: _days(
        start.shift().where(stays.positions > 0), end
    ),
}


def _quantiles(numbers: pd.Series, count: int) -> np.ndarray:
    known = np.sort(numbers.dropna())
    return np.unique(known[np.arange(count) * len(known) // max(count, 1)] if len(known) else known)


def _bins(numbers: pd.Series, fitted: Vocabulary | None) -> pd.Series:
    """Each number's bin, named by its lower edge. The outer bins are open-ended."""
    if fitted is None:
        edges = _quantiles(numbers, _QUANTILES)
        # A value that fills many bins, such as a discount of 0, leaves them to the others.
        rest = _quantiles(numbers[~numbers.isin(edges)], _QUANTILES - len(edges))
        edges = np.union1d(edges, rest)
    else:
        edges = np.sort(fitted.values.astype(float))
    places = np.maximum(np.searchsorted(edges, numbers, side="right"), 1).clip(max=len(edges)) - 1
    names = pd.Index([repr(float(edge)) for edge in edges], dtype="str")
    return pd.Series(pd.Categorical.from_codes(np.where(numbers.isna(), -1, places), names))


def _values(field: Field, stays: Stays, fitted: Vocabulary | None = None) -> pd.Series:
    if field.kind == "quantile":
        return _bins(stays.frame[field.columns[0]], fitted)
    columns = (stays.frame[name] for name in field.columns)
    values = _DERIVATIONS[field.kind](stays, *columns).astype("category")
    if field.kind in ("text", "earlier_trip"):
        return values
    return values.cat.rename_categories(lambda number: str(int(number)))
