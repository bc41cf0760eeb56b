"""What is known of hotels apart from events. Every column but the id may be missing."""

import dataclasses

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.progress import note
from jaxtrip.core.sparse import count_pairs, spread
from jaxtrip.data.columns import list_column, number_column, text_column
from jaxtrip.data.tables import Source, Table, read_table

_ID = ("item_id", "hotel_id", "listing_id", "id_listing", "hotel", "id")
_AMENITIES = ("amenities", "properties")
_TEXT = {
    "market": ("market", "city", "destination", "neighbourhood_cleansed"),
    "type": ("type", "room_type", "property_type"),
}
_NUMBERS = {
    "latitude": ("latitude", "lat"),
    "longitude": ("longitude", "lon", "lng"),
    "price": ("price",),
    "stars": ("stars", "star_rating"),
    "rating": ("rating", "review_scores_rating"),
}
_RANGES = {"latitude": (-90, 90), "longitude": (-180, 180), "price": (0, np.inf)}


@dataclasses.dataclass(frozen=True, eq=False)
class Catalog:
    frame: pd.DataFrame
    """Market, type, latitude, longitude, price, stars and rating, by hotel id."""
    amenities: csr_array
    """[hotel, amenity], 1 or 0."""
    amenity_names: pd.Index
    cells: Table | None
    """The whole table, row for row, for rules that name other columns."""

    @classmethod
    def empty(cls) -> "Catalog":
        nothing = pd.Index([], dtype="str")
        kinds = dict.fromkeys(_TEXT, "str") | dict.fromkeys(_NUMBERS, "float")
        frame = pd.DataFrame(index=nothing, columns=list(kinds)).astype(kinds)
        return cls(frame, csr_array((0, 0), dtype=np.float32), nothing, None)

    def of(self, hotels: pd.Index) -> "Catalog":
        """One row for each of `hotels`, blank if it is not listed."""
        places = self.frame.index.get_indexer(hotels)
        listed = np.flatnonzero(places >= 0)
        choice = count_pairs(listed, places[listed], (len(hotels), len(self.frame)))
        cells = self.cells.select(places) if self.cells and len(listed) == len(hotels) else None
        return Catalog(
            self.frame.reindex(hotels), choice @ self.amenities, self.amenity_names, cells
        )

    @property
    def is_described(self) -> np.ndarray:
        """Whether anything is known of each hotel but its market."""
        facts = self.frame.drop(columns="market").notna().any(axis=1).to_numpy()
        return facts | (self.amenities.sum(axis=1) > 0)


def read_catalog(source: Source) -> Catalog:
    table = read_table(source, sum([*_TEXT.values(), *_NUMBERS.values()], _ID + _AMENITIES))
    if not (id_column := table.find(_ID)):
        raise JaxtripError(f"{table.name} has no column for the hotel: one of {', '.join(_ID)}")
    ids = text_column(table, id_column, required=True)
    frame = Catalog.empty().frame.reindex(pd.RangeIndex(len(ids)))
    for name, spellings in (_TEXT | _NUMBERS).items():
        if not (column := table.find(spellings)):
            continue
        if name in _TEXT:
            frame[name] = text_column(table, column).astype("str")
            continue
        frame[name], (least, most) = number_column(table, column), _RANGES.get(name, (None, None))
        if least is not None:
            outside = (frame[name] < least) | (frame[name] > most)
            table.refuse(outside, column, f"is outside {least} to {most}")
    amenities, names = csr_array((len(ids), 0), dtype=np.float32), Catalog.empty().amenity_names
    if column := table.find(_AMENITIES):
        lengths, entries = list_column(table, column)
        names = entries.cat.categories
        shape = len(ids), len(names)
        amenities = count_pairs(spread(lengths)[0], entries.cat.codes.to_numpy(), shape).sign()
    signature = amenities @ np.random.default_rng(0).random(len(names))
    repeats = frame.assign(id=ids, amenities=signature).duplicated()
    table.refuse(ids.duplicated() & ~repeats, id_column, "is listed twice, with different facts")
    note(repeats.sum(), "set aside %s rows that repeat another")
    rows = ids[~repeats].sort_values().index.to_numpy()
    return Catalog(
        frame.set_axis(pd.Index(ids, dtype="str")).iloc[rows],
        amenities[rows],
        names,
        table.select(rows),
    )
