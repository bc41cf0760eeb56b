"""Turns a catalogue into the inputs of Hotel2Vec's network."""

import dataclasses
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxtrip.core.dtypes import TEXT
from jaxtrip.data.catalog import Catalog
from jaxtrip.hotels.model.coldstart import EARTH_RADIUS_MILES, unit_sphere_points

_MAX_AMENITIES = 256
_MAX_TYPES = 64
_MAX_DEVIATIONS = 4
_CITY_MILES = 2


class Attributes(NamedTuple):
    """What the network knows of some hotels apart from their clicks. A missing value is 0."""

    tags: np.ndarray
    """Amenities and the type, as booleans."""
    grades: np.ndarray
    """Standardised stars, rating and log price, and a constant 1."""
    location: np.ndarray
    """The point on the unit sphere, and its offset from the market's centre."""

    def select(self, rows: np.ndarray | slice) -> "Attributes":
        """The attributes of some of the hotels."""
        return Attributes(self.tags[rows], self.grades[rows], self.location[rows])


@dataclasses.dataclass(frozen=True, eq=False)
class AttributeEncoder:
    """The vocabularies and scales of the training catalogue, which later hotels get too."""

    amenities: list[str]
    types: list[str]
    grade_means: np.ndarray
    grade_spreads: np.ndarray
    markets: list[str]
    centres: np.ndarray
    """[market, 3]: the median of its hotels' points on the unit sphere."""

    @classmethod
    def fit(cls, catalog: Catalog, markets: pd.Series) -> "AttributeEncoder":
        """Measures a catalogue. `markets` has the market of each of its rows."""
        commonest = np.argsort(-catalog.amenities.sum(axis=0), kind="stable")[:_MAX_AMENITIES]
        type_counts = catalog.frame["type"].value_counts().sort_index()
        grades = _grades(catalog)
        points = pd.DataFrame(unit_sphere_points(catalog.frame))
        centres = points.groupby(markets.fillna("")).median()
        return cls(
            amenities=list(catalog.amenity_names[commonest]),
            types=list(type_counts.nlargest(_MAX_TYPES).index),
            grade_means=grades.mean().to_numpy(),
            grade_spreads=grades.std().clip(lower=1e-6).to_numpy(),
            markets=list(centres.index),
            centres=centres.to_numpy(),
        )

    def encode(self, catalog: Catalog, markets: pd.Series) -> Attributes:
        """The attributes of each row of a catalogue."""
        grades = (_grades(catalog).to_numpy() - self.grade_means) / self.grade_spreads
        grades = np.c_[grades.clip(-_MAX_DEVIATIONS, _MAX_DEVIATIONS), np.ones(len(grades))]
        return Attributes(
            tags=self._tags(catalog),
            grades=np.nan_to_num(grades).astype(np.float32),
            location=np.nan_to_num(self._location(catalog, markets)).astype(np.float32),
        )

    def _tags(self, catalog: Catalog) -> np.ndarray:
        columns = catalog.amenity_names.get_indexer(pd.Index(self.amenities, dtype=TEXT))
        is_listed = columns >= 0
        amenities = np.zeros((len(catalog.frame), len(columns)), bool)
        amenities[:, is_listed] = catalog.amenities[:, columns[is_listed]].astype(bool).toarray()
        type_codes = pd.Index(self.types, dtype=TEXT).get_indexer(pd.Index(catalog.frame["type"]))
        return np.hstack([amenities, type_codes[:, None] == np.arange(len(self.types))[None]])

    def _location(self, catalog: Catalog, markets: pd.Series) -> np.ndarray:
        points = unit_sphere_points(catalog.frame)
        centres = pd.DataFrame(self.centres, self.markets).reindex(markets.fillna("")).to_numpy()
        # On the globe alone, all of a city's hotels would be in one spot.
        offsets = np.arcsinh((points - centres) * EARTH_RADIUS_MILES / _CITY_MILES)
        return np.c_[points, offsets]


def _grades(catalog: Catalog) -> pd.DataFrame:
    return catalog.frame[["stars", "rating"]].assign(price=np.log1p(catalog.frame["price"]))
