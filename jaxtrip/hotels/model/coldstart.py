"""Vectors for hotels without clicks: Airbnb's mean of the three nearest of the same kind."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from jaxtrip.core.numerics.sparse import count_pairs
from jaxtrip.data.catalog import Catalog
from jaxtrip.hotels.model.embedding import Embedding, Origin

EARTH_RADIUS_MILES = 3958.8
_NEIGHBOURS = 3
_REACH_MILES = 10
_PRICE_BUCKETS = 5


class ColdHotels(NamedTuple):
    """All that is known of some hotels that have no learned vector, row for row."""

    catalog: Catalog
    markets: pd.Series
    neighbours: csr_array
    """[cold hotel, hotel], as `nearest_alike` gives it."""

    @property
    def has_neighbours(self) -> np.ndarray:
        """Whether each has enough neighbours to take their mean."""
        return np.diff(self.neighbours.indptr) > 0


class Imputed(NamedTuple):
    """The rows of an `Embedding` for some `ColdHotels`. Those of `Origin.NONE` are not used."""

    vectors: np.ndarray
    contexts: np.ndarray
    origin: np.ndarray


def impute_from_neighbours(embedding: Embedding, cold: ColdHotels) -> Imputed:
    """Gives each hotel the mean of its neighbours' vectors, if it has neighbours."""
    return Imputed(
        vectors=cold.neighbours @ embedding.vectors,
        contexts=cold.neighbours @ embedding.contexts,
        origin=np.where(cold.has_neighbours, Origin.NEIGHBOURS, Origin.NONE),
    )


def nearest_alike(facts: pd.DataFrame, is_learned: np.ndarray, cold: np.ndarray) -> csr_array:
    """[cold hotel, hotel]: a third for each neighbour, or nothing unless three are in reach.

    Neighbours are learned hotels of the same type and price bucket.
    """
    points, kinds = unit_sphere_points(facts), _kinds(facts, is_learned)
    is_located = np.isfinite(points).all(axis=1)
    longest_chord = 2 * np.sin(_REACH_MILES / EARTH_RADIUS_MILES / 2)
    neighbours = np.full((len(cold), _NEIGHBOURS), -1)
    for kind in np.unique(kinds[cold]):
        rows = np.flatnonzero(is_located[cold] & (kinds[cold] == kind))
        donors = np.flatnonzero(is_located & is_learned & (kinds == kind))
        if len(donors) >= _NEIGHBOURS:
            _, nearest = KDTree(points[donors]).query(
                points[cold[rows]], _NEIGHBOURS, distance_upper_bound=longest_chord
            )
            # For a neighbour out of reach, the tree gives the index after the last.
            neighbours[rows] = np.append(donors, -1)[nearest]
    complete = np.flatnonzero((neighbours >= 0).all(axis=1))
    shape = len(cold), len(facts)
    pairs = count_pairs(complete.repeat(_NEIGHBOURS), neighbours[complete].ravel(), shape)
    return pairs / _NEIGHBOURS


def unit_sphere_points(facts: pd.DataFrame) -> np.ndarray:
    """Each hotel as a point on the unit sphere, whose chords order as great-circle distances do."""
    north, east = np.radians(facts[["latitude", "longitude"]].to_numpy(float)).T
    return np.c_[np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)]


def _kinds(facts: pd.DataFrame, is_learned: np.ndarray) -> np.ndarray:
    """A number for each pair of type and price bucket. A missing value counts as one more value."""
    prices = facts["price"].to_numpy()
    # The buckets are quantiles, so that any currency will do.
    edges = facts["price"][is_learned].quantile(np.arange(1, _PRICE_BUCKETS) / _PRICE_BUCKETS)
    buckets = np.where(np.isnan(prices), _PRICE_BUCKETS, np.searchsorted(edges, prices, "right"))
    type_codes, _ = pd.factorize(facts["type"])
    return type_codes * (_PRICE_BUCKETS + 1) + buckets
