"""The one top-k: exact, over the averaged softmax of an ensemble, in bounded memory."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxtrip.core.softmax import EXCLUDED


def top_k(
    queries: Float[Array, "model query width"],
    tables: Float[Array, "model item width"],
    biases: Float[Array, "model item"],
    k: int,
) -> tuple[Float[Array, "query k"], Int[Array, "query k"]]:
    """Probabilities and items, best first. Of equals, the lower-numbered item comes first.

    It holds one model's logits at a time, so callers bound memory by the number of queries.
    An item that every model excludes comes after all others, with a probability of -1.
    """

    def add_model(total: Array, model: tuple[Array, Array, Array]) -> tuple[Array, None]:
        own_queries, table, bias = model
        logits = jnp.matmul(own_queries, table.T, precision="highest") + bias[None]
        return total + jax.nn.softmax(logits), None

    nothing = jnp.zeros((queries.shape[1], tables.shape[1]))
    total, _ = lax.scan(add_model, nothing, (queries, tables, biases))
    offered = (biases > EXCLUDED).any(axis=0)
    probabilities, items = lax.top_k(jnp.where(offered[None], total / len(tables), -1), k)
    return probabilities, items
