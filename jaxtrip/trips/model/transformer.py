"""A causal transformer layer over packed rows, in place of a recurrent one."""

import math

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxtrip.trips.model.attention import AGES, CausalMask

_HEADS = 4


class TransformerLayer(nn.Module):
    """Order enters as a learned attention bias by age, and a flag on a trip's first step."""

    width: int

    @nn.compact
    def __call__(
        self, inputs: Float[Array, "step row input"], position: Int[Array, "step row"]
    ) -> Float[Array, "step row width"]:
        """The output at each step, from that step and the earlier ones of its trip."""
        mask, heads = CausalMask.of(position), math.gcd(self.width, _HEADS)
        marked = jnp.concatenate([inputs, (position == 0)[..., None]], axis=-1)
        hidden = nn.Dense(self.width)(marked).swapaxes(0, 1)
        by_age = self.param("by_age", nn.initializers.zeros, (heads, AGES))
        projected = nn.DenseGeneral((3, heads, self.width // heads))(nn.LayerNorm()(hidden))
        queries, keys, values = jnp.unstack(projected, axis=2)
        attended = nn.dot_product_attention(
            queries,
            keys,
            values,
            bias=by_age[None, :, jnp.clip(mask.ages, 0, AGES - 1)],
            mask=mask.in_trip.swapaxes(0, 1)[:, None],
        )
        hidden += nn.Dense(self.width)(attended.reshape(hidden.shape))
        hidden += nn.Dense(self.width)(nn.gelu(nn.Dense(2 * self.width)(nn.LayerNorm()(hidden))))
        # Scaled to the length of a recurrent state, which the layers after it expect.
        return 0.5 * nn.LayerNorm()(hidden).swapaxes(0, 1)
