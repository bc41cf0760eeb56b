"""The one top-k: exact, over the averaged softmax of an ensemble, in bounded memory."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int


def queries_at_once(items: int) -> int:
    """Few enough that the logits stay in cache, or for a large catalogue within 256 MB."""
    return max(min(max((4 << 20) // items, 32), 256, (64 << 20) // items), 1)


def top_k(
    queries: Sequence[Float[Array, "query width"]],
    tables: Sequence[Float[Array, "item width"]],
    offered: Sequence[Bool[Array, " item"]],
    k: int,
) -> tuple[Float[Array, "query k"], Int[Array, "query k"]]:
    """Probabilities and items, best first. Of equals, the lower-numbered item comes first.

    Each sequence has an entry per model. An item that none offers comes last, at -1.
    """
    total = jnp.where(jnp.any(jnp.stack(offered), axis=0), 0.0, -len(tables))[None]
    for own_queries, table, own_items in zip(queries, tables, offered, strict=True):
        # One model after another, so that only one's logits are in memory.
        total, own_queries = lax.optimization_barrier((total, own_queries))
        logits = jnp.einsum("qw,iw->qi", own_queries, table, precision="highest")
        total = total + jax.nn.softmax(jnp.where(own_items[None], logits, -jnp.inf))
    sums, items = lax.top_k(total, k)
    return sums / len(tables), items
