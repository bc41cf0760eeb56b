"""Turns a catalogue into numbers: for Hotel2Vec's network, and to tell how alike hotels are."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxtrip.core.dtypes import TEXT
from jaxtrip.data.catalog import Catalog
from jaxtrip.hotels.model.embedding import to_unit_length

EARTH_RADIUS_MILES = 3958.8
_LIKENESS_WIDTH, _HOTELS_AT_ONCE = 48, 16_384
_MAX_AMENITIES = 256
_MAX_TYPES = 64
_MAX_DEVIATIONS = 4
_CITY_MILES = 2


class Attributes(NamedTuple):
    """What the network knows of some hotels apart from their clicks. A missing value is 0."""

    tags: np.ndarray
    """Amenities, the type and each further category, as booleans."""
    grades: np.ndarray
    """Standardised stars, rating, and logs of the price and further numbers; and a constant 1."""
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
    categories: dict[str, list[str]] = dataclasses.field(default_factory=dict)
    """The commonest values of each further column of text."""
    numbers: list[str] = dataclasses.field(default_factory=list)
    """The further columns of numbers."""

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "AttributeEncoder":
        """From its fields. Format 1 lacks the last two."""
        return cls(**{f.name: stored[f.name] for f in dataclasses.fields(cls) if f.name in stored})

    def known_values(self) -> dict[str, list[str]]:
        """The columns that it reads beyond the usual ones, each with its categories."""
        return {"amenities": self.amenities, **self.categories} | {n: [] for n in self.numbers}

    @classmethod
    def fit(cls, catalog: Catalog, markets: pd.Series) -> "AttributeEncoder":
        """Measures a catalogue. `markets` has the market of each of its rows."""
        commonest = np.argsort(-catalog.amenities.sum(axis=0), kind="stable")[:_MAX_AMENITIES]
        numbers = list(catalog.further.select_dtypes(float).columns)
        grades, texts = _grades(catalog, numbers), catalog.further.drop(columns=numbers)
        points = pd.DataFrame(unit_sphere_points(catalog.frame))
        centres = points.groupby(markets.fillna("")).median()
        return cls(
            amenities=list(catalog.amenity_names[commonest]),
            types=_commonest(catalog.frame["type"]),
            grade_means=grades.mean().to_numpy(),
            grade_spreads=grades.std().clip(lower=1e-6).to_numpy(),
            markets=list(centres.index),
            centres=centres.to_numpy(),
            categories={str(name): _commonest(column) for name, column in texts.items()},
            numbers=numbers,
        )

    def encode(self, catalog: Catalog, markets: pd.Series) -> Attributes:
        """The attributes of each row of a catalogue."""
        grades = (_grades(catalog, self.numbers).to_numpy() - self.grade_means) / self.grade_spreads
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
        texts = catalog.further.reindex(catalog.frame.index, columns=list(self.categories))
        further = (_one_hot(texts[name], values) for name, values in self.categories.items())
        return np.hstack([amenities, _one_hot(catalog.frame["type"], self.types), *further])

    def _location(self, catalog: Catalog, markets: pd.Series) -> np.ndarray:
        points = unit_sphere_points(catalog.frame)
        centres = pd.DataFrame(self.centres, self.markets).reindex(markets.fillna("")).to_numpy()
        # On the globe alone, all of a city's hotels would be in one spot.
        offsets = np.arcsinh((points - centres) * EARTH_RADIUS_MILES / _CITY_MILES)
        return np.c_[points, offsets]


@dataclasses.dataclass(frozen=True, eq=False)
class Likeness:
    """A short vector of each hotel's attributes. Their products tell how alike hotels are."""

    encoder: AttributeEncoder
    mean: np.ndarray
    vectors: np.ndarray
    """[hotel, width], of length 1, or 0 for a hotel of which nothing is known."""

    @classmethod
    def fit(cls, catalog: Catalog) -> "Likeness":
        """Takes its scales from the catalogue, and knows no hotel yet."""
        encoder = AttributeEncoder.fit(catalog, catalog.frame["market"])
        mean = _projected(encoder, catalog.of(catalog.frame.index[:_HOTELS_AT_ONCE])).mean(axis=0)
        return cls(encoder, mean, np.zeros((1, _LIKENESS_WIDTH), np.float16))

    def with_hotels(self, catalog: Catalog, rows: np.ndarray, count: int) -> "Likeness":
        """For `count` hotels, of which the catalogue's are at these `rows`."""
        vectors = np.pad(self.vectors, [(0, count - len(self.vectors)), (0, 0)])
        described = np.flatnonzero(catalog.is_described)
        for start in range(0, len(described), _HOTELS_AT_ONCE):
            part = described[start : start + _HOTELS_AT_ONCE]
            projected = _projected(self.encoder, catalog.of(catalog.frame.index[part]))
            vectors[rows[part]] = to_unit_length(projected - self.mean)
        return dataclasses.replace(self, vectors=vectors)


def unit_sphere_points(facts: pd.DataFrame) -> np.ndarray:
    """Each hotel as a point on the unit sphere, whose chords order as great-circle distances do."""
    north, east = np.radians(facts[["latitude", "longitude"]].to_numpy(float)).T
    return np.c_[np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)]


def _projected(encoder: AttributeEncoder, catalog: Catalog) -> np.ndarray:
    """A random projection keeps their distances roughly, and needs nothing stored."""
    tags, grades, _ = encoder.encode(catalog, catalog.frame["market"])
    values = np.hstack([tags, grades], dtype=np.float32)
    # This generator's numbers are the same in every version of NumPy.
    axes = np.random.RandomState(0).standard_normal((values.shape[1], _LIKENESS_WIDTH))
    return values @ axes.astype(np.float32)


def _commonest(column: pd.Series) -> list[str]:
    return list(column.value_counts().sort_index().nlargest(_MAX_TYPES).index)


def _one_hot(column: pd.Series, values: list[str]) -> np.ndarray:
    codes = pd.Index(values, dtype=TEXT).get_indexer(pd.Index(column.astype(TEXT)))
    return codes[:, None] == np.arange(len(values))[None]


def _grades(catalog: Catalog, numbers: list[str]) -> pd.DataFrame:
    usual = catalog.frame[["stars", "rating"]].assign(price=np.log1p(catalog.frame["price"]))
    further = catalog.further.reindex(catalog.frame.index, columns=numbers)
    amounts = [np.arcsinh(pd.to_numeric(further[name], errors="coerce")) for name in numbers]
    return pd.DataFrame(np.column_stack([usual, *amounts]).astype(float))
