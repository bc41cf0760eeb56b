"""Vectors for hotels without clicks: Airbnb's mean of the three nearest of the same kind."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from jaxtrip.core.sparse import count_pairs
from jaxtrip.data.catalog import Catalog
from jaxtrip.hotels.embedding import NEIGHBOURS, NONE, Embedding

EARTH_MILES = 3958.8
_COUNT, _MILES, _PRICE_BUCKETS = 3, 10, 5


class Imputed(NamedTuple):
    vectors: np.ndarray
    contexts: np.ndarray
    origin: np.ndarray


def on_the_globe(facts: pd.DataFrame) -> np.ndarray:
    """Points of the unit sphere, whose chords order as great-circle distances do."""
    north, east = np.radians(facts[["latitude", "longitude"]].to_numpy(float)).T
    return np.c_[np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)]


def nearest_alike(facts: pd.DataFrame, learned: np.ndarray, cold: np.ndarray) -> csr_array:
    """[cold hotel, hotel]: a third for each neighbour, or nothing unless there are three in reach.

    Price buckets are fifths of the learned hotels, so that any currency will do. A missing type
    or price is a kind of its own.
    """
    spots, prices = on_the_globe(facts), facts["price"].to_numpy()
    edges = facts["price"][learned].quantile(np.arange(1, _PRICE_BUCKETS) / _PRICE_BUCKETS)
    buckets = np.where(np.isnan(prices), _PRICE_BUCKETS, np.searchsorted(edges, prices, "right"))
    kinds = pd.factorize(facts["type"])[0] * (_PRICE_BUCKETS + 1) + buckets
    located, reach = np.isfinite(spots).all(axis=1), 2 * np.sin(_MILES / EARTH_MILES / 2)
    found = np.full((len(cold), _COUNT), -1)
    for kind in np.unique(kinds[cold]):
        asking = np.flatnonzero(located[cold] & (kinds[cold] == kind))
        donors = np.flatnonzero(located & learned & (kinds == kind))
        if len(donors) >= _COUNT:
            _, places = KDTree(spots[donors]).query(spots[cold[asking]], _COUNT, 0, 2, reach)
            found[asking] = np.append(donors, -1)[places]
    rows = np.flatnonzero((found >= 0).all(axis=1))
    return count_pairs(rows.repeat(_COUNT), found[rows].ravel(), (len(cold), len(facts))) / _COUNT


def impute(
    embedding: Embedding, neighbours: csr_array, catalog: Catalog, markets: pd.Series
) -> Imputed:
    origin = np.where(np.diff(neighbours.indptr) > 0, NEIGHBOURS, NONE)
    return Imputed(neighbours @ embedding.vectors, neighbours @ embedding.contexts, origin)
