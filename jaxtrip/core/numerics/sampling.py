"""Systematic sampling: a fixed number of distinct items, each with a known probability."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

_LINE_LENGTH = 1 << 31
_COUNT_POWER = 0.75


class Proposal(NamedTuple):
    """Items lie along a line, each as wide as its probability of being drawn.

    A draw takes evenly spaced points from a random offset, in O(log catalogue) each.
    """

    edges: np.ndarray | Array
    """Integers, since float32 sums would lose the narrowest of millions of items."""

    @classmethod
    def of_counts(cls, counts: np.ndarray, size: int) -> "Proposal":
        """Probabilities follow count^0.75, capped at 1. An item never counted is never drawn."""
        weights = counts.astype(float) ** _COUNT_POWER
        ranked = np.sort(weights[weights > 0])[::-1]
        if len(ranked) <= size:
            probabilities = np.sign(weights)
        else:
            # The scale at which the uncapped items fill the places that the capped ones leave.
            scales = (size - np.arange(size)) / np.cumsum(ranked[::-1])[::-1][:size]
            probabilities = np.minimum(weights * scales.max(), 1)
        widths = np.maximum(np.floor(probabilities * (_LINE_LENGTH // size)), 1)
        return cls(np.append(0, np.cumsum(np.where(weights > 0, widths, 0))).astype(np.uint32))

    def draw(self, key: Array, size: int) -> tuple[Int[Array, " size"], Float[Array, " size"]]:
        """Items in ascending order, and their importance weights: 0 for a place left empty."""
        spacing, edges = _LINE_LENGTH // size, jnp.asarray(self.edges)
        offset = jax.random.randint(key, (), 0, spacing).astype(jnp.uint32)
        points = jnp.arange(size, dtype=jnp.uint32) * spacing + offset
        after = jnp.searchsorted(edges, points, side="right", method="scan_unrolled")
        items = jnp.minimum(after, len(edges) - 1) - 1
        return items, jnp.where(points < edges[-1], spacing / (edges[items + 1] - edges[items]), 0)
