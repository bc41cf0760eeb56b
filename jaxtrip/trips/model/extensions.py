"""What `--preset=best` adds to the paper's model, and the variants that are tried beside it.

Each addition has its own setting, and docs/accuracy.md measures what it gains.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxtrip.core.numerics.dense import dense
from jaxtrip.core.numerics.lookup import look_up
from jaxtrip.core.vocabulary import UNKNOWN
from jaxtrip.trips.config import Config
from jaxtrip.trips.inputs.features import FeatureSet
from jaxtrip.trips.model.attention import RevisitShift, TripAttention
from jaxtrip.trips.model.network import DecoderInputs, ManyToManyRNN
from jaxtrip.trips.model.transformer import TransformerLayer

COUNTRY_HEAD = "country_head"
"""The name of the params that give the next country's logits, for a second loss."""
_STATE_WEIGHT = 0.3
"""With attention, the weight of the recurrent state beside the attended cities."""


def build_model(config: Config, features: FeatureSet, sizes: tuple[int, ...]) -> ManyToManyRNN:
    """The paper's model, or the extended one if the config turns any addition on."""
    is_extended = (
        config.attention
        or config.cosine_scale
        or config.revisits
        or config.direct_paths
        or config.country_head
        or config.cell == "transformer"
    )
    return (ExtendedRNN if is_extended else ManyToManyRNN)(config, features, sizes)


class ExtendedRNN(ManyToManyRNN):
    """The paper's model with cosine logits, direct paths, attention and a shift for revisits."""

    def __call__(
        self,
        codes: Int[Array, "step row feature"],
        position: Int[Array, "step row"],
        training: bool = False,
    ) -> Float[Array, "step row item"]:
        """The logits of the next city, with the shifts of those already visited."""
        inputs = self.encode(codes, position, training)
        return shift_visited(inputs.queries @ self.output_table().T, inputs)

    @nn.compact
    def encode(
        self,
        codes: Int[Array, "step row feature"],
        position: Int[Array, "step row"],
        training: bool = False,
    ) -> DecoderInputs:
        """The paper's `encode`, with each addition where it applies."""
        config = self.config
        cities, *context = self.embed(codes)
        if config.cosine_scale:
            cities = _normalize(cities)
        inputs = self.dropout(self.merge([cities, *context]), config.input_dropout, training)
        dropped_cities = inputs[..., : config.width]
        states = self.scan(inputs, position, training)
        if config.direct_paths:
            first_steps = jnp.arange(len(states))[:, None] - position
            first_slots = first_steps * position.shape[1] + jnp.arange(position.shape[1])[None]
            first_cities = look_up(
                dropped_cities.reshape(position.size, -1), first_slots, self.plan
            )
            # Stored runs hold this layer under the name that Flax gives by default.
            direct = dense(config.width, self.plan.dtype, "Dense_0")
            states += direct(jnp.concatenate([first_cities, dropped_cities], axis=-1))
        queries = self.dropout(states, config.output_dropout, training)
        if config.attention:
            attended = TripAttention(self.plan.dtype, name="attention")(
                states, dropped_cities, position
            )
            queries = attended + _STATE_WEIGHT * queries
        if config.cosine_scale:
            queries = config.cosine_scale * _normalize(queries)
        if not config.revisits:
            return DecoderInputs(queries)
        revisits = RevisitShift(self.plan.dtype, name="revisits")
        visited, shifts = revisits(states, cities, codes[..., 0], position)
        return DecoderInputs(queries, visited, shifts)

    def output_table(self) -> Float[Array, "item width"]:
        """Of unit length, for cosine logits."""
        table = super().output_table()
        return _normalize(table) if self.config.cosine_scale else table

    @nn.nowrap
    def make_tables(self) -> dict[str, Array]:
        """Also the output table of countries, which only the loss reads."""
        tables = super().make_tables()
        if self.config.country_head and self.features.region:
            shape = self.config.width, len(tables[self.features.region])
            tables[COUNTRY_HEAD] = self.param(COUNTRY_HEAD, nn.initializers.zeros, shape)
        return tables

    @nn.nowrap
    def make_layer(self) -> nn.Module:
        """A transformer layer, if that is the `cell`."""
        if self.config.cell == "transformer":
            return TransformerLayer(self.config.width)
        return super().make_layer()


def shift_visited(
    logits: Float[Array, "*step item"], inputs: DecoderInputs
) -> Float[Array, "*step item"]:
    """Adds each visited city's shift to its logit, if there are shifts."""
    if inputs.visited is None or inputs.shifts is None:
        return logits
    cells = distinct_cells(inputs.visited, logits.shape[-1])
    return logits.at[cells].add(inputs.shifts, mode="drop", unique_indices=True)


def distinct_cells(cities: Int[Array, "*step listed"], catalogue: int) -> tuple[Array, ...]:
    """Indices into [*step, item]. Each `UNKNOWN` goes past the end, so a GPU need not sort them."""
    *steps, places = jnp.indices(cities.shape, sparse=True)
    return *steps, jnp.where(cities == UNKNOWN, catalogue + places, cities)


def _normalize(vectors: Float[Array, "*any width"]) -> Float[Array, "*any width"]:
    return vectors * jax.lax.rsqrt(jnp.square(vectors).sum(axis=-1, keepdims=True) + 1e-12)
