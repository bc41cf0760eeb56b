"""The one top-k: exact, over the averaged probabilities of an ensemble, in bounded memory."""

from collections.abc import Callable, Sequence

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PyTree


def queries_at_once(items: int) -> int:
    """Few enough that the logits stay in cache, or for a large catalogue within 256 MB."""
    return max(min(max((4 << 20) // items, 32), 256, (64 << 20) // items), 1)


def top_k(
    probabilities_of: Callable[[PyTree], Array],
    members: Sequence[PyTree],
    offered: Bool[Array, " item"],
    k: int,
) -> tuple[Float[Array, "query k"], Int[Array, "query k"]]:
    """Mean probabilities and items, best first. Of equals, the lower-numbered item comes first.

    An item that is not `offered` comes after one whose probability has underflowed.
    """
    total = jnp.where(offered, 0.0, -len(members))[None]
    for member in members:
        # One after another, so that only one member's logits are in memory.
        total, member = lax.optimization_barrier((total, member))
        total = total + probabilities_of(member)
    sums, items = lax.top_k(total, k)
    return sums / len(members), items
