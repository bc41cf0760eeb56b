"""Exact top-k over the mean scores of an ensemble, in bounded memory."""

import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PyTree, UInt32

from jaxtrip.core.threads import in_threads

GROUP = 32
"""Rows of scores whose length is a multiple of this need no copy to be cut into groups."""
_CACHED_SCORES, _MAX_SCORES = 5 << 20, 32 << 20
_MIN_EFFICIENT_CHUNK, _MAX_CHUNK = 32, 256
_MAX_ACCELERATOR_CHUNK, _MAX_ACCELERATOR_SCORES = 2048, 128 << 20


def query_chunk_size(items: int, for_accelerator: bool = False) -> int:
    """How many queries to score at once against a catalogue of `items`.

    Their scores stay in a CPU's cache if the catalogue allows, and otherwise within 128 MB. An
    accelerator takes up to 512 MB, since each dispatch costs it as much as a small chunk.
    """
    preferred = min(max(_CACHED_SCORES // items, _MIN_EFFICIENT_CHUNK), _MAX_CHUNK)
    size = min(preferred, _MAX_SCORES // items)
    if for_accelerator:
        size = min(_MAX_ACCELERATOR_CHUNK, _MAX_ACCELERATOR_SCORES // items)
    return 1 << (max(size, 1).bit_length() - 1)


def as_bits(mask: np.ndarray) -> np.ndarray:
    """A mask over the items, with a word for each `GROUP`. A top-k reads it at almost no cost."""
    return np.packbits(np.pad(mask, (0, -len(mask) % GROUP)), bitorder="little").view("<u4")


def take_bits(
    bits: UInt32[Array, "query word"], items: Int[Array, "query listed"]
) -> tuple[Bool[Array, "query listed"], UInt32[Array, "query word"]]:
    """Whether each query's mask has its items, and the masks without them. Those must differ."""
    cells = jnp.arange(len(bits))[:, None], items // GROUP
    taken = bits[cells] & (np.uint32(1) << (items % GROUP).astype(bits.dtype))
    return taken != 0, bits.at[cells].subtract(taken)


def largest(
    scores: Float[Array, "query item"], k: int, allowed: UInt32[Array, "query word"] | None = None
) -> tuple[Float[Array, "query k"], Int[Array, "query k"]]:
    """`lax.top_k`, several times faster for long rows: it looks only in the k best groups.

    An item that is not `allowed` scores minus infinity.
    """
    queries, items = scores.shape
    padded = jnp.pad(scores, ((0, 0), (0, -items % GROUP)), constant_values=-jnp.inf)
    groups = padded.reshape(queries, -1, GROUP)
    if items < 4 * k * GROUP:
        if allowed is not None:
            scores = _masked(groups, allowed).reshape(queries, -1)[:, :items]
        # If XLA sees the result being sliced, it sorts whole rows on a CPU, 100 times slower.
        return tuple(lax.optimization_barrier(lax.top_k(scores, k)))
    maxima = groups.max(axis=2) if allowed is None else _masked_maxima(groups, allowed)
    best_groups = jnp.sort(largest(maxima, k)[1], axis=1)
    flat = (best_groups + groups.shape[1] * jnp.arange(queries)[:, None]).ravel()
    of_best = groups.reshape(-1, GROUP).at[flat]
    chosen = of_best.get(mode="promise_in_bounds", wrap_negative_indices=False)
    if allowed is not None:
        words = jnp.take_along_axis(allowed, best_groups, axis=1)
        chosen = _masked(chosen.reshape(queries, k, GROUP), words)
    values, places = largest(chosen.reshape(queries, -1), k)
    group_of_best = jnp.take_along_axis(best_groups, places // GROUP, axis=1)
    return values, GROUP * group_of_best + places % GROUP


def top_k(
    scores_of: Callable[[PyTree], Array],
    members: Sequence[PyTree],
    offered: Bool[Array, " item"],
    k: int,
    allowed: UInt32[Array, "query word"] | None = None,
) -> tuple[Float[Array, "query k"], Int[Array, "query k"]]:
    """The k highest means of `scores_of(member)`, and their items, best first.

    Ties go to the lower-numbered item. One not `offered` or `allowed` scores minus infinity.
    """
    first, *others = (functools.partial(scores_of, member) for member in members)
    total = jnp.where(offered, 0.0, -jnp.inf)[None] + first()
    if others:
        # A real loop: if it were unrolled, XLA would hold every member's scores at once.
        total = lax.fori_loop(0, len(others), lambda n, sums: sums + lax.switch(n, others), total)
    sums, items = largest(total, k, allowed)
    return sums / len(members), items


def top_k_padded(scores: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """`top_k` of a NumPy array, padded to one of few shapes so that it seldom compiles.

    A list with fewer than k finite scores ends in minus infinity.
    """
    count, items = scores.shape
    shape = padded_sizes(count, 1)[-1], padded_sizes(max(items, k), 256)[-1]
    padded = np.full(shape, -np.inf, np.float32)
    padded[:count, :items] = scores
    values, indices = _largest(padded, padded_sizes(k, 16)[-1])
    return np.asarray(values)[:count, :k], np.asarray(indices)[:count, :k]


def largest_products(
    queries: np.ndarray,
    keys: np.ndarray,
    bias: np.ndarray,
    k: int,
    allowed: Callable[[slice], np.ndarray],
) -> tuple[np.ndarray, np.ndarray]:
    """For many queries, the k largest of query · key + bias, and the indices of their keys.

    `allowed` gives some queries' masks over the keys, `as_bits`. A list with too few ends in minus
    infinity. It is twice as fast as `top_k_padded`, but compiles for more shapes.
    """
    least = max(len(keys), k, 256)
    padding = least + -least % (1 << (least.bit_length() - 3)) - len(keys)
    size, words = query_chunk_size(len(keys) + padding), (len(keys) + padding) // GROUP
    padded = np.pad(keys, [(0, padding), (0, 0)]).T.copy(), np.pad(bias, (0, padding))
    on_device = jax.device_put(padded)

    def search(start: int) -> list[np.ndarray]:
        chunk, bits = queries[start : start + size], allowed(slice(start, start + size))
        rows = 0, size - len(chunk)
        bits = np.pad(bits, [rows, (0, words - bits.shape[1])])
        found = _largest_products(np.pad(chunk, [rows, (0, 0)]), *on_device, bits, k)
        return [np.asarray(part)[: len(chunk)] for part in found]

    parts = in_threads(search, range(0, len(queries), size))
    values, best = map(np.concatenate, zip(*parts, strict=True))
    return values, best


@functools.partial(jax.jit, static_argnums=4)
def _largest_products(
    queries: Array, keys: Array, bias: Array, allowed: Array, k: int
) -> tuple[Array, Array]:
    return largest(jnp.matmul(queries, keys, precision="highest") + bias[None], k, allowed)


def padded_sizes(size: int, smallest: int) -> list[int]:
    """The sizes that `top_k_padded` compiles for, up to the first that holds `size`."""
    sizes = [smallest]
    while sizes[-1] < size:
        sizes.append(4 * sizes[-1])
    return sizes


def _masked(groups: Array, words: Array) -> Array:
    bit_of_item = (1 << np.arange(GROUP, dtype=np.uint32))[None, None]
    return jnp.where(words[..., None] & bit_of_item != 0, groups, -jnp.inf)


def _masked_maxima(groups: Array, words: Array) -> Array:
    """For a reduction, XLA would first write out all the masked scores."""
    by_place = (
        jnp.where(words & np.uint32(1 << n) != 0, groups[..., n], -jnp.inf) for n in range(GROUP)
    )
    return functools.reduce(jnp.maximum, by_place)


_largest = jax.jit(largest, static_argnums=1)
