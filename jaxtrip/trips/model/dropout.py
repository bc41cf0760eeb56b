"""Dropout from a hash of each value's index.

XLA computes the hash within the kernel that uses it. `nn.Dropout` draws its bits in kernels of
their own, which took a fifth of a sampled step.
"""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


def hashed_dropout(key: Array, values: Float[Array, "*any"], rate: float) -> Float[Array, "*any"]:
    """The values that are kept are scaled to keep the mean."""
    return jnp.where(hashed_uniform(key, values.shape) >= rate, values / (1 - rate), 0)


def hashed_uniform(key: Array, shape: tuple[int, ...]) -> Float[Array, "*shape"]:
    """Like `jax.random.uniform`: two rounds of multiplying and folding, each with a word of key."""
    bits = jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape)
    for word, odd in zip(jax.random.key_data(key), (0x85EBCA6B, 0xC2B2AE35), strict=True):
        bits = (bits + word) * jnp.uint32(odd)
        bits ^= bits >> 15
    return ((bits * jnp.uint32(0x9E3779B1)) >> 8).astype(jnp.int32) * 2.0**-24
