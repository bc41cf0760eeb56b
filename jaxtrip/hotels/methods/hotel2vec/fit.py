"""Trains Hotel2Vec's network by skip-gram, and applies it to hotels without clicks."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array

from jaxtrip.core.dtypes import TEXT
from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.numerics.repeatable import repeatable_jit
from jaxtrip.hotels.config import Hotel2Vec
from jaxtrip.hotels.methods.listing2vec import train_on_clicks
from jaxtrip.hotels.model.attributes import AttributeEncoder, Attributes
from jaxtrip.hotels.model.coldstart import ColdHotels, Imputed
from jaxtrip.hotels.model.embedding import Embedding, MethodState, Origin, StoredValues
from jaxtrip.hotels.training.adagrad import Params, initial_kernel
from jaxtrip.hotels.training.inputs import FitInputs
from jaxtrip.hotels.training.skipgram import INPUTS, CentreEncoder

_HOTELS_PER_CHUNK = 65_536


class FusionKernels(NamedTuple):
    """The matrix of each layer of the `FusionNetwork`."""

    amenity: np.ndarray
    geo: np.ndarray
    fusion: np.ndarray


@dataclasses.dataclass(frozen=True, eq=False)
class Hotel2VecState(MethodState):
    """What it takes to give a vector to a hotel that is added later."""

    click_vectors: np.ndarray
    kernels: FusionKernels
    encoder: AttributeEncoder
    to_context: np.ndarray
    """The ridge regression of the learned hotels' contexts on their vectors."""

    def to_stored(self) -> StoredValues:
        """The values to save, with the fields of the kernels and the encoder at the top."""
        return {
            "inputs": self.click_vectors,
            **self.kernels._asdict(),
            **dataclasses.asdict(self.encoder),
            "to_context": self.to_context,
        }

    @classmethod
    def from_stored(cls, stored: StoredValues) -> Self:
        """The inverse of `to_stored`."""
        kernels = FusionKernels(*(stored[name] for name in FusionKernels._fields))
        encoder = AttributeEncoder.from_stored(stored)
        return cls(stored["inputs"], kernels, encoder, stored["to_context"])

    def known_values(self) -> Mapping[str, Sequence[str]]:
        """Those that the network has inputs for."""
        return self.encoder.known_values()


class _CentreFeatures(NamedTuple):
    attributes: Attributes
    shows_clicks: np.ndarray


def fit(config: Hotel2Vec, inputs: FitInputs) -> Embedding[Hotel2VecState]:
    """Trains as listing2vec does, with the network's output as each centre's vector."""
    # No other method needs Flax, whose import would add 0.2 s to every command.
    from jaxtrip.hotels.methods.hotel2vec.network import enrich

    inventory = inputs.inventory
    catalog = inputs.catalog.of(pd.Index([None, *inventory.hotels.values], dtype=TEXT))
    if not catalog.is_described.any():
        raise JaxtripError("hotel2vec needs a catalog that describes some of the events' hotels")
    earlier: Hotel2VecState | None = inputs.earlier.embedding.state if inputs.earlier else None
    encoder = (
        earlier.encoder if earlier else AttributeEncoder.fit(catalog, inventory.facts["market"])
    )
    attributes = encoder.encode(catalog, inventory.facts["market"])

    def features(centres: np.ndarray, rng: np.random.Generator) -> _CentreFeatures:
        shows_clicks = rng.random(centres.shape, np.float32) >= config.click_dropout
        return _CentreFeatures(attributes.select(centres), shows_clicks)

    def encode(params: Params, centres: _CentreFeatures) -> Array:
        clicks = jnp.where(centres.shows_clicks[..., None], params[INPUTS], 0)
        return enrich(params, clicks, centres.attributes)

    initial = earlier.kernels if earlier else _initial_kernels(config, attributes)
    network = CentreEncoder(initial._asdict(), features, encode)
    trained = train_on_clicks(config, inputs, network, earlier.click_vectors if earlier else None)
    kernels = FusionKernels(**trained.encoder_params)
    vectors = _enriched_vectors(kernels, trained.inputs, attributes)
    learned = vectors[trained.is_learned]
    gram = learned.T @ learned + np.eye(config.width, dtype=np.float32)
    to_context = np.linalg.solve(gram, learned.T @ trained.outputs[trained.is_learned])
    return Embedding.of(
        vectors,
        contexts=trained.outputs,
        bias=config.popularity * inventory.log_counts,
        is_learned=trained.is_learned,
        state=Hotel2VecState(trained.inputs, kernels, encoder, to_context),
    )


def impute(embedding: Embedding[Hotel2VecState], cold: ColdHotels) -> Imputed:
    """Puts the neighbours' mean click vector, or zero, through the network with the attributes."""
    state = embedding.state
    learned = np.flatnonzero(embedding.origin == Origin.LEARNED)
    is_near = cold.origin == Origin.NEIGHBOURS  # The network is the better judge of attributes.
    clicks = is_near[:, None] * (cold.neighbours[:, learned] @ state.click_vectors[learned])
    attributes = state.encoder.encode(cold.catalog, cold.markets)
    vectors = _enriched_vectors(state.kernels, clicks, attributes)
    of_neighbours, predicted = cold.neighbours @ embedding.contexts, vectors @ state.to_context
    contexts = np.where(is_near[:, None], of_neighbours, predicted)
    origin = np.select(
        [is_near, cold.catalog.is_described],
        [Origin.NEIGHBOURS, Origin.ATTRIBUTES],
        Origin.NONE,
    )
    return Imputed(vectors, contexts, origin)


def _initial_kernels(config: Hotel2Vec, attributes: Attributes) -> FusionKernels:
    rng = np.random.default_rng([config.seed, 0, 1])
    described_width = attributes.tags.shape[1] + attributes.grades.shape[1]
    joined_width = config.width + config.amenity_width + config.geo_width
    return FusionKernels(
        amenity=initial_kernel(rng, described_width, config.amenity_width),
        geo=initial_kernel(rng, attributes.location.shape[1], config.geo_width),
        fusion=initial_kernel(rng, joined_width, config.width),
    )


def _enriched_vectors(
    kernels: FusionKernels, clicks: np.ndarray, attributes: Attributes
) -> np.ndarray:
    from jaxtrip.hotels.methods.hotel2vec.network import enrich

    compiled, chunks = repeatable_jit(enrich), []
    for start in range(0, len(clicks), _HOTELS_PER_CHUNK):
        rows = slice(start, start + _HOTELS_PER_CHUNK)
        chunks.append(compiled(kernels._asdict(), clicks[rows], attributes.select(rows)))
    return np.concatenate(chunks)
