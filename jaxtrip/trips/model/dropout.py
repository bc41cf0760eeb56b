"""Dropout from a hash of each value's index.

XLA computes the hash within the kernel that uses it. `nn.Dropout` draws its bits in kernels of
their own. And a device that has only some of a batch's rows drops what a single device would.
"""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxtrip.core.numerics.plan import BATCH_AXIS


def hashed_dropout(
    key: Array, values: Float[Array, "step row width"], rate: float, all_rows: int = 0
) -> Float[Array, "step row width"]:
    """The values that are kept are scaled to keep the mean. `all_rows` is of a split batch."""
    _, rows, width = values.shape
    step, row, column = jnp.indices(values.shape, jnp.uint32, sparse=True)
    if all_rows:
        row += rows * jax.lax.axis_index(BATCH_AXIS).astype(jnp.uint32)
    draws = _hashed(key, (step * (all_rows or rows) + row) * width + column)
    return jnp.where(draws >= rate, values / (1 - rate), 0)


def hashed_uniform(key: Array, shape: tuple[int, ...]) -> Float[Array, "*shape"]:
    """Like `jax.random.uniform`."""
    return _hashed(key, jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape))


def _hashed(key: Array, bits: Array) -> Array:
    """Two rounds of multiplying and folding, each with a word of the key."""
    for word, odd in zip(jax.random.key_data(key), (0x85EBCA6B, 0xC2B2AE35), strict=True):
        bits = (bits + word) * jnp.uint32(odd)
        bits ^= bits >> 15
    return ((bits * jnp.uint32(0x9E3779B1)) >> 8).astype(jnp.int32) * 2.0**-24
