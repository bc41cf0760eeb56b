"""Which features the model reads. `encoding.py` computes them.

A field is one value per stay, with one vocabulary and one embedding table. A feature reads a
field of the current stay or of the next one, so the two share that table.
"""

import dataclasses
from typing import Literal, TypeVar

import numpy as np
from jaxtyping import Array

from jaxtrip.core.vocabulary import UNKNOWN
from jaxtrip.data.schema import Schema
from jaxtrip.trips.config import Config

ITEM, ENDS_TRIP = "item", "ends_trip"

FieldKind = Literal[
    "text",
    "earlier_trip",
    "quantile",
    "weekday",
    "month",
    "year",
    "ends_trip",
    "days_since_first",
    "days_between",
    "days_since_previous",
]
"""How a field's value follows from its columns. `encoding.py` has a function for each."""

_Codes = TypeVar("_Codes", np.ndarray, Array)


@dataclasses.dataclass(frozen=True)
class Field:
    """One value per stay, and the embedding table that it indexes."""

    name: str
    """Also the name of its table among the model's params."""
    kind: FieldKind
    columns: tuple[str, ...]
    width: int | None = None
    """Of its vectors. None is the model's width."""


@dataclasses.dataclass(frozen=True)
class FeatureSet:
    """The fields of a model, and which stay it reads each from. The workdir stores it."""

    fields: tuple[Field, ...]
    """The item comes first."""
    current: tuple[str, ...]
    """The fields that are read from the current stay."""
    following: tuple[str, ...]
    """The fields of the next stay that are known before its item is."""
    region: str | None = None
    """The field that says where an item is, if one does."""
    implied: tuple[str, ...] = ()
    """The fields that follow from the item. Where a request lacks one, it is filled in."""

    @property
    def inputs(self) -> tuple[str, ...]:
        """The field of each feature, in the order in which the model concatenates them."""
        return self.current + self.following

    def index(self, name: str) -> int:
        """A field's column in the encoded stays."""
        return [field.name for field in self.fields].index(name)

    def indices(self, names: tuple[str, ...]) -> np.ndarray:
        """The `index` of each of `names`."""
        return np.array([self.index(name) for name in names], np.int32)

    def regions(self, codes: _Codes) -> _Codes:
        """The region of each encoded stay, or `UNKNOWN` throughout if the data has none."""
        if self.region is None:
            return codes[..., 0] * 0 + UNKNOWN
        return codes[..., self.index(self.region)]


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
        ITEM,
        "hotel_country",
        "booker_country",
        "affiliate",
        "device",
        "weekday",
        "month",
        "year",
        "nights",
    ),
    following=("gap", "weekday", "nights", "booker_country", "affiliate"),
    region="hotel_country",
    implied=("hotel_country",),
)


def features_for(schema: Schema, config: Config) -> FeatureSet:
    """The paper's features and any further ones for bookings, or the named columns of a log."""
    return _booking_features(config) if schema.is_bookings else _log_features(schema)


def _booking_features(config: Config) -> FeatureSet:
    of_next_stay, of_current_stay = [], []
    if config.ends_trip:
        of_next_stay.append(Field(ENDS_TRIP, "ends_trip", (), 10))
    if config.calendar:
        of_next_stay.append(Field("checkout_weekday", "weekday", ("checkout",), 10))
        of_next_stay.append(Field("trip_days", "days_since_first", ("checkin",), 10))
    if config.earlier_trips:
        when = ("user_id", "checkin", "checkout")
        of_current_stay.append(Field("earlier_city", "earlier_trip", ("city_id", *when), 25))
        of_current_stay.append(
            Field("earlier_country", "earlier_trip", ("hotel_country", *when), 10)
        )
    return dataclasses.replace(
        PAPER_FEATURES,
        fields=(*PAPER_FEATURES.fields, *of_next_stay, *of_current_stay),
        current=(*PAPER_FEATURES.current, *(field.name for field in of_current_stay)),
        following=(*PAPER_FEATURES.following, *(field.name for field in of_next_stay)),
    )


def _log_features(schema: Schema) -> FeatureSet:
    extra: list[Field] = []

    def add(kind: FieldKind, column: str, width: int) -> None:
        # Numbered, since a field's name is a key in checkpoints and a column's may be anything.
        extra.append(Field(f"{kind}_{len(extra)}", kind, (column,), width))

    for column in schema.categories:
        add("text", column, 25)
    for column in schema.numbers:
        add("quantile", column, 10)
    for column in schema.dates:
        add("weekday", column, 10)
        add("month", column, 10)
    fields = (Field(ITEM, "text", (schema.item,)), *extra)
    following = tuple(field.name for field in extra if field.columns[0] in schema.known_next)
    return FeatureSet(fields, tuple(field.name for field in fields), following)
