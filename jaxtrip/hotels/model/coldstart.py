"""Vectors for hotels without clicks: Airbnb's mean of the three nearest of the same kind.

Where there are not three, the search widens step by step.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from jaxtrip.core.numerics.sparse import count_pairs, row_blocks
from jaxtrip.data.catalog import Catalog
from jaxtrip.hotels.model.attributes import EARTH_RADIUS_MILES, unit_sphere_points
from jaxtrip.hotels.model.embedding import Embedding, Origin
from jaxtrip.hotels.model.inventory import Inventory

_NEIGHBOURS = 3
_PRICE_BUCKETS = 5
_MOST_COMPARED = 2000
"""Of a market's hotels, the most clicked among which alike ones are sought."""
_NONE = -1


class Step(NamedTuple):
    """One try at finding neighbours."""

    alike_in: str
    """"type and price", "type", "attributes" or nothing."""
    miles: int | None
    """How far away they may be. With None, anywhere in the hotel's market."""

    def __str__(self) -> str:
        kind = {"": "of any kind", "attributes": "by attributes"}.get(self.alike_in)
        where = f"within {self.miles} miles" if self.miles else "in their market"
        return f"{kind or f'of the same {self.alike_in}'} {where}"


STEPS = (
    *(Step(kind, miles) for miles in (10, 50) for kind in ("type and price", "type", "")),
    Step("attributes", None),
    Step("", 250),
)


class Neighbours(NamedTuple):
    """Of some cold hotels."""

    weights: csr_array
    """[cold hotel, hotel]: a third for each, or nothing."""
    steps: np.ndarray
    """The index in `STEPS` of the one that found them, or -1."""

    @property
    def origin(self) -> np.ndarray:
        """What a vector from them rests on."""
        of_steps = [Origin.NEIGHBOURS if step.miles else Origin.ATTRIBUTES for step in STEPS]
        return np.array([*of_steps, Origin.NONE])[self.steps]

    @property
    def are_local(self) -> np.ndarray:
        """Whether they are near enough to tell a hotel's market."""
        return (self.steps != _NONE) & (self.steps < len(STEPS) - 1)


class ColdHotels(NamedTuple):
    """All that is known of some hotels that have no learned vector, row for row."""

    catalog: Catalog
    markets: pd.Series
    neighbours: csr_array
    origin: np.ndarray
    """These two are of the `Neighbours`."""


class Imputed(NamedTuple):
    """The rows of an `Embedding` for some `ColdHotels`. Those of `Origin.NONE` are not used."""

    vectors: np.ndarray
    contexts: np.ndarray
    origin: np.ndarray


def impute_from_neighbours(embedding: Embedding, cold: ColdHotels) -> Imputed:
    """Gives each hotel the mean of its neighbours' vectors, if it has neighbours."""
    means = (cold.neighbours @ table for table in (embedding.vectors, embedding.contexts))
    return Imputed(next(means), next(means), cold.origin)


def nearest_alike(inventory: Inventory, is_learned: np.ndarray, cold: np.ndarray) -> Neighbours:
    """Three learned hotels for each cold one, by the first of the `STEPS` that finds so many."""
    facts, points = inventory.facts, unit_sphere_points(inventory.facts)
    types, _ = pd.factorize(facts["type"])
    kinds = {
        "type and price": types * (_PRICE_BUCKETS + 1) + _price_buckets(facts["price"], is_learned),
        "type": types,
        "": np.zeros(len(facts), int),
        "attributes": inventory.market_of,
    }
    likeness = inventory.likeness.vectors if inventory.likeness else np.zeros((len(facts), 0))
    found, steps = np.full((len(cold), _NEIGHBOURS), _NONE), np.full(len(cold), _NONE)
    for number, step in enumerate(STEPS):
        search: Callable[[np.ndarray, np.ndarray], np.ndarray]
        if step.miles:
            is_usable = np.isfinite(points).all(axis=1)
            search = functools.partial(_nearest, points, step.miles)
        else:
            is_usable = likeness.any(axis=1)
            search = functools.partial(_most_alike, likeness, inventory.counts)
        open_rows = np.flatnonzero((steps == _NONE) & is_usable[cold])
        if not len(open_rows):
            continue
        kind, donors = kinds[step.alike_in], np.flatnonzero(is_usable & is_learned)
        donors_of_kind = pd.Series(donors).groupby(kind[donors]).indices
        for label, rows in pd.Series(open_rows).groupby(kind[cold[open_rows]]).indices.items():
            if len(alike := donors[donors_of_kind.get(label, [])]) >= _NEIGHBOURS:
                found[open_rows[rows]] = search(cold[open_rows[rows]], alike)
        steps[(steps == _NONE) & (found != _NONE).all(axis=1)] = number
    rows, shape = np.flatnonzero(steps != _NONE), (len(cold), len(facts))
    pairs = count_pairs(rows.repeat(_NEIGHBOURS), found[rows].ravel(), shape)
    return Neighbours(pairs / _NEIGHBOURS, steps)


def _nearest(points: np.ndarray, miles: int, cold: np.ndarray, donors: np.ndarray) -> np.ndarray:
    chord = 2 * np.sin(miles / EARTH_RADIUS_MILES / 2)
    _, nearest = KDTree(points[donors]).query(points[cold], _NEIGHBOURS, distance_upper_bound=chord)
    return np.append(donors, _NONE)[nearest]  # For one out of reach, it gives the index after all.


def _most_alike(
    likeness: np.ndarray, counts: np.ndarray, cold: np.ndarray, donors: np.ndarray
) -> np.ndarray:
    donors = donors[np.argsort(-counts[donors], kind="stable")[:_MOST_COMPARED]]
    of_donors, parts = likeness[donors].T.astype(np.float32), []
    for rows in row_blocks(np.full(len(cold), len(donors))):
        products = likeness[cold[rows]].astype(np.float32) @ of_donors
        parts.append(donors[np.argpartition(-products, _NEIGHBOURS - 1)[:, :_NEIGHBOURS]])
    return np.vstack(parts)


def _price_buckets(prices: pd.Series, is_learned: np.ndarray) -> np.ndarray:
    """Quantiles, so that any currency will do. A missing price has a bucket of its own."""
    edges = prices[is_learned].quantile(np.arange(1, _PRICE_BUCKETS) / _PRICE_BUCKETS)
    return np.where(prices.isna(), _PRICE_BUCKETS, np.searchsorted(edges, prices, "right"))
