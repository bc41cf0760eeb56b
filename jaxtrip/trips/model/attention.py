"""Layers that look back over a trip's earlier steps.

In the shapes, `step` is the step that looks and `slot` is the step of the same row that it sees.
"""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxtrip.core.numerics.dense import dense
from jaxtrip.core.numerics.products import Precision
from jaxtrip.core.vocabulary import UNKNOWN

AGES = 16
"""Steps further back than this are not told apart."""


class CausalMask(NamedTuple):
    """Which slots each step may see, and how far back they are."""

    ages: Int[Array, "step slot"]
    in_trip: Bool[Array, "step row slot"]
    """True for the step itself and the earlier ones of its trip."""

    @classmethod
    def of(cls, position: Int[Array, "step row"]) -> "CausalMask":
        """From each step's position in its trip."""
        ages = jnp.arange(len(position))[:, None] - jnp.arange(len(position))[None]
        return cls(ages, (ages[:, None] >= 0) & (ages[:, None] <= position[..., None]))


class TripAttention(nn.Module):
    """Attends from the state over the cities of the trip so far."""

    precision: Precision = "float32"

    @nn.compact
    def __call__(
        self,
        states: Float[Array, "step row width"],
        cities: Float[Array, "step row width"],
        position: Int[Array, "step row"],
    ) -> Float[Array, "step row width"]:
        """A weighted mean of the cities' vectors."""
        mask, is_first = CausalMask.of(position), (position == 0).T[None]
        score = _AttentionScores(self.precision, name="scores")
        scores = score(states, cities, mask.ages, is_first)
        weights = jax.nn.softmax(jnp.where(mask.in_trip, scores, -jnp.inf))
        return jnp.einsum("trs,srw->trw", weights, cities)


class RevisitShift(nn.Module):
    """Learns how much likelier or less likely each visited city is to be visited again."""

    precision: Precision = "float32"

    @nn.compact
    def __call__(
        self,
        states: Float[Array, "step row width"],
        cities: Float[Array, "step row width"],
        codes: Int[Array, "step row"],
        position: Int[Array, "step row"],
    ) -> tuple[Int[Array, "step row slot"], Float[Array, "step row slot"]]:
        """Each visited city in the slot of its latest visit, `UNKNOWN` elsewhere; and its shift."""
        mask, slot_codes = CausalMask.of(position), codes.T[None]
        repeats_slot = (codes[..., None] == slot_codes) & (mask.ages > 0)[:, None]
        is_latest_visit = mask.in_trip & (jnp.cumsum(repeats_slot, axis=0) == 0)
        first_codes = jnp.take_along_axis(codes, jnp.arange(len(codes))[:, None] - position, axis=0)
        is_first = first_codes[..., None] == slot_codes
        score = _AttentionScores(self.precision, name="scores")
        shifts = score(states, cities, mask.ages, is_first)
        return jnp.where(is_latest_visit, slot_codes, UNKNOWN), shifts


class _AttentionScores(nn.Module):
    """Scores each earlier city for a state: by its vector, by its age, and by being the first."""

    precision: Precision

    @nn.compact
    def __call__(
        self,
        states: Float[Array, "step row width"],
        cities: Float[Array, "slot row width"],
        ages: Int[Array, "step slot"],
        is_first: Bool[Array, "#step row slot"],
    ) -> Float[Array, "step row slot"]:
        width = cities.shape[-1]
        outputs = dense(width + AGES + 1, self.precision, "Dense_0")(states)
        query, age_bias, first_bias = jnp.split(outputs, [width, width + AGES], axis=-1)
        one_hot_ages = jax.nn.one_hot(jnp.minimum(ages, AGES - 1), AGES)
        return (
            jnp.einsum("trw,srw->trs", query, cities)
            + jnp.einsum("tra,tsa->trs", age_bias, one_hot_ages)
            + first_bias * is_first
        )
