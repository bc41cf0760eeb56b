"""The most similar hotels of every hotel, with short lists filled from those nearby."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from jaxtrip.core.numerics.sparse import Runs
from jaxtrip.core.numerics.topk import largest_products
from jaxtrip.core.progress import Progress, report_count
from jaxtrip.core.vocabulary import UNKNOWN
from jaxtrip.data.rules.allowed import Allowed
from jaxtrip.hotels.inference.hotel_model import HotelModel
from jaxtrip.hotels.model.attributes import EARTH_RADIUS_MILES, unit_sphere_points
from jaxtrip.hotels.model.inventory import EVERYWHERE, Status

_BASES = ("similar", "nearby", "popular", "none")
_SIMILAR, _NEARBY, _POPULAR, _NONE = range(len(_BASES))
_FARTHEST_MILES, _CELLS_AT_ONCE = 250, 1 << 21


class Carousels(NamedTuple):
    """All but the first are [hotel, k]. A short list ends in `UNKNOWN`."""

    hotels: np.ndarray
    entries: np.ndarray
    scores: np.ndarray
    bases: np.ndarray

    def fill(self, rows: np.ndarray, offered: np.ndarray, basis: int) -> None:
        """Lengthens some lists with their [row, place] of `offered`, but for any repeats."""
        listed = np.c_[self.hotels[rows], self.entries[rows]]
        is_new = offered != UNKNOWN
        for column in listed.T:
            is_new &= offered != column[:, None]
        places = np.cumsum(is_new, axis=1) + (listed[:, 1:] != UNKNOWN).sum(axis=1)[:, None] - 1
        within, columns = np.nonzero(is_new & (places < self.entries.shape[1]))
        cells = rows[within], places[within, columns]
        self.entries[cells], self.bases[cells] = offered[within, columns], basis

    def short_rows(self) -> list[np.ndarray]:
        """In blocks."""
        rows = np.flatnonzero(self.entries[:, -1] == UNKNOWN)
        size = max(_CELLS_AT_ONCE // self.entries.shape[1], 1)
        return [rows[start : start + size] for start in range(0, len(rows), size)]


def similar_to_all(
    model: HotelModel, k: int, everywhere: bool, is_allowed: np.ndarray, wide: bool
) -> pd.DataFrame:
    """The result of `HotelRecommender.similar_all`."""
    is_listed = np.isin(model.inventory.statuses, (Status.OFFERED, Status.POORLY_RATED))
    hotels = np.flatnonzero(is_listed[1:]) + 1
    shape = len(hotels), k
    arrays = np.zeros(shape, np.int32), np.full(shape, np.nan, np.float32)
    found = Carousels(hotels, *arrays, np.full(shape, _NONE, np.int8))
    _find_similar(found, model, everywhere, is_allowed)
    _fill_from_nearby(found, model, is_allowed)
    _fill_from_market(found, model, is_allowed)
    counts = {
        "hotels": len(hotels),
        "filled_lists": int(np.isin(found.bases, (_NEARBY, _POPULAR)).any(axis=1).sum()),
        "short_lists": int((found.entries[:, -1] == UNKNOWN).sum()),
    }
    report_count(counts["filled_lists"], "%s lists are filled from nearby or their market")
    table = _as_table(found, model, wide)
    table.attrs.update(counts.items())
    return table


def _find_similar(
    found: Carousels, model: HotelModel, everywhere: bool, is_allowed: np.ndarray
) -> None:
    embedding, k = model.embedding, found.entries.shape[1]
    rows = np.flatnonzero(embedding.has_vector(found.hotels))
    markets = model.inventory.market_of[found.hotels[rows]] * (not everywhere)
    with Progress("finding neighbours", len(rows)) as progress:
        for market, members in pd.Series(markets).groupby(markets).indices.items():
            offered = model.market_hotels(int(market))  # type: ignore[call-overload]
            offered = offered[embedding.has_vector(offered) & is_allowed[offered]]
            at, units = rows[members], embedding.unit_vectors
            progress.advance(len(at))
            if not len(offered):
                continue
            places = pd.Index(offered).get_indexer(pd.Index(found.hotels[at]))
            itself = Runs(places, np.arange(len(at)), (places >= 0).astype(int))
            allowed = Allowed.of_all(np.ones(len(offered), bool), len(at)).without(itself)
            given = units[found.hotels[at]], units[offered], np.zeros(len(offered), np.float32)
            scores, best = largest_products(*given, k, allowed.bits_of)
            entries, is_found = offered.take(best, mode="clip"), scores > -np.inf
            found.entries[at] = entries * is_found
            found.scores[at] = np.where(is_found, scores, np.nan)
            found.bases[at] = np.where(is_found, _SIMILAR, _NONE)


def _fill_from_nearby(found: Carousels, model: HotelModel, is_allowed: np.ndarray) -> None:
    if not (blocks := found.short_rows()):
        return
    points = unit_sphere_points(model.inventory.facts)
    is_placed = np.isfinite(points).all(axis=1)
    offered = np.flatnonzero(is_placed & is_allowed)
    tree, count = KDTree(points[offered]), found.entries.shape[1] + 1
    for rows in (block[is_placed[found.hotels[block]]] for block in blocks):
        _, nearest = tree.query(
            points[found.hotels[rows]],
            count,
            distance_upper_bound=_FARTHEST_MILES / EARTH_RADIUS_MILES,
        )
        found.fill(rows, np.append(offered, UNKNOWN)[nearest], _NEARBY)


def _fill_from_market(found: Carousels, model: HotelModel, is_allowed: np.ndarray) -> None:
    if not (blocks := found.short_rows()):
        return
    inventory, count = model.inventory, found.entries.shape[1] + 1
    hotels = np.argsort(-inventory.counts[1:], kind="stable") + 1
    hotels = hotels[is_allowed[hotels]]
    markets = inventory.market_of[hotels]
    places = pd.Series(markets).groupby(markets).cumcount().to_numpy()
    popular, is_near_top = np.zeros((len(inventory.markets), count), np.int32), places < count
    popular[markets[is_near_top], places[is_near_top]] = hotels[is_near_top]
    popular[EVERYWHERE] = np.pad(hotels[:count], (0, count))[:count]
    for rows in blocks:
        found.fill(rows, popular[inventory.market_of[found.hotels[rows]]], _POPULAR)


def _as_table(found: Carousels, model: HotelModel, wide: bool) -> pd.DataFrame:
    def ids(hotels: np.ndarray) -> object:
        return model.inventory.hotels.values.array.take(hotels - 1, allow_fill=True)

    if wide:
        lists = {f"item_id_{n}": ids(column) for n, column in enumerate(found.entries.T, 1)}
        return pd.DataFrame({"hotel_id": ids(found.hotels), **lists})
    is_shown = found.entries != UNKNOWN
    is_shown[:, 0] = True  # An empty list has a row of rank 0.
    rows, places = np.nonzero(is_shown)
    entries = found.entries[is_shown]
    return pd.DataFrame(
        {
            "hotel_id": ids(found.hotels[rows]),
            "rank": (places + 1) * (entries != UNKNOWN),
            "item_id": ids(entries),
            "score": found.scores[is_shown],
            "basis": pd.Categorical.from_codes(found.bases[is_shown], pd.Index(_BASES)),
        }
    )
