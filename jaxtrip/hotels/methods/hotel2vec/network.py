"""The network that fuses a hotel's clicks, amenities and location into one vector."""

from collections.abc import Mapping

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxtrip.hotels.model.attributes import Attributes


class FusionNetwork(nn.Module):
    """W · [relu(v / |v|) for the click, amenity and geographic v]."""

    amenity_width: int
    geo_width: int
    width: int

    @nn.compact
    def __call__(
        self, clicks: Float[Array, "*hotel click"], attributes: Attributes
    ) -> Float[Array, "*hotel width"]:
        """The enriched vector of each hotel. Its click vector is zero if it has none."""
        described = jnp.concatenate([attributes.tags, attributes.grades], axis=-1)
        amenity = nn.Dense(self.amenity_width, use_bias=False, name="amenity")(described)
        geo = nn.Dense(self.geo_width, use_bias=False, name="geo")(attributes.location)
        parts = jnp.concatenate([_normalised(part) for part in (clicks, amenity, geo)], axis=-1)
        return nn.Dense(self.width, use_bias=False, name="fusion")(nn.relu(parts))


def enrich(
    kernels: Mapping[str, Array | np.ndarray], clicks: Array, attributes: Attributes
) -> Array:
    """Applies the network, given each layer's matrix by name, as workdirs store them."""
    network = FusionNetwork(
        amenity_width=kernels["amenity"].shape[1],
        geo_width=kernels["geo"].shape[1],
        width=kernels["fusion"].shape[1],
    )
    params = {layer: {"kernel": kernels[layer]} for layer in ("amenity", "geo", "fusion")}
    return jnp.asarray(network.apply({"params": params}, clicks, attributes))


def _normalised(vectors: Array) -> Array:
    # The constant lets a vector that has learned little stay short.
    return vectors * jax.lax.rsqrt(jnp.square(vectors).sum(-1, keepdims=True) + 1)
