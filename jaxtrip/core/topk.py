"""The one top-k: exact, over the averaged scores of an ensemble, in bounded memory."""

import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PyTree


def queries_at_once(items: int) -> int:
    """Few enough that the logits stay in cache, or for a large catalogue within 256 MB."""
    return max(min(max((4 << 20) // items, 32), 256, (64 << 20) // items), 1)


def top_k(
    scores_of: Callable[[PyTree], Array],
    members: Sequence[PyTree],
    offered: Bool[Array, " item"],
    k: int,
) -> tuple[Float[Array, "query k"], Int[Array, "query k"]]:
    """Mean scores and items, best first. Of equals, the lower-numbered item comes first.

    An item that is not `offered` scores minus infinity.
    """
    total = jnp.where(offered, 0.0, -jnp.inf)[None]
    for member in members:
        # One after another, so that only one member's logits are in memory.
        total, member = lax.optimization_barrier((total, member))
        total = total + scores_of(member)
    sums, items = lax.top_k(total, k)
    return sums / len(members), items


def best_of(scores: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """`top_k` of finite scores at hand, in few shapes. Short lists end in minus infinity."""
    count, items = scores.shape
    shape = padded_sizes(count, 1)[-1], padded_sizes(max(items, k), 256)[-1]
    padded = np.full(shape, -np.inf, np.float32)
    padded[:count, :items] = scores
    values, places = _best_of(padded, padded_sizes(k, 16)[-1])
    return np.asarray(values)[:count, :k], np.asarray(places)[:count, :k]


def padded_sizes(size: int, least: int) -> list[int]:
    """The sizes that `best_of` compiles for, up to the first that holds `size`."""
    return [least] if size <= least else [least, *padded_sizes(size, 4 * least)]


@functools.partial(jax.jit, static_argnums=1)
def _best_of(scores: Array, k: int) -> tuple[Array, Array]:
    return top_k(lambda own: own, [scores], jnp.ones(scores.shape[1], bool), k)
