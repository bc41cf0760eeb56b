"""The graph of hotels that share sessions, and walks on it."""

import functools

import numpy as np
from scipy.sparse import csr_array, diags_array

from jaxtrip.core.numerics.sparse import (
    normalize_rows,
    pruned_product,
    top_per_row,
    without_diagonal,
)

_LINKS, _WALKED_LINKS, _WALK_WIDTH = 128, 32, 32
"""The strongest links that a hotel keeps; those that a walk's later steps take, and from how
many hotels. So a session's cost does not grow with its market."""


class Graph:
    """Of [session, hotel] interests. Each table is [hotel, hotel], and is made on first use."""

    def __init__(self, sessions: csr_array) -> None:
        self._sessions = sessions

    @functools.cached_property
    def shared(self) -> csr_array:
        """How many sessions have both."""
        return self._links(self._sessions)

    @functools.cached_property
    def links(self) -> csr_array:
        """Like `shared`, but a session's links from one hotel sum to 1."""
        others = np.maximum(np.diff(self._sessions.indptr) - 1, 1).astype(np.float32)
        return self._links(csr_array(diags_array(1 / others) @ self._sessions))

    @functools.cached_property
    def steps(self) -> csr_array:
        """The chance that a walk goes from one to the other."""
        return normalize_rows(self.links)

    def walk(self, starts: csr_array, length: int) -> list[csr_array]:
        """[session, hotel]: where a walk from each session's hotels is, after each step."""
        visits = [normalize_rows(starts) @ self.steps]
        while len(visits) < length:
            visits.append(top_per_row(visits[-1], _WALK_WIDTH) @ self._main_steps)
        return visits

    @functools.cached_property
    def _main_steps(self) -> csr_array:
        return top_per_row(self.steps, _WALKED_LINKS)

    def _links(self, weighted: csr_array) -> csr_array:
        def strongest(block: csr_array, rows: slice) -> csr_array:
            return top_per_row(without_diagonal(block, rows), _LINKS)

        return pruned_product(csr_array(self._sessions.T), weighted, strongest)
