"""The paper's model: embed, concatenate, scan, and logits through the tied city table.

Martín Baigorria Alonso, "Data Augmentation Using Many-To-Many RNNs for Session-Aware Recommender
Systems", WSDM WebTour 2021. `loss.py` has its loss, and `extensions.py` what `--preset=best` adds.

Arrays are [step, row, ...]. A row holds several trips end to end, and `position` is each step's
place in its trip, so a new trip begins wherever it is 0.
"""

from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxtrip.core.numerics.lookup import look_up_each
from jaxtrip.core.numerics.plan import PLAIN, Plan
from jaxtrip.trips.config import Config
from jaxtrip.trips.inputs.features import ITEM, FeatureSet
from jaxtrip.trips.model.dropout import hashed_dropout
from jaxtrip.trips.model.recurrence import RecurrentLayer

DECODER = "decoder"
"""The name of the output table among the params, where it is not tied to the city table."""


class DecoderInputs(NamedTuple):
    """What each step's logits are made from. The paper's model has only `queries`.

    A query is the recurrent state. Its product with a city's row of the output table is that
    city's logit, and this last step is called the decoder.
    """

    queries: Float[Array, "*step width"]
    visited: Int[Array, "*step visit"] | None = None
    shifts: Float[Array, "*step visit"] | None = None
    """Only with `revisits`: the distinct cities visited so far, and the shifts of their logits."""


class ManyToManyRNN(nn.Module):
    """Predicts the next city at every step of a trip."""

    config: Config
    features: FeatureSet
    sizes: tuple[int, ...]
    """The number of rows in each field's table."""
    plan: Plan = PLAIN
    """Only training has another, which may round the products."""
    all_rows: int = 0
    """The rows of the whole batch, if this device is given only a part of it."""

    def __call__(
        self,
        codes: Int[Array, "step row feature"],
        position: Int[Array, "step row"],
        training: bool = False,
    ) -> Float[Array, "step row item"]:
        """The logits of the next city. Training gets the same loss faster, from `encode`."""
        return self.encode(codes, position, training).queries @ self.output_table().T

    def encode(
        self,
        codes: Int[Array, "step row feature"],
        position: Int[Array, "step row"],
        training: bool = False,
    ) -> DecoderInputs:
        """Everything up to the logits."""
        vectors = self.embed(codes)
        inputs = self.dropout(self.merge(vectors), self.config.input_dropout, training)
        states = self.scan(inputs, position, training)
        return DecoderInputs(self.dropout(states, self.config.output_dropout, training))

    def embed(self, codes: Int[Array, "step row feature"]) -> list[Array]:
        """One vector per feature, the city's first.

        The paper has 14 (`PAPER_FEATURES`): nine of the current stay, and five that are known of
        the next stay before its city is, such as its dates.
        """
        tables = [self.tables[name] for name in self.features.inputs]
        return look_up_each(tables, jnp.unstack(codes, axis=-1), self.plan)

    def merge(self, vectors: list[Array]) -> Float[Array, "step row input"]:
        """Concatenates them or, with `merge="multiply"`, scales the city's by the others' sum."""
        if not self.multiplies:
            return jnp.concatenate(vectors, axis=-1)
        return vectors[0] * jnp.tensordot(self.mix, jnp.stack(vectors[1:]), axes=1)

    def scan(
        self,
        inputs: Float[Array, "step row input"],
        position: Int[Array, "step row"],
        training: bool,
    ) -> Float[Array, "step row width"]:
        """Runs the recurrent layers along the steps. Each is an `nn.scan`: see `recurrence.py`."""
        states = self.layer[0](inputs, position)
        for layer in self.layer[1:]:
            states = layer(self.dropout(states, self.config.layer_dropout, training), position)
        return states

    def output_table(self) -> Float[Array, "item width"]:
        """The city vectors of the logits. Tied, they are the very table that `embed` reads."""
        return self.tables[ITEM] if self.config.tied else self.decoder

    def dropout(self, values: Array, rate: float, training: bool) -> Array:
        """Drops values in training, and otherwise does nothing."""
        if not training or not rate:
            return values
        return hashed_dropout(self.make_rng("dropout"), values, rate, self.all_rows)

    def setup(self) -> None:
        """Declares the params. Stored runs hold them under these names."""
        config = self.config
        self.tables = self.make_tables()
        # In the singular, because Flax names the params after it: layer_0, layer_1.
        self.layer = [self.make_layer() for _ in range(config.layers)]
        if not config.tied:
            normal = nn.initializers.normal(config.width**-0.5)
            self.decoder = self.param(DECODER, normal, (self.sizes[0], config.width))
        self.multiplies = config.merge == "multiply" and len(self.features.inputs) > 1
        if self.multiplies:
            self.mix = self.param("mix", nn.initializers.ones, (len(self.features.inputs) - 1,))

    @nn.nowrap
    def make_tables(self) -> dict[str, Array]:
        """A table per field. They are bare params, since `nn.Embed` would rename them."""
        config, tables = self.config, {}
        normal = nn.initializers.normal(config.embedding_std)
        for field, size in zip(self.features.fields, self.sizes, strict=True):
            width = field.width if field.width and config.merge == "concat" else config.width
            tables[field.name] = self.param(field.name, normal, (size, width))
        return tables

    @nn.nowrap
    def make_layer(self) -> nn.Module:
        """A GRU or LSTM layer."""
        return RecurrentLayer(self.config.cell, self.config.width, self.plan)
