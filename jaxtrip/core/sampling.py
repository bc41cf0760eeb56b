"""Draws a fixed number of distinct items, each with a known chance, in O(log catalogue)."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

_LINE = 1 << 31
_FLATTENING = 0.75


class Proposal(NamedTuple):
    """Items lie along a line, each as wide as its chance. A comb, shifted at random, picks them."""

    edges: Any
    """Integers, since float32 sums would lose the narrowest of millions of items."""

    @classmethod
    def of_counts(cls, counts: np.ndarray, size: int) -> "Proposal":
        """Chances follow count^0.75 up to certainty. An item never counted is never drawn."""
        weights = counts.astype(float) ** _FLATTENING
        ranked = np.sort(weights[weights > 0])[::-1]
        if len(ranked) <= size:
            chances = np.sign(weights)
        else:
            # The scale at which the items that are not certain fill the places that are left.
            scales = (size - np.arange(size)) / np.cumsum(ranked[::-1])[::-1][:size]
            chances = np.minimum(weights * scales.max(), 1)
        widths = np.where(weights > 0, np.maximum(np.floor(chances * (_LINE // size)), 1), 0)
        return cls(np.append(0, np.cumsum(widths)).astype(np.uint32))

    def draw(self, key: Array, size: int) -> tuple[Int[Array, " size"], Float[Array, " size"]]:
        """Items in ascending order, and one over each one's chance: 0 for a place left empty."""
        gap, edges = _LINE // size, jnp.asarray(self.edges)
        shift = jax.random.randint(key, (), 0, gap).astype(jnp.uint32)
        teeth = jnp.arange(size, dtype=jnp.uint32) * gap + shift
        items = jnp.minimum(jnp.searchsorted(edges, teeth, side="right"), len(edges) - 1) - 1
        return items, jnp.where(teeth < edges[-1], gap / (edges[items + 1] - edges[items]), 0)
