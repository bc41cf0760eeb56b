"""Which features the model reads. `encoding.py` computes them.

A field is one value per stay, with one vocabulary and one embedding table. A feature reads a
field of the current stay or of the next one, so the two share that table.
"""

import dataclasses
from typing import Literal, TypeVar

import numpy as np
from jaxtyping import Array

from jaxtrip.core.vocabulary import UNKNOWN
from jaxtrip.data.places import REGION, Places
from jaxtrip.data.schema import BOOKINGS, Schema
from jaxtrip.trips.config import Config

ITEM, ENDS_TRIP = "item", "ends_trip"
INSTANT = "(instant)"
"""As a field's column, the time by which a log is ordered."""
_PAPER_TEXTS = {
    "hotel_country": ("hotel_country", 25),
    "booker_country": ("booker_country", 25),
    "affiliate_id": ("affiliate", 25),
    "device_class": ("device", 5),
}
"""The name and width of the field of each of the challenge's categories."""

FieldKind = Literal[
    "text",
    "earlier_trip",
    "place",
    "quantile",
    "hour",
    "pause",
    "weekday",
    "month",
    "year",
    "ends_trip",
    "days_since_first",
    "days_between",
    "days_since_previous",
]
"""How a field's value follows from its columns. `encoding.py` has a function for each.

A "place" is a column of the places, and only runs of format 1 have an "earlier_trip".
"""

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
    knows_traveller: bool = False
    """Whether the reranker reads users' histories or the places."""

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


def features_for(
    schema: Schema, config: Config, has_instants: bool = False, places: Places | None = None
) -> FeatureSet:
    """The item, each further column, and what follows from the dates, times and places."""
    item, named = Field(ITEM, "text", (schema.item,)), _named_fields(schema)
    known = [field for field in named if field.columns[0] in schema.known_next]
    if schema.is_bookings:
        of_dates, current, following = _booking_fields(schema)
        following += [*known, *(further := _further_booking_fields(schema, config))]
        fields = [item, *named, *of_dates, *further]
    else:
        current = _time_fields() if has_instants else []
        following = [*known, *(current if schema.order in schema.known_next else [])]
        fields = [item, *named, *current]
    categories = places.categories if places else []
    of_places = [Field(f"place_{n}", "place", (name,), 16) for n, name in enumerate(categories)]
    region = named[0].name if schema.region else None
    return FeatureSet(
        fields=(*fields, *of_places),
        current=tuple(field.name for field in (item, *named, *current, *of_places)),
        following=tuple(field.name for field in following),
        region=region or next((f.name for f in of_places if f.columns == (REGION,)), None),
        implied=(region,) if region else (),
        knows_traveller=config.count_prior and bool(schema.user or places),
    )


def _named_fields(schema: Schema) -> list[Field]:
    fields: list[Field] = []

    def add(kind: FieldKind, column: str, width: int) -> None:
        # Numbered, since a field's name is a key in checkpoints and a column's may be anything.
        name = f"{kind}_{len(fields)}"
        if kind == "text" and schema.is_bookings:
            name, width = _PAPER_TEXTS.get(column, (name, width))
        fields.append(Field(name, kind, (column,), width))

    for column in schema.texts:
        add("text", column, 25)
    for column in schema.numbers:
        add("quantile", column, 10)
    for column in schema.dates:
        add("weekday", column, 10)
        add("month", column, 10)
    return fields


def _booking_fields(schema: Schema) -> tuple[list[Field], list[Field], list[Field]]:
    """The paper's fields of the dates: all, those of the current stay, and those of the next."""
    start, end = schema.stay_dates[0], schema.stay_dates[-1]
    kinds: tuple[FieldKind, ...] = "weekday", "month", "year"
    weekday, *calendar = (Field(kind, kind, (start,), 10) for kind in kinds)
    nights = [Field("nights", "days_between", (start, end), 10)] if schema.checkout else []
    gap = Field("gap", "days_since_previous", (end, start), 10)
    current = [weekday, *calendar, *nights]
    return [*current, gap], current, [gap, weekday, *nights]


def _further_booking_fields(schema: Schema, config: Config) -> list[Field]:
    fields = []
    if config.ends_trip:
        fields.append(Field(ENDS_TRIP, "ends_trip", (), 10))
    if config.calendar:
        fields.append(Field("checkout_weekday", "weekday", schema.stay_dates[-1:], 10))
        fields.append(Field("trip_days", "days_since_first", schema.stay_dates[:1], 10))
    return fields


def _time_fields() -> list[Field]:
    kinds: tuple[FieldKind, ...] = "hour", "weekday", "pause"
    return [Field(kind, kind, (INSTANT,), 10) for kind in kinds]


PAPER_FEATURES = features_for(BOOKINGS, Config())
"""The paper's 14: the challenge's columns in those roles."""
