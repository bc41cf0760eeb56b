"""Bayesian personalised ranking (Rendle and others, 2009), with Agoda's same-city negatives."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy.sparse import csr_array

from jaxtrip.core.numerics.sparse import count_pairs, normalize_rows
from jaxtrip.data.events import Events
from jaxtrip.hotels.config import BPR
from jaxtrip.hotels.methods.users import UsersState, histories, user_hotel_counts
from jaxtrip.hotels.model.embedding import Embedding, pooling_weights, to_unit_length
from jaxtrip.hotels.model.inventory import Inventory
from jaxtrip.hotels.training.adagrad import (
    Params,
    RowBatch,
    batch_size_for,
    initial_table,
    market_decays,
    shuffled_batches,
    train_adagrad,
)
from jaxtrip.hotels.training.inputs import FitInputs
from jaxtrip.hotels.training.sampling import NegativeSampler

_NEGATIVES, _SMOOTHING_STEPS, _USUAL_MARKET = 4, 4, 300
_MAX_BATCH_SIZE = 4096


@dataclasses.dataclass(frozen=True, eq=False)
class BPRState(UsersState):
    """What it takes to fold a new session in."""

    scale: float
    """The factor that best turns a user's pooled hotels into that user's trained vector."""


class _BPRData(NamedTuple):
    decays: np.ndarray
    """[example, 1]"""
    bias: np.ndarray
    """[example, hotel], with the positive hotel first."""
    weights: np.ndarray
    """[example, negative]"""


def ranking_loss(
    users: Float[Array, "example width"],
    hotels: Float[Array, "example hotel width"],
    bias: Float[Array, "example hotel"] | np.ndarray,
    weights: Float[Array, "example negative"] | np.ndarray,
) -> Float[Array, ""]:
    """Σ weight · -log sigmoid(the first hotel's score - a negative's), for score = u · h + bias."""
    scores = (users[:, None] * hotels).sum(axis=-1) + bias
    positive, negatives = scores[:, :1], scores[:, 1:]
    return (weights * jax.nn.softplus(negatives - positive)).sum()


def fit(config: BPR, inputs: FitInputs) -> Embedding[BPRState]:
    """Learns users and hotels such that each user's hotels outscore drawn ones."""
    inventory = inputs.inventory
    users, counts = user_hotel_counts(inputs)
    user_of_example, hotel_of_example = counts.tocoo().coords
    is_learned, has_weights = inventory.counts > 0, "weight" in inputs.events.frame
    market_of = inventory.market_of if config.same_market else np.zeros_like(inventory.market_of)
    sampler = NegativeSampler(inventory.counts, market_of, power=0)
    # Singling hotels out of a large market takes longer vectors.
    largeness = np.maximum(np.bincount(market_of, is_learned) / _USUAL_MARKET, 1).astype(np.float32)
    decays = market_decays(config.decay, market_of, is_learned) * largeness**-0.25
    batch_size = batch_size_for(counts.nnz, _MAX_BATCH_SIZE)
    # Popularity is known already, and a rare hotel's few examples would learn it badly.
    bias = inventory.log_counts

    def batches(rng: np.random.Generator) -> Iterator[RowBatch[_BPRData]]:
        for examples in shuffled_batches(rng, counts.nnz, batch_size):
            batch_users, positives = user_of_example[examples], hotel_of_example[examples]
            negatives = sampler.within(rng, market_of[positives], _NEGATIVES)
            times_seen = counts[batch_users.repeat(_NEGATIVES), negatives.ravel()]
            weights = (times_seen.reshape(negatives.shape) == 0) / np.float32(_NEGATIVES)
            if has_weights:
                weights *= counts.data[examples, None]
            hotels = np.c_[positives, negatives]
            data = _BPRData(decays[market_of[positives], None], bias[hotels], weights)
            yield RowBatch({"users": batch_users, "hotels": hotels}, data, batch_size)

    rng = np.random.default_rng([config.seed, 0])
    # From random vectors, a user of two or three clicks takes too many epochs to link them. A few
    # steps of averaging over the graph start them off near each other.
    vectors = initial_table(rng, len(inventory), config.width)
    to_users, to_hotels = normalize_rows(counts.sign()), normalize_rows(csr_array(counts.T).sign())
    for _ in range(_SMOOTHING_STEPS):
        vectors = to_unit_length(_centred(to_hotels @ (to_users @ vectors), market_of, is_learned))
    vectors *= 2 * largeness[market_of, None] ** 0.15
    if earlier := inputs.earlier:
        earlier.fill(vectors, inventory.hotels, earlier.embedding.vectors)
    params = {"users": (to_users @ vectors).astype("f"), "hotels": vectors.astype("f")}
    squares = {}
    if earlier:
        earlier.fill_terms(params["users"], users)
        squares = {"hotels": earlier.squares(inventory.hotels)}
    settings = dataclasses.replace(config, epochs=inputs.epochs(config.epochs))
    tables = "users", "hotels"
    params = train_adagrad(inputs.runner, params, tables, _loss, batches, settings, squares)
    # The loss sees only differences within a market, so the market's mean is free. At zero, the
    # first gradient for a new user points to the mean of that user's hotels.
    vectors = _centred(params["hotels"], market_of, is_learned)
    directions = pooling_weights(counts.sign()) @ vectors
    scale = (directions * params["users"]).sum() / (np.square(directions).sum() + 1e-20)
    return Embedding.of(
        vectors,
        bias=bias,
        is_learned=is_learned,
        state=BPRState(float(scale), histories=histories(inputs, users)),
        terms=users,
        term_vectors=params["users"],
    )


def profiles(
    config: BPR, embedding: Embedding[BPRState], inventory: Inventory, events: Events
) -> np.ndarray:
    """Folds sessions in: along the loss's first gradient, as far as the trained users went."""
    return embedding.state.scale * embedding.pooled_profiles(inventory.interests(events))


def _loss(params: Params, data: _BPRData) -> Array:
    users, hotels = params["users"], params["hotels"]
    penalty = data.decays * (jnp.square(users) + jnp.square(hotels[:, 0]))
    return ranking_loss(users, hotels, data.bias, data.weights) + penalty.sum()


def _centred(vectors: np.ndarray, market_of: np.ndarray, is_learned: np.ndarray) -> np.ndarray:
    shape = market_of.max() + 1, len(market_of)
    members = count_pairs(market_of[is_learned], np.flatnonzero(is_learned), shape)
    market_means = normalize_rows(members) @ vectors
    return vectors - market_means[market_of]
