"""A trained fold's arrays, and the model as plain functions of them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PyTree

from jaxtrip.core.numerics.hashing import hash_arrays
from jaxtrip.core.vocabulary import UNKNOWN
from jaxtrip.trips.inputs.features import ITEM, FeatureSet
from jaxtrip.trips.model.network import DecoderInputs, ManyToManyRNN

Params = dict[str, PyTree]
"""A Flax module's params, by name."""
FieldCounts = Mapping[str, np.ndarray | Array]
"""For each field, how often one fold's training trips hold each code."""


class Weights(NamedTuple):
    """All that one fold has learned."""

    params: Params
    counts: FieldCounts
    reranker: Params | None = None
    traveller: Params | None = None

    @classmethod
    def from_stored(cls, stored: Mapping[str, PyTree]) -> "Weights":
        """From the "model" part of a checkpoint."""
        return cls(stored["params"], stored["counts"], stored.get("prior"), stored.get("traveller"))

    def to_stored(self) -> dict[str, PyTree]:
        """As the "model" part of a checkpoint."""
        parts = zip(("params", "counts", "prior", "traveller"), self, strict=True)
        return {name: part for name, part in parts if part is not None}


def hash_weights(weights: Sequence[Weights]) -> str:
    """One short hash of some models."""
    return hash_arrays(jax.tree.leaves([of_model.to_stored() for of_model in weights]))


def init_params(model: ManyToManyRNN, key: Array) -> Params:
    """Fresh params."""
    codes, position = jnp.zeros((1, 1, len(model.features.inputs)), int), jnp.zeros((1, 1), int)
    return model.init(key, codes, position, method="encode")["params"]


def decoder_inputs_at(
    model: ManyToManyRNN,
    params: Params,
    codes: Int[Array, "step row feature"],
    position: Int[Array, "step row"],
    slots: Int[Array, " slot"] | None,
    dropout_key: Array | None = None,
) -> DecoderInputs:
    """Runs the model up to its logits, and keeps all slots, or some by distinct flat indices."""
    training = dropout_key is not None
    rngs = {} if dropout_key is None else {"dropout": dropout_key}
    inputs = model.apply({"params": params}, codes, position, training, rngs=rngs, method="encode")
    inputs = jax.tree.map(lambda x: x.reshape(position.size, x.shape[-1]), inputs)
    if slots is None:
        return inputs
    return jax.tree.map(lambda x: x.at[slots].get(unique_indices=True), inputs)


def output_table(model: ManyToManyRNN, params: Params) -> Float[Array, "item width"]:
    """The city vectors that the logits are made with."""
    return jnp.asarray(model.apply({"params": params}, method="output_table"))


def offered_items(counts: FieldCounts) -> Bool[Array, " item"]:
    """The cities in a fold's softmax: not the unknown entry, nor any that it never trained on."""
    return jnp.asarray(counts[ITEM] > 0)


def gather_features(
    features: FeatureSet,
    counts: FieldCounts,
    current: Int[Array, "step row field"],
    following: Int[Array, "step row field"],
) -> tuple[Int[Array, "step row feature"], Int[Array, "step row feature"]]:
    """Each feature's code and its count. What the fold never trained on becomes `UNKNOWN`."""
    of_current = current[..., features.indices(features.current)]
    of_following = following[..., features.indices(features.following)]
    codes = jnp.concatenate([of_current, of_following], axis=-1)
    by_feature = [counts[name][codes[..., n]] for n, name in enumerate(features.inputs)]
    times_seen = jnp.stack(by_feature, axis=-1)
    return jnp.where(times_seen > 0, codes, UNKNOWN), times_seen
