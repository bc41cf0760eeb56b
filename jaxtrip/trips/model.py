"""The network: embed each step's features, run the recurrence, and give a query per step.

A city's logit is the query's product with that city's row of `decoder_table`.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PyTree

from jaxtrip.core.vocabulary import UNKNOWN
from jaxtrip.trips.config import Config
from jaxtrip.trips.dropout import dropout
from jaxtrip.trips.features import ITEM, FeatureSet
from jaxtrip.trips.recurrence import RecurrentLayer

DECODER = "decoder"
ITEM_TABLES = (ITEM, DECODER)
"""The params that have a row per city."""

Counts = Mapping[str, Any]
"""For each field, how often one fold's training trips hold each code."""


class Steps(NamedTuple):
    codes: Int[Array, "step row feature"]
    position: Int[Array, "step row"]
    """A step's place in its trip: its earlier steps are that many slots before it in the row."""


class TripModel(nn.Module):
    config: Config
    features: FeatureSet
    sizes: tuple[int, ...]
    """The rows of each field's table."""

    @nn.compact
    def __call__(self, steps: Steps, training: bool = False) -> Float[Array, "step row width"]:
        config = self.config
        hidden = self._merge(self._embed(steps.codes))
        for layer in range(config.layers):
            rate = config.layer_dropout if layer else config.input_dropout
            hidden = self._dropout(hidden, rate, training)
            recurrence = RecurrentLayer(config.cell, config.width, name=f"layer_{layer}")
            hidden = recurrence(hidden, steps.position == 0)
        return self._head(hidden, steps, training)

    def _dropout(self, values: Array, rate: float, training: bool) -> Array:
        return dropout(self.make_rng("dropout"), values, rate) if training and rate else values

    def _embed(self, codes: Array) -> list[Array]:
        config, tables = self.config, {}
        normal = nn.initializers.normal(config.embedding_std)
        for field, size in zip(self.features.fields, self.sizes, strict=True):
            width = field.width if field.width and config.merge == "concat" else config.width
            tables[field.name] = self.param(field.name, normal, (size, width))
        if not config.tied:
            self.param(DECODER, nn.initializers.normal(config.width**-0.5), tables[ITEM].shape)
        return [tables[name][codes[..., place]] for place, name in enumerate(self.features.inputs)]

    def _merge(self, vectors: list[Array]) -> Array:
        item, *context = vectors
        if self.config.merge == "concat" or not context:
            return jnp.concatenate(vectors, axis=-1)
        mix = self.param("mix", nn.initializers.ones, (len(context),))
        return item * jnp.tensordot(mix, jnp.stack(context), axes=1)

    def _head(self, hidden: Array, steps: Steps, training: bool) -> Array:
        """Gets whole rows, so it may look back over a trip. The paper's uses one state."""
        return self._dropout(hidden, self.config.output_dropout, training)


def decoder_table(params: PyTree) -> Float[Array, "item width"]:
    return params.get(DECODER, params[ITEM])


def offered_items(counts: Counts) -> Bool[Array, " item"]:
    """Not the unknown entry, nor the cities that the fold never trained on."""
    return counts[ITEM] > 0


def gather_inputs(
    features: FeatureSet,
    counts: Counts,
    current: Int[Array, "step row field"],
    following: Int[Array, "step row field"],
) -> tuple[Int[Array, "step row feature"], Int[Array, "step row feature"]]:
    """Each feature's code and its count. What the fold never trained on becomes `UNKNOWN`."""
    codes = jnp.concatenate(
        [
            current[..., features.places(features.current)],
            following[..., features.places(features.following)],
        ],
        axis=-1,
    )
    seen = jnp.stack(
        [counts[name][codes[..., place]] for place, name in enumerate(features.inputs)], axis=-1
    )
    return jnp.where(seen > 0, codes, UNKNOWN), seen
