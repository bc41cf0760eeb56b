"""The softmax normaliser over a catalogue, computed one block of items at a time.

It is nearly all of training's arithmetic. Blocks keep the logits in cache, and every product is
laid out so that its left operand is contiguous along the summed axis, which XLA's CPU kernels
need for full speed.
"""

import dataclasses
import functools
import math
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

_MASKED_LOGIT = -1e30


@dataclasses.dataclass(frozen=True)
class Blocking:
    """How the catalogue is cut into blocks. It changes the speed and memory, not the result."""

    items: int = 1024
    """The most items in a block, unless queries skip very many."""
    kept_bytes: int = 512 << 20
    """Exponentials up to this size are kept for the backward pass; more are recomputed."""
    dtype: Literal["float32", "bfloat16"] = "float32"
    """What the products' operands are rounded to. Sums are always float32."""


@functools.partial(jax.custom_vjp, nondiff_argnums=(4,))
def log_normaliser(
    queries: Float[Array, "query width"],
    table: Float[Array, "item width"],
    weights: Float[Array, " item"],
    skipped: Int[Array, "query skip"] | None,
    blocking: Blocking,
) -> Float[Array, " query"]:
    """log Σ_i weights[i] · exp(query · table[i]), without the items that the query skips.

    A weight of 0 excludes an item, and a skipped item of -1 is none. Weights get no gradient.
    """
    return _forward(queries, table, weights, skipped, blocking)[0]


class _Blocks:
    """Equal blocks of the table. The last is moved back to fit, and owns the rows it overlaps."""

    def __init__(
        self,
        queries: Array,
        table: Array,
        weights: Array,
        skipped: Array | None,
        blocking: Blocking,
    ) -> None:
        self._table, self._weights, self._skipped = table, weights, skipped
        # Each block goes through all the skipped items, which must not outweigh its products.
        items = max(blocking.items, 0 if skipped is None else 8 * skipped.shape[1])
        self.size = math.ceil(len(table) / math.ceil(len(table) / items))
        self.count = math.ceil(len(table) / self.size)
        self.dtype = jnp.dtype(blocking.dtype)
        self._query_columns = lax.optimization_barrier(queries.T.astype(self.dtype))
        self._included_item = jnp.argmax(weights)

    def start(self, block: Array) -> Array:
        return jnp.minimum(block * self.size, len(self._table) - self.size)

    def weights(self, block: Array) -> Float[Array, "item 1"]:
        items = self.start(block) + jnp.arange(self.size)
        is_counted_here = (items < len(self._table) - self.size) | (block == self.count - 1)
        weights = lax.dynamic_slice_in_dim(self._weights, self.start(block), self.size)
        return jnp.where(is_counted_here, weights, 0)[:, None]

    def vectors(self, block: Array) -> Float[Array, "item width"]:
        # An excluded item borrows an included one's vector, so that it cannot set the maximum.
        vectors = lax.dynamic_slice_in_dim(self._table, self.start(block), self.size)
        return jnp.where(self.weights(block) > 0, vectors, self._table[self._included_item][None])

    def logits(self, block: Array) -> Float[Array, "item query"]:
        logits = _product(self.vectors(block).astype(self.dtype), self._query_columns)
        if self._skipped is None:
            return logits
        # The item whose vector was borrowed may itself be skipped.
        logits = jnp.where(self.weights(block) > 0, logits, _MASKED_LOGIT)
        cells = self._skipped - self.start(block), jnp.arange(len(self._skipped))[:, None]
        return logits.at[cells].set(_MASKED_LOGIT, mode="drop", wrap_negative_indices=False)


class _Residuals(NamedTuple):
    """What the forward pass leaves to the backward pass."""

    inputs: tuple[Array, Array, Array, Array | None]
    mean_vectors: Array
    exponentials: Array | None
    running_maxima: Array
    total: Array


def _forward(
    queries: Array, table: Array, weights: Array, skipped: Array | None, blocking: Blocking
) -> tuple[Array, _Residuals]:
    count, width = queries.shape
    blocks = _Blocks(queries, table, weights, skipped, blocking)
    keep = len(table) * count * blocks.dtype.itemsize <= blocking.kept_bytes

    def add_block(
        carry: tuple[Array, Array], block: Array
    ) -> tuple[tuple[Array, Array], tuple[Array | None, Array]]:
        sums, old_max = carry
        logits = blocks.logits(block)
        new_max = jnp.maximum(old_max, logits.max(axis=0))
        bits = _exp_bits(logits - new_max[None], blocks.dtype)
        # One product gives the weighted sum of vectors and, in its last row, of the weights.
        column = blocks.weights(block)
        rows = jnp.concatenate([(blocks.vectors(block) * column).T, column.T]).astype(blocks.dtype)
        sums = sums * jnp.exp(old_max - new_max)[None] + _product(rows, bits.view(blocks.dtype))
        return (sums, new_max), (bits if keep else None, new_max)

    start = jnp.zeros((width + 1, count)), jnp.full(count, _MASKED_LOGIT)
    (sums, maximum), (kept, maxima) = lax.scan(add_block, start, jnp.arange(blocks.count))
    total, mean_vectors = sums[width], (sums[:width] / sums[width:]).T
    residuals = _Residuals((queries, table, weights, skipped), mean_vectors, kept, maxima, total)
    return maximum + jnp.log(total), residuals


def _backward(
    blocking: Blocking, residuals: _Residuals, cotangent: Array
) -> tuple[Array, Array, None, None]:
    (queries, table, weights, skipped), mean_vectors, kept, maxima, total = residuals
    blocks = _Blocks(queries, table, weights, skipped, blocking)

    def put_block(gradient: Array, inputs: tuple[Array, Array | None, Array]) -> tuple[Array, None]:
        block, bits, maximum = inputs
        if bits is None:
            bits = _exp_bits(blocks.logits(block) - maximum[None], blocks.dtype)
        scale = cotangent * jnp.exp(maximum - maxima[-1]) / total
        scaled = (queries * scale[:, None]).astype(blocks.dtype)
        rows = _product(bits.view(blocks.dtype), scaled) * blocks.weights(block)
        return lax.dynamic_update_slice_in_dim(gradient, rows, blocks.start(block), axis=0), None

    per_block = jnp.arange(blocks.count), kept, maxima
    table_gradient, _ = lax.scan(put_block, jnp.zeros_like(table), per_block)
    return cotangent[:, None] * mean_vectors, table_gradient, None, None


log_normaliser.defvjp(_forward, _backward)


def _product(left: Array, right: Array) -> Array:
    return jnp.matmul(left, right, preferred_element_type=jnp.float32)


def _exp_bits(exponents: Array, dtype: jnp.dtype) -> Array:
    """An array whose view as `dtype` holds the exponentials."""
    values = jnp.exp(exponents).astype(dtype)
    # On a CPU, XLA widens a whole bfloat16 buffer to store one block in it, but not an integer one.
    return values.view(jnp.uint16) if values.itemsize == 2 else values
