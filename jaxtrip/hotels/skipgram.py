"""Skip-gram with negative sampling, over any pairs of tokens."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxtrip.core.errors import JaxtripError
from jaxtrip.hotels.config import SkipGram
from jaxtrip.hotels.descent import Batch, Epochs, descend, initial_table, market_decays
from jaxtrip.hotels.sampling import BLOCK, Negatives, Pairs, in_blocks

INPUTS, OUTPUTS = "inputs", "outputs"
_RIVALS = 8
"""Drawn for each block and kind of negative, and weighed to stand for the number asked for."""
_STEPS_PER_EPOCH, _MOST_BLOCKS = 32, 512
_FLATTENING = 0.75


def pair_loss(
    centres: Float[Array, "block pair width"],
    contexts: Float[Array, "block pair width"],
    weights: Float[Array, "block pair"],
    rivals: Float[Array, "block rival width"],
    rival_weights: Float[Array, "block pair rival"],
    shift: float,
) -> Float[Array, ""]:
    """Σ weight · (-log sigmoid(s(context)) - Σ rival weight · log sigmoid(-s(rival))).

    Here s(x) is centre · x - shift. A pair of negative weight counts as a rival does.
    """
    own = (centres * contexts).sum(axis=-1) - shift
    others = jax.nn.softplus(jnp.einsum("bpw,brw->bpr", centres, rivals) - shift)
    against = jnp.maximum(weights, 0) * (rival_weights * others).sum(axis=-1)
    return (jnp.abs(weights) * jax.nn.softplus(-jnp.sign(weights) * own) + against).sum()


@dataclasses.dataclass(frozen=True)
class Tower:
    """How a centre's vector is made from its row. By default it is the row."""

    params: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    describe: Callable[[np.ndarray, np.random.Generator], Any] = lambda centres, rng: None
    """What `encode` is to know of some centres."""
    encode: Callable[[dict[str, Array], Any], Array] = lambda params, described: params[INPUTS]


@dataclasses.dataclass(frozen=True)
class Anchor:
    """Frozen vectors that the centres are drawn to, each with its own weight."""

    vectors: np.ndarray
    weights: np.ndarray


def distances(vectors: Array, anchors: Array) -> Array:
    """Euclidean and not squared, with a gradient of 0 where they coincide."""
    return jnp.sqrt(jnp.square(vectors - anchors).sum(axis=-1) + 1e-12)


def fit(
    pairs: Pairs,
    market_of: np.ndarray,
    config: SkipGram,
    epochs: Epochs,
    market_negatives: float = 0,
    tower: Tower | None = None,
    anchor: Anchor | None = None,
    counts: np.ndarray | None = None,
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The params, and whether each token was in any pair. `counts` weigh the negatives."""
    size, tower, rng = len(market_of), tower or Tower(), np.random.default_rng([config.seed, 0])
    paired = np.bincount(pairs.contexts[pairs.weights > 0], minlength=size)
    if not paired.any():
        raise JaxtripError("no session has two different items, so there is nothing to learn from")
    if not config.negatives and not market_negatives:
        raise JaxtripError("skip-gram needs negatives, from everywhere or from the market")
    negatives = Negatives(paired if counts is None else counts, market_of, _FLATTENING)
    places, markets = in_blocks(pairs, market_of, rng)
    centres, contexts = pairs.centres[places], pairs.contexts[places]
    weights = np.where(places < 0, np.float16(0), pairs.weights[places])
    del pairs, places
    decays = market_decays(config.decay, market_of, paired > 0)
    if not market_negatives:  # Then all hotels are rivals, as in one large market.
        decays[:] = market_decays(config.decay, market_of * 0, paired > 0)
    per_step = int(np.clip(len(centres) // _STEPS_PER_EPOCH, 1, _MOST_BLOCKS))
    kinds = np.repeat(np.array([config.negatives, market_negatives], "f") / _RIVALS, _RIVALS)
    # The score of an unrelated pair. Left to the vectors, it would be learned against the decay.
    shift = float(np.log(market_negatives or config.negatives))

    def batches(rng: np.random.Generator) -> Iterator[Batch]:
        order = rng.permutation(len(centres))
        for start in range(0, len(order), per_step):
            blocks = np.resize(order[start : start + per_step], per_step)
            own, weighed = centres[blocks], weights[blocks].astype(np.float32)
            weighed[len(order) - start :] = 0
            rivals = np.hstack(
                [
                    negatives.anywhere(rng, (per_step, _RIVALS)),
                    negatives.within(rng, markets[blocks], _RIVALS),
                ]
            )[:, kinds > 0]
            pull = anchor and (anchor.vectors[own], anchor.weights[own])
            data = (
                weighed,
                decays[markets[blocks], None],
                own,
                rivals,
                tower.describe(own, rng),
                pull,
            )
            rows = {INPUTS: own, OUTPUTS: np.hstack([contexts[blocks], rivals])}
            yield Batch(rows, data, np.abs(weighed).sum())

    def loss(params: dict[str, Array], data: Any) -> Array:
        weighed, decay, own, rivals, described, pull = data
        vectors, (others, drawn) = tower.encode(params, described), _split(params[OUTPUTS])
        # A hotel is never its own context, so as its own negative it would only be pushed away.
        rival_weights = kinds[kinds > 0][None, None] * (own[..., None] != rivals[:, None])
        costs = decay * (jnp.square(vectors) + jnp.square(others)).sum(axis=-1)
        if pull:
            costs += pull[1] * distances(vectors, pull[0])
        fitting = pair_loss(vectors, others, weighed, drawn, rival_weights, shift)
        return fitting + (jnp.abs(weighed) * costs).sum()

    # Pairs run both ways, and tables that start alike find that sooner.
    params = dict.fromkeys((INPUTS, OUTPUTS), initial_table(rng, size, config.width)) | tower.params
    return descend(epochs, params, (INPUTS, OUTPUTS), loss, batches, config), paired > 0


def _split(outputs: Array) -> tuple[Array, Array]:
    return outputs[:, :BLOCK], outputs[:, BLOCK:]
