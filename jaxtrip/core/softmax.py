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
from jaxtyping import Array, Float

EXCLUDED = -1e30
"""The bias that takes an item out of the softmax. Finite, so that differences stay numbers."""


@dataclasses.dataclass(frozen=True)
class Blocking:
    items: int = 2048
    """The most items in a block."""
    kept_bytes: int = 256 << 20
    """Exponentials up to this size are kept for the backward pass; more are recomputed."""
    dtype: str = "float32"
    """What the products' operands are rounded to. Sums are always float32."""


@functools.partial(jax.custom_vjp, nondiff_argnums=(3,))
def log_normaliser(
    queries: Float[Array, "query width"],
    table: Float[Array, "item width"],
    bias: Float[Array, " item"],
    blocking: Blocking,
) -> Float[Array, " query"]:
    """log Σ_i exp(query · table[i] + bias[i]). The bias is a constant: it gets no gradient."""
    return _forward(queries, table, bias, blocking)[0]


def _forward(queries: Array, table: Array, bias: Array, blocking: Blocking) -> tuple[Array, tuple]:
    count, width = queries.shape
    blocks = _split(table, bias, blocking)
    columns = lax.optimization_barrier(queries.T.astype(blocking.dtype))
    keep = blocks[1].size * columns.shape[1] * columns.itemsize <= blocking.kept_bytes

    def add_block(carry: tuple[Array, Array], block: tuple[Array, Array]) -> tuple[Any, Any]:
        sums, old_peak = carry
        vectors, logits = _logits(block, columns)
        peak = jnp.maximum(old_peak, logits.max(axis=0))
        weights = jnp.exp(logits - peak[None]).astype(columns.dtype)
        # A row of ones makes the same product sum the weights too.
        ones = jnp.ones((1, len(vectors)), vectors.dtype)
        rows = lax.optimization_barrier(jnp.concatenate([vectors.T, ones]))
        sums = sums * jnp.exp(old_peak - peak)[None] + _product(rows, weights)
        return (sums, peak), (_as_bits(weights) if keep else None, peak)

    start = jnp.zeros((width + 1, count)), jnp.full(count, EXCLUDED)
    (sums, peak), (kept, peaks) = lax.scan(add_block, start, blocks)
    result = peak + jnp.log(sums[width])
    mean_vectors = (sums[:width] / sums[width:]).T
    return result, (queries, table, bias, mean_vectors, kept, peaks, result)


def _backward(blocking: Blocking, saved: tuple, cotangent: Array) -> tuple[Array, Array, None]:
    queries, table, bias, mean_vectors, kept, peaks, result = saved
    columns = lax.optimization_barrier(queries.T.astype(blocking.dtype))

    def block_gradient(inputs: tuple) -> Array:
        block, bits, peak = inputs
        if bits is None:
            weights = jnp.exp(_logits(block, columns)[1] - peak[None]).astype(columns.dtype)
        else:
            weights = lax.bitcast_convert_type(bits, columns.dtype)
        scale = cotangent * jnp.exp(peak - result)
        return _product(weights, (queries * scale[:, None]).astype(columns.dtype))

    blocks = _split(table, bias, blocking) if kept is None else None
    gradient = lax.map(block_gradient, (blocks, kept, peaks)).reshape(-1, table.shape[1])
    return cotangent[:, None] * mean_vectors, gradient[: len(table)], None


log_normaliser.defvjp(_forward, _backward)


def _split(table: Array, bias: Array, blocking: Blocking) -> tuple[Array, Array]:
    """Equal blocks, filled up with excluded items."""
    count = math.ceil(len(table) / blocking.items)
    size = math.ceil(len(table) / count)
    spare = count * size - len(table)
    table = jnp.pad(table, ((0, spare), (0, 0)))
    bias = jnp.pad(bias, (0, spare), constant_values=EXCLUDED)
    return table.reshape(count, size, -1), bias.reshape(count, size)


def _logits(block: tuple[Array, Array], columns: Array) -> tuple[Array, Array]:
    vectors = block[0].astype(columns.dtype)
    return vectors, _product(vectors, columns) + block[1][:, None]


def _product(left: Array, right: Array) -> Array:
    return jnp.matmul(left, right, preferred_element_type=jnp.float32)


def _as_bits(weights: Array) -> Array:
    # On a CPU, XLA widens a whole bfloat16 buffer to store one block in it; integers it leaves be.
    return lax.bitcast_convert_type(weights, jnp.uint16) if weights.itemsize == 2 else weights
