"""What counting alone achieves within a market."""

import functools

import numpy as np
from scipy.sparse import csr_array

from jaxtrip.hotels.inference.hotel_model import MarketScorer, SessionScorer
from jaxtrip.hotels.model.inventory import Inventory

_WALK_STEPS = 4


def baselines(inventory: Inventory, seen: csr_array) -> dict[str, MarketScorer]:
    """Each baseline by name, for sessions that have `seen` some hotels."""
    walk = functools.partial(_walk, csr_array(inventory.sessions.T), seen)
    return {
        "popularity": _popularity,
        "cooccurrence": functools.partial(walk, steps=1, normalised=False),
        "random_walk": functools.partial(walk, steps=_WALK_STEPS, normalised=True),
    }


def _popularity(hotels: np.ndarray) -> SessionScorer:
    """All scores are 0, since ties go by popularity."""
    return lambda sessions: np.zeros((len(sessions), len(hotels)))


def _walk(
    hotel_sessions: csr_array, seen: csr_array, hotels: np.ndarray, *, steps: int, normalised: bool
) -> SessionScorer:
    """Sums the visits of walks that start at the hotels seen, and go through training sessions.

    If `normalised`, each step divides its weight among the paths. Otherwise it counts the paths.
    """
    graph, starts = hotel_sessions[hotels], seen[:, hotels]
    graph = graph[:, np.unique(graph.indices)]
    hotel_degrees = np.maximum(graph.sum(axis=1), 1)[:, None] if normalised else 1
    session_degrees = np.maximum(graph.sum(axis=0), 1)[:, None] if normalised else 1

    def score(sessions: np.ndarray) -> np.ndarray:
        visits, total = starts[sessions].toarray().T, np.zeros((len(hotels), len(sessions)))
        for _ in range(steps):
            # From a hotel to its sessions and on to their hotels, without making all the pairs.
            visits = graph @ (graph.T @ (visits / hotel_degrees) / session_degrees)
            total += visits
        return total.T

    return score
