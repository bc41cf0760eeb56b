"""Dropout from one random byte per value. `nn.Dropout` draws four times as many random bits."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


def byte_dropout(key: Array, values: Float[Array, "*any"], rate: float) -> Float[Array, "*any"]:
    """The rate is rounded to 256ths, and the values that are kept are scaled to match."""
    threshold = min(round(rate * 256), 255)
    words = jax.random.bits(key, (math.ceil(values.size / 4),), jnp.uint32)
    random_bytes = words.view(jnp.uint8)[: values.size].reshape(values.shape)
    return jnp.where(random_bytes >= threshold, values * (256 / (256 - threshold)), 0)
