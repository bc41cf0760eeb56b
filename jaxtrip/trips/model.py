"""The network: embed each step's features, run the recurrence, and give a query per step.

An item's logit is the query's product with its row of `decoder_table`, plus a shift if visited.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PyTree

from jaxtrip.core.vocabulary import UNKNOWN
from jaxtrip.trips.config import Config
from jaxtrip.trips.dropout import dropout
from jaxtrip.trips.features import ITEM, FeatureSet
from jaxtrip.trips.head import RevisitShift, TripAttention
from jaxtrip.trips.recurrence import RecurrentLayer
from jaxtrip.trips.transformer import TransformerLayer

_STATE_SHARE = 0.3
DECODER = "decoder"
COUNTRY_HEAD = "country_head"
ITEM_TABLES = (ITEM, DECODER)
"""The params that have a row per city."""

Counts = Mapping[str, Any]
"""For each field, how often one fold's training trips hold each code."""


class Steps(NamedTuple):
    codes: Int[Array, "step row feature"]
    position: Int[Array, "step row"]
    """A step's place in its trip: its earlier steps are that many slots before it in the row."""


class Queries(NamedTuple):
    vectors: Float[Array, "*step width"]
    visited: Int[Array, "*step visit"]
    """Distinct items, or `UNKNOWN` for none."""
    shifts: Float[Array, "*step visit"]


class TripModel(nn.Module):
    config: Config
    features: FeatureSet
    sizes: tuple[int, ...]
    """The rows of each field's table."""

    @nn.compact
    def __call__(self, steps: Steps, training: bool = False) -> Queries:
        config = self.config
        items, *context = self._embed(steps.codes)
        items = _unit(items) if config.cosine_scale else items
        hidden = self._dropout(self._merge(items, context), config.input_dropout, training)
        dropped_items = hidden[..., : config.width]
        for layer in range(config.layers):
            hidden = self._dropout(hidden, config.layer_dropout, training and layer > 0)
            name = f"layer_{layer}"
            if config.cell == "transformer":
                hidden = TransformerLayer(config.width, name=name)(hidden, steps.position)
            else:
                recurrence = RecurrentLayer(config.cell, config.width, name=name)
                hidden = recurrence(hidden, steps.position == 0)
        if config.direct_paths:
            starts = jnp.arange(len(hidden))[:, None] - steps.position
            first = jnp.take_along_axis(dropped_items, starts[..., None], axis=0)
            direct = nn.Dense(config.width, kernel_init=nn.initializers.zeros)
            hidden += direct(jnp.concatenate([first, dropped_items], axis=-1))
        vectors = self._dropout(hidden, config.output_dropout, training)
        if config.attention:
            attended = TripAttention(name="attention")(hidden, dropped_items, steps.position)
            vectors = attended + _STATE_SHARE * vectors
        if config.cosine_scale:
            vectors = config.cosine_scale * _unit(vectors)
        if not config.revisits:
            return Queries(vectors, steps.codes[..., :0], vectors[..., :0])
        shift = RevisitShift(name="revisits")
        return Queries(vectors, *shift(hidden, items, steps.codes[..., 0], steps.position))

    @nn.nowrap
    def queries_at(
        self, params: PyTree, steps: Steps, slots: Int[Array, " slot"], key: Array | None = None
    ) -> Queries:
        """The queries of some slots, given as flat indices. Without a key, no dropout."""
        rngs = {} if key is None else {"dropout": key}
        queries = self.apply({"params": params}, steps, bool(rngs), rngs=rngs)
        return jax.tree.map(lambda x: x.reshape(steps.position.size, x.shape[-1])[slots], queries)

    @nn.nowrap
    def decoder_table(self, params: PyTree) -> Float[Array, "item width"]:
        table = params.get(DECODER, params[ITEM])
        return _unit(table) if self.config.cosine_scale else table

    def _dropout(self, values: Array, rate: float, training: bool) -> Array:
        return dropout(self.make_rng("dropout"), values, rate) if training and rate else values

    def _embed(self, codes: Array) -> list[Array]:
        config, tables = self.config, {}
        normal = nn.initializers.normal(config.embedding_std)
        for field, size in zip(self.features.fields, self.sizes, strict=True):
            width = field.width if field.width and config.merge == "concat" else config.width
            tables[field.name] = self.param(field.name, normal, (size, width))
        if config.country_head and self.features.region:
            regions = len(tables[self.features.region])
            self.param(COUNTRY_HEAD, nn.initializers.zeros, (config.width, regions))
        if not config.tied:
            self.param(DECODER, nn.initializers.normal(config.width**-0.5), tables[ITEM].shape)
        return [tables[name][codes[..., place]] for place, name in enumerate(self.features.inputs)]

    def _merge(self, item: Array, context: list[Array]) -> Array:
        if self.config.merge == "concat" or not context:
            return jnp.concatenate([item, *context], axis=-1)
        mix = self.param("mix", nn.initializers.ones, (len(context),))
        return item * jnp.tensordot(mix, jnp.stack(context), axes=1)


def _unit(vectors: Array) -> Array:
    return vectors * jax.lax.rsqrt(jnp.square(vectors).sum(axis=-1, keepdims=True) + 1e-12)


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
