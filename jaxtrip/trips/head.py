"""Heads that look back over a trip's earlier steps."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxtrip.core.vocabulary import UNKNOWN

AGES = 16
"""Steps further back than this are not told apart."""


class Past(NamedTuple):
    """Relates each step to each slot of its row."""

    ages: Int[Array, "step slot"]
    in_trip: Bool[Array, "step row slot"]
    """The step itself and the earlier ones of its trip."""

    @classmethod
    def of(cls, position: Int[Array, "step row"]) -> "Past":
        ages = jnp.arange(len(position))[:, None] - jnp.arange(len(position))[None]
        return cls(ages, (ages[:, None] >= 0) & (ages[:, None] <= position[..., None]))


class _Scores(nn.Module):
    """How much each earlier item matters to a state: by its vector, its age and being first."""

    @nn.compact
    def __call__(
        self, states: Array, items: Array, past: Past, is_first: Array
    ) -> Float[Array, "step row slot"]:
        width = items.shape[-1]
        outputs = nn.Dense(width + AGES + 1, kernel_init=nn.initializers.zeros)(states)
        probe, by_age, if_first = jnp.split(outputs, [width, width + AGES], axis=-1)
        ages = jax.nn.one_hot(jnp.minimum(past.ages, AGES - 1), AGES)
        return (
            jnp.einsum("trw,srw->trs", probe, items)
            + jnp.einsum("tra,tsa->trs", by_age, ages)
            + if_first * is_first
        )


class TripAttention(nn.Module):
    """A weighted mean of the vectors of the trip so far."""

    @nn.compact
    def __call__(
        self,
        states: Float[Array, "step row width"],
        items: Float[Array, "step row width"],
        position: Int[Array, "step row"],
    ) -> Float[Array, "step row width"]:
        past = Past.of(position)
        scores = _Scores(name="scores")(states, items, past, (position == 0).T[None])
        weights = jax.nn.softmax(jnp.where(past.in_trip, scores, -jnp.inf))
        return jnp.einsum("trs,srw->trw", weights, items)


class RevisitShift(nn.Module):
    """A signed shift for the logit of each item visited, at its latest visit."""

    @nn.compact
    def __call__(
        self,
        states: Float[Array, "step row width"],
        items: Float[Array, "step row width"],
        codes: Int[Array, "step row"],
        position: Int[Array, "step row"],
    ) -> tuple[Int[Array, "step row slot"], Float[Array, "step row slot"]]:
        """The items, with `UNKNOWN` in the slots that have none, and their shifts."""
        past = Past.of(position)
        repeats = (codes[..., None] == codes.T[None]) & (past.ages > 0)[:, None]
        latest = past.in_trip & (jnp.cumsum(repeats, axis=0) == 0)
        first = jnp.take_along_axis(codes, jnp.arange(len(codes))[:, None] - position, axis=0)
        shifts = _Scores(name="scores")(states, items, past, first[..., None] == codes.T[None])
        return jnp.where(latest, codes.T[None], UNKNOWN), shifts
