"""What counting alone achieves within a market, in time that grows in step with the data."""

import functools

import numpy as np
from scipy.sparse import csr_array

from jaxtrip.core.numerics.metrics import MISS, sparse_ranks
from jaxtrip.core.numerics.sparse import (
    count_pairs,
    normalize_rows,
    product_sizes,
    pruned_product,
    row_blocks,
    top_per_row,
)
from jaxtrip.hotels.inference.hotel_model import HotelModel
from jaxtrip.hotels.model.inventory import EVERYWHERE

_WALK_STEPS = 4
_NEIGHBOURS = 128
"""The most hotels that one leads to. With all of them, each session would cost its whole market."""
_WALK_WIDTH, _WALK_COUNTED = 64, 256
"""The most hotels from which a walk takes its next step, and whose visits count in each."""


class Baselines:
    """Popularity, co-occurrence and a random walk, over a model's training sessions."""

    def __init__(self, model: HotelModel) -> None:
        self._model, self._market_of = model, model.inventory.market_of
        # A session in several markets counts as one in each, so that no path leaves its market.
        sessions, hotels = model.inventory.sessions.nonzero()
        visits = sessions.astype(np.int64) * len(model.inventory.markets) + self._market_of[hotels]
        distinct, visit_of_entry = np.unique(visits, return_inverse=True)
        self._visits = count_pairs(visit_of_entry, hotels, (len(distinct), len(model.inventory)))

    def ranks(
        self, seen: csr_array, markets: np.ndarray, answers: np.ndarray, keep_seen: bool
    ) -> dict[str, np.ndarray]:
        """By each baseline, each answer's rank in its session's market. Ties go by popularity."""
        sessions, hotels = seen.nonzero()
        is_offered = self._model.places_in(markets[sessions], hotels) >= 0
        starts = count_pairs(sessions[is_offered], hotels[is_offered], seen.shape)
        places = self._model.places_in(markets, answers)
        tie_order = self._model.places_in(np.array(EVERYWHERE), np.arange(seen.shape[1]))

        scorers = {
            "popularity": lambda starts: csr_array(starts.shape, dtype=np.float32),
            "cooccurrence": lambda starts: starts @ self._cooccurrence,
            "random_walk": self._walk,
        }
        ranks = {name: np.full(len(answers), MISS) for name in scorers}
        first_steps = product_sizes(starts, np.diff(self._steps.indptr), seen.shape[1])
        market_sizes = np.bincount(self._market_of)[np.maximum(markets, EVERYWHERE)]
        for rows in row_blocks(first_steps + np.minimum(market_sizes, _WALK_WIDTH * _NEIGHBOURS)):
            for name, score in scorers.items():
                scores = score(starts[rows])
                if not keep_seen:
                    scores = csr_array(scores - scores * starts[rows] - starts[rows])
                ranks[name][rows] = sparse_ranks(scores, answers[rows], tie_order, places[rows])
        is_ranked = places >= 0
        if not keep_seen:
            is_ranked &= starts[np.arange(len(answers)), answers] == 0
        return {name: np.where(is_ranked, found, MISS) for name, found in ranks.items()}

    def _walk(self, starts: csr_array) -> csr_array:
        """Sums the visits of walks that go from a hotel to its sessions and on to their hotels."""
        total = visits = top_per_row(starts @ self._steps, _WALK_COUNTED)
        for _ in range(_WALK_STEPS - 1):
            visits = top_per_row(top_per_row(visits, _WALK_WIDTH) @ self._steps, _WALK_COUNTED)
            total = total + visits
        return total

    @functools.cached_property
    def _cooccurrence(self) -> csr_array:
        return pruned_product(csr_array(self._visits.T), self._visits, _strongest)

    @functools.cached_property
    def _steps(self) -> csr_array:
        to_sessions = normalize_rows(csr_array(self._visits.T))
        return pruned_product(to_sessions, normalize_rows(self._visits), _strongest)


def _strongest(links: csr_array, _rows: slice) -> csr_array:
    return top_per_row(links, _NEIGHBOURS)
