"""What counting alone achieves within a market."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array

from jaxtrip.hotels.inventory import Inventory
from jaxtrip.hotels.model import Scorer

_STEPS = 4


def baselines(inventory: Inventory, seen: csr_array) -> dict[str, Scorer]:
    """For sessions that have `seen` some hotels. Ties go by popularity, which so needs no score."""
    sessions_of = csr_array(inventory.sessions.T)

    def walker(steps: int, by_shares: bool) -> Scorer:
        def among(hotels: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
            own, given = sessions_of[hotels], seen[:, hotels]
            own = own[:, np.unique(own.indices)]
            visits, lengths = (np.maximum(own.sum(axis=n), 1)[:, None] ** by_shares for n in (1, 0))

            def score(sessions: np.ndarray) -> np.ndarray:
                mass, total = given[sessions].toarray().T, np.zeros((len(hotels), len(sessions)))
                for _ in range(steps):
                    # From a hotel to its sessions and on to theirs, without making all the pairs.
                    mass = own @ (own.T @ (mass / visits) / lengths)
                    total += mass
                return total.T

            return score

        return among

    return {
        "popularity": lambda hotels: lambda sessions: np.zeros((len(sessions), len(hotels))),
        "cooccurrence": walker(1, by_shares=False),
        "random_walk": walker(_STEPS, by_shares=True),
    }
