"""Bayesian personalised ranking (Rendle and others, 2009), with Agoda's same-city negatives."""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxtrip.core.sparse import count_pairs, shares
from jaxtrip.data.events import Events
from jaxtrip.hotels.config import BPR
from jaxtrip.hotels.descent import Batch, descend, initial_table, market_decays
from jaxtrip.hotels.embedding import Embedding, Lesson, pooled
from jaxtrip.hotels.inventory import Inventory
from jaxtrip.hotels.sampling import Negatives
from jaxtrip.hotels.users import histories

_RIVALS = 4
_STEPS_PER_EPOCH, _LARGEST_BATCH = 32, 4096


def ranking_loss(
    users: Float[Array, "triple width"],
    hotels: Float[Array, "triple hotel width"],
    bias: Float[Array, "triple hotel"],
    weights: Float[Array, "triple rival"],
) -> Float[Array, ""]:
    """Σ weight · -log sigmoid(the first hotel's score - a rival's), with score = u · h + bias."""
    scores = (users[:, None] * hotels).sum(axis=-1) + bias
    return (weights * jax.nn.softplus(scores[:, 1:] - scores[:, :1])).sum()


def fit(config: BPR, lesson: Lesson) -> Embedding:
    (users, counts), inventory = histories(lesson), lesson.inventory
    markets = inventory.market_of * config.same_market
    negatives, (owners, chosen) = Negatives(inventory.counts, markets, 0), counts.tocoo().coords
    size = int(np.clip(counts.nnz // _STEPS_PER_EPOCH, 1, _LARGEST_BATCH))
    # Popularity is known already, and a rare hotel's few triples would learn it badly.
    bias, decays = inventory.log_counts, market_decays(config.decay, markets, inventory.counts > 0)

    def batches(rng: np.random.Generator) -> Iterator[Batch]:
        order = np.resize(rng.permutation(counts.nnz), (-(-counts.nnz // size), size))
        for own in order:
            rivals = negatives.within(rng, markets[chosen[own]], _RIVALS)
            unseen = counts[owners[own].repeat(_RIVALS), rivals.ravel()].reshape(rivals.shape) == 0
            hotels = np.c_[chosen[own], rivals]
            data = decays[markets[hotels[:, :1]]], bias[hotels], unseen / np.float32(_RIVALS)
            yield Batch({"users": owners[own], "hotels": hotels}, data, size)

    def loss(params: dict[str, Array], data: Any) -> Array:
        penalty = data[0] * (jnp.square(params["users"]) + jnp.square(params["hotels"][:, 0]))
        return ranking_loss(params["users"], params["hotels"], *data[1:]) + penalty.sum()

    rng, sizes = (
        np.random.default_rng([config.seed, 0]),
        zip(("users", "hotels"), counts.shape, strict=True),
    )
    params = {name: initial_table(rng, rows, config.width) for name, rows in sizes}
    params = descend(lesson.epochs, params, list(params), loss, batches, config)
    learned = inventory.counts > 0
    members = markets[learned], np.flatnonzero(learned)
    centres = shares(count_pairs(*members, (markets.max() + 1, len(markets)))) @ params["hotels"]
    # Triples see only differences between rivals, so their mean is free. At zero, the loss's first
    # gradient for a new user points to the mean of that user's hotels.
    hotels = params["hotels"] - centres[markets]
    ways = pooled(counts.sign()) @ hotels
    own = {"scale": float((ways * params["users"]).sum() / (np.square(ways).sum() + 1e-20))}
    return Embedding.of(
        hotels, None, bias, learned, terms=users, term_vectors=params["users"], own=own
    )


def profiles(config: BPR, embedding: Embedding, inventory: Inventory, events: Events) -> np.ndarray:
    """Folds sessions in: along the loss's first gradient, as far as the trained users went."""
    return embedding.own["scale"] * embedding.mean_profiles(inventory.interests(events))
