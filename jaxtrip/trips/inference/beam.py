"""Beam search: the likeliest paths of some steps, for many trips at once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxtrip.core.numerics.sparse import ragged_indices
from jaxtrip.core.vocabulary import UNKNOWN


class Paths(NamedTuple):
    """Continuations of some trips: sorted by trip, and each trip's likeliest first."""

    trips: np.ndarray
    items: np.ndarray
    """[path, step]"""
    probabilities: np.ndarray

    @property
    def ranks(self) -> np.ndarray:
        """Each one's place among those of its trip, from 0."""
        return ragged_indices(np.bincount(self.trips))[1]

    def select(self, rows: np.ndarray) -> "Paths":
        """Only some of them."""
        return Paths(*(column[rows] for column in self))

    def best(self, count: int) -> "Paths":
        """Sorted, and with at most `count` for each trip."""
        ordered = self.select(np.lexsort([-self.probabilities, self.trips]))
        return ordered.select(ordered.ranks < count)


Expand = Callable[[Paths, int], tuple[np.ndarray, np.ndarray]]
"""At least so many of each path's likeliest next items, and their probabilities: [path, item].
Where there are fewer, the rest are `UNKNOWN`."""


def beam_search(expand: Expand, trips: int, steps: int, k: int, width: int) -> Paths:
    """The k likeliest paths of each trip, among those that begin within a beam of this `width`."""
    beam = Paths(np.arange(trips), np.zeros((trips, 0), np.int32), np.ones(trips))
    for _ in range(steps - 1):
        beam = _extended(expand, beam, width)
    # A step can only lower a probability. So once k paths are whole, most of the beam is hopeless.
    is_leading = beam.ranks < k
    found, floor = _extended(expand, beam.select(is_leading), k), np.zeros(trips)
    kth = found.select(found.ranks == k - 1)
    floor[kth.trips] = kth.probabilities
    hopeful = beam.select(~is_leading & (beam.probabilities > floor[beam.trips]))
    both = zip(found, _extended(expand, hopeful, k), strict=True)
    return Paths(*map(np.concatenate, both)).best(k)


def _extended(expand: Expand, paths: Paths, count: int) -> Paths:
    items, probabilities = (array[:, :count] for array in expand(paths, count))
    parents, places = np.nonzero(items != UNKNOWN)
    products = paths.probabilities[parents] * probabilities[parents, places]
    # The paths are put together only once the best are known.
    steps = np.stack([parents, items[parents, places]], axis=1)
    trips, steps, products = Paths(paths.trips[parents], steps, products).best(count)
    return Paths(trips, np.hstack([paths.items[steps[:, 0]], steps[:, 1:]]), products)
