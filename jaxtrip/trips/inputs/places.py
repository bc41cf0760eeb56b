"""The places as arrays by item code, and which are near or like each other."""

import dataclasses
import functools

import numpy as np
from scipy.spatial import KDTree

from jaxtrip.core.vocabulary import UNKNOWN
from jaxtrip.data.places import LATITUDE, LONGITUDE, Places
from jaxtrip.trips.inputs.encoding import Vocabularies
from jaxtrip.trips.inputs.features import ITEM, FeatureSet

_EARTH_KILOMETRES = 6371
_ALIKE, _NEIGHBOURHOOD, _CATEGORY_AXES = 3, 16, 6


@dataclasses.dataclass(frozen=True, eq=False)
class PlaceTable:
    """A row for each item code. What is not known is NaN or `UNKNOWN`."""

    is_listed: np.ndarray
    points: np.ndarray | None
    """[item, 3], in kilometres from the Earth's centre, so that no date line cuts distances."""
    categories: dict[str, np.ndarray]
    """By the name of their field."""
    numbers: np.ndarray
    """[item, number], as quantiles from 0 to 1."""

    @classmethod
    def of(cls, places: Places, features: FeatureSet, vocabularies: Vocabularies) -> "PlaceTable":
        """Encodes them as a run does."""
        ids = vocabularies[ITEM].values.insert(UNKNOWN, "")
        frame, points = places.frame.reindex(ids), None
        if LATITUDE in frame:
            north, east = np.radians(frame[[LATITUDE, LONGITUDE]].to_numpy().T)
            axes = (
                np.cos(north) * np.cos(east),
                np.cos(north) * np.sin(east),
                np.sin(north) + 0 * east,
            )
            points = _EARTH_KILOMETRES * np.stack(axes, axis=1)
        categories = {
            field.name: vocabularies[field.name].encode(frame[field.columns[0]])
            for field in features.fields
            if field.kind == "place"
        }
        numbers = frame[places.numbers].rank(pct=True).to_numpy(np.float32)
        return cls(ids.isin(places.frame.index), points, categories, numbers)

    def nearest(self, items: np.ndarray, count: int) -> np.ndarray:
        """[item, count]: the places nearest to each, itself first, padded with `UNKNOWN`."""
        found = np.full((len(items), count), UNKNOWN, np.int32)
        if self.points is not None:
            located, tree = self._located
            rows = np.flatnonzero(~np.isnan(self.points[items, 0]))
            indices = tree.query(self.points[items[rows]], range(1, count + 1))[1]
            found[rows] = np.append(located, UNKNOWN)[indices]
        return found

    def alike(self, is_trained: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The places that were not trained on, and for each the most alike that were."""
        vectors = self._likeness_vectors()
        is_described = vectors.any(axis=1)
        new, trained = (np.flatnonzero(is_described & marks) for marks in (~is_trained, is_trained))
        indices = KDTree(vectors[trained]).query(vectors[new], range(1, _ALIKE + 1), eps=0.2)[1]
        return new, np.append(trained, UNKNOWN)[indices]

    @functools.cached_property
    def _located(self) -> tuple[np.ndarray, KDTree]:
        points = np.zeros((0, 3)) if self.points is None else self.points
        located = np.flatnonzero(~np.isnan(points[:, 0]))
        return located, KDTree(points[located])

    def _likeness_vectors(self) -> np.ndarray:
        """Another category counts about as much as being beyond the usual neighbourhood."""
        rng, of_categories = np.random.default_rng(0), np.zeros((len(self.numbers), _CATEGORY_AXES))
        for codes in self.categories.values():
            directions = rng.normal(0, 0.6, (codes.max() + 1, _CATEGORY_AXES))
            of_categories += directions[codes] * (codes != UNKNOWN)[:, None]
        parts = [of_categories, np.nan_to_num(2 * self.numbers - 1)]
        located, tree = self._located
        if self.points is not None and len(located):
            some = tree.data[:: len(located) // 1000 + 1]
            radius = np.median(tree.query(some, [min(_NEIGHBOURHOOD, len(located))])[0])
            parts.append(np.nan_to_num(self.points) / max(radius, 0.01))
        return np.hstack(parts)
