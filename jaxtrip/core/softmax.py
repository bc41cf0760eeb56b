"""The softmax normaliser over a catalogue, a block of items at a time.

It is nearly all of training's arithmetic. Blocks keep the logits in cache, and every product is
laid out so that its left operand is contiguous along the summed axis, which XLA's CPU kernels
need for full speed.
"""

import dataclasses
import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

_FAR_BELOW = -1e30


@dataclasses.dataclass(frozen=True)
class Blocking:
    items: int = 1024
    """The most items in a block."""
    kept_bytes: int = 512 << 20
    """Exponentials up to this size are kept for the backward pass; more are recomputed."""
    dtype: str = "float32"
    """What the products' operands are rounded to. Sums are always float32."""


@functools.partial(jax.custom_vjp, nondiff_argnums=(4,))
def log_normaliser(
    queries: Float[Array, "query width"],
    table: Float[Array, "item width"],
    mass: Float[Array, " item"],
    skipped: Int[Array, "query skip"] | None,
    blocking: Blocking,
) -> Float[Array, " query"]:
    """log Σ_i mass[i] · exp(query · table[i]), without the items that a query skips (-1 is none).

    A mass of 0 excludes an item. Masses are constants: they get no gradient.
    """
    return _forward(queries, table, mass, skipped, blocking)[0]


class _Blocks:
    """Equal blocks of the table. The last is moved back to fit, and owns the rows it overlaps."""

    def __init__(
        self, queries: Array, table: Array, mass: Array, skipped: Array | None, blocking: Blocking
    ) -> None:
        self._table, self._mass, self._skipped = table, mass, skipped
        self.size = math.ceil(len(table) / math.ceil(len(table) / blocking.items))
        self.count = math.ceil(len(table) / self.size)
        self.dtype = jnp.dtype(blocking.dtype)
        self._columns = lax.optimization_barrier(queries.T.astype(self.dtype))
        self._stand_in = jnp.argmax(mass)

    def start(self, block: Array) -> Array:
        return jnp.minimum(block * self.size, len(self._table) - self.size)

    def mass(self, block: Array) -> Float[Array, "item 1"]:
        owned = (self._items(block) < len(self._table) - self.size) | (block == self.count - 1)
        own = lax.dynamic_slice_in_dim(self._mass, self.start(block), self.size)
        return jnp.where(owned, own, 0)[:, None]

    def vectors(self, block: Array) -> Float[Array, "item width"]:
        # A stand-in keeps an excluded item from setting the peak, with no pass over the logits.
        own = lax.dynamic_slice_in_dim(self._table, self.start(block), self.size)
        return jnp.where(self.mass(block) > 0, own, self._table[self._stand_in][None])

    def logits(self, block: Array) -> Float[Array, "item query"]:
        logits = _product(self.vectors(block).astype(self.dtype), self._columns)
        if self._skipped is None:
            return logits
        logits = jnp.where(self.mass(block) > 0, logits, _FAR_BELOW)  # Its stand-in may be skipped.
        places = self._skipped - self.start(block), jnp.arange(len(self._skipped))[:, None]
        return logits.at[places].set(_FAR_BELOW, mode="drop", wrap_negative_indices=False)

    def _items(self, block: Array) -> Array:
        return self.start(block) + jnp.arange(self.size)


def _forward(*inputs: Any) -> tuple[Array, tuple]:
    queries, table, _, _, blocking = inputs
    (count, width), blocks = queries.shape, _Blocks(*inputs)
    keep = len(table) * count * blocks.dtype.itemsize <= blocking.kept_bytes

    def add_block(carry: tuple[Array, Array], block: Array) -> tuple[Any, Any]:
        sums, old_peak = carry
        logits = blocks.logits(block)
        peak = jnp.maximum(old_peak, logits.max(axis=0))
        bits = _exp_bits(logits - peak[None], blocks.dtype)
        # One product gives the weighted sum of vectors and, in its last row, of the weights.
        mass = blocks.mass(block)
        rows = jnp.concatenate([(blocks.vectors(block) * mass).T, mass.T]).astype(blocks.dtype)
        sums = sums * jnp.exp(old_peak - peak)[None] + _product(rows, bits.view(blocks.dtype))
        return (sums, peak), (bits if keep else None, peak)

    start = jnp.zeros((width + 1, count)), jnp.full(count, _FAR_BELOW)
    (sums, peak), (kept, peaks) = lax.scan(add_block, start, jnp.arange(blocks.count))
    total, mean_vectors = sums[width], (sums[:width] / sums[width:]).T
    return peak + jnp.log(total), (inputs[:-1], mean_vectors, kept, peaks, total)


def _backward(blocking: Blocking, saved: tuple, cotangent: Array) -> tuple[Array | None, ...]:
    (queries, table, mass, skipped), mean_vectors, kept, peaks, total = saved
    blocks = _Blocks(queries, table, mass, skipped, blocking)

    def put_block(gradient: Array, inputs: tuple) -> tuple[Array, None]:
        block, bits, peak = inputs
        if bits is None:
            bits = _exp_bits(blocks.logits(block) - peak[None], blocks.dtype)
        scale = cotangent * jnp.exp(peak - peaks[-1]) / total
        scaled = (queries * scale[:, None]).astype(blocks.dtype)
        own = _product(bits.view(blocks.dtype), scaled) * blocks.mass(block)
        return lax.dynamic_update_slice_in_dim(gradient, own, blocks.start(block), axis=0), None

    gradient, _ = lax.scan(
        put_block, jnp.zeros_like(table), (jnp.arange(blocks.count), kept, peaks)
    )
    return cotangent[:, None] * mean_vectors, gradient, None, None


log_normaliser.defvjp(_forward, _backward)


def _product(left: Array, right: Array) -> Array:
    return jnp.matmul(left, right, preferred_element_type=jnp.float32)


def _exp_bits(exponents: Array, dtype: Any) -> Array:
    """An array whose view as `dtype` holds the exponentials."""
    weights = jnp.exp(exponents).astype(dtype)
    # On a CPU, XLA widens a whole bfloat16 buffer to store one block in it; integers it leaves be.
    return weights.view(jnp.uint16) if weights.itemsize == 2 else weights
