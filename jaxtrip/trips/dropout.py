"""Dropout from one random byte per value, a quarter of the random numbers that Flax's draws."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array


def dropout(key: Array, values: Array, rate: float) -> Array:
    """The rate is rounded to 256ths, and the scaling matches it."""
    dropped = min(round(rate * 256), 255)
    words = jax.random.bits(key, (math.ceil(values.size / 4),), jnp.uint32)
    chances = words.view(jnp.uint8)[: values.size].reshape(values.shape)
    return jnp.where(chances >= dropped, values * (256 / (256 - dropped)), 0)
