"""Skip-gram with negative sampling, over any pairs of tokens."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PyTree

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.memory import release_memory
from jaxtrip.hotels.config import SkipGram
from jaxtrip.hotels.training.adagrad import (
    Params,
    RowBatch,
    batch_size_for,
    initial_table,
    market_decays,
    train_adagrad,
)
from jaxtrip.hotels.training.epochs import EpochRunner
from jaxtrip.hotels.training.sampling import NegativeSampler, Pairs, in_blocks

INPUTS, OUTPUTS = "inputs", "outputs"
"""The names of the two tables among the params."""
_DRAWS = 8
"""Drawn for each block and kind of negative, and weighted to stand for the number asked for."""
_MAX_BLOCKS_PER_STEP = 512
_COUNT_POWER = 0.75


class CentreEncoder(NamedTuple):
    """A network that makes a centre's vector from its row of the input table and its features."""

    initial_params: dict[str, np.ndarray]
    features: Callable[[np.ndarray, np.random.Generator], PyTree]
    """Looks up the features of some centres, outside the compiled step."""
    encode: Callable[[Params, PyTree], Array]
    """From the params, with the centres' rows as `INPUTS`, and the features to the vectors."""


class Anchors(NamedTuple):
    """Frozen vectors that the centres are drawn to, each with a weight."""

    vectors: np.ndarray
    weights: np.ndarray


class Continued(NamedTuple):
    """Where an earlier fit left off."""

    fill: Callable[[dict[str, np.ndarray]], None]
    """Writes what it learned into the initial params."""
    squares: np.ndarray
    """Adagrad's, of each token."""


class SkipGramResult(NamedTuple):
    """The two trained tables, [token, width], and the params of any `CentreEncoder`."""

    inputs: np.ndarray
    outputs: np.ndarray
    encoder_params: dict[str, np.ndarray]
    is_learned: np.ndarray
    """Whether each token was the context of any positive pair."""


class _SkipGramData(NamedTuple):
    centres: np.ndarray
    """[block, pair]"""
    weights: np.ndarray
    """[block, pair]"""
    negatives: np.ndarray
    """[block, negative]"""
    decays: np.ndarray
    """[block, 1]"""
    features: PyTree | None
    anchors: Anchors | None


@jax.custom_jvp
def _softplus(scores: Array) -> Array:
    """`jax.nn.softplus` uses log1p, which XLA does not vectorise on a CPU."""
    return jnp.maximum(scores, 0) + jnp.log(1 + jnp.exp(-jnp.abs(scores)))


_softplus.defjvps(lambda tangent, _, scores: tangent * jax.nn.sigmoid(scores))


def pair_loss(
    centres: Float[Array, "block pair width"],
    contexts: Float[Array, "block pair width"],
    weights: Float[Array, "block pair"] | np.ndarray,
    negatives: Float[Array, "block negative width"],
    negative_weights: Float[Array, "block pair negative"],
    shift: float,
) -> Float[Array, ""]:
    """Σ weight · (-log sigmoid(s(context)) - Σ negative's weight · log sigmoid(-s(negative))).

    Here s(x) is centre · x - shift. In a pair of negative weight the context counts as a negative,
    and the drawn ones do not count.
    """
    context_scores = (centres * contexts).sum(axis=-1) - shift
    negative_losses = _softplus(jnp.einsum("bpw,bnw->bpn", centres, negatives) - shift)
    negative_loss = jnp.maximum(weights, 0) * (negative_weights * negative_losses).sum(axis=-1)
    context_loss = jnp.abs(weights) * _softplus(-jnp.sign(weights) * context_scores)
    return (context_loss + negative_loss).sum()


def distances(vectors: Array, anchors: Array | np.ndarray) -> Array:
    """Euclidean distances, not squared, with a gradient of 0 where the two coincide."""
    return jnp.sqrt(jnp.square(vectors - anchors).sum(axis=-1) + 1e-12)


def train_skipgram(
    pairs: list[Pairs],
    market_of: np.ndarray,
    config: SkipGram,
    runner: EpochRunner,
    *,
    market_negatives: float = 0,
    counts: np.ndarray | None = None,
    encoder: CentreEncoder | None = None,
    anchors: Anchors | None = None,
    continued: Continued | None = None,
) -> SkipGramResult:
    """Learns an input and an output vector for each token.

    Args:
        pairs: What to learn from. The list is emptied, so that they are not in memory twice.
        market_of: Each token's market.
        config: The settings.
        runner: Runs the epochs.
        market_negatives: Negatives from the centre's market for each pair, beside the config's.
        counts: How common each token is as a negative. By default, as it is as a context.
        encoder: Makes the centres' vectors. By default they are the rows of the input table.
        anchors: A vector and a weight for each token, to align to.
        continued: What to go on from.
    """
    rng = np.random.default_rng([config.seed, 0])
    context_counts = np.zeros(len(market_of), int)
    for part in pairs:
        np.add.at(context_counts, part.contexts[part.weights > 0], 1)
    del part
    is_learned = context_counts > 0
    if not is_learned.any():
        raise JaxtripError("no session has two different items, so there is nothing to learn from")
    if not config.negatives and not market_negatives:
        raise JaxtripError("skip-gram needs negatives, from everywhere or from the market")
    sampler = NegativeSampler(context_counts if counts is None else counts, market_of, _COUNT_POWER)
    release_memory()
    blocks, markets = in_blocks(pairs, market_of)
    release_memory()
    decays = market_decays(config.decay, market_of, is_learned)
    if not market_negatives:  # Then all hotels compete, as in one large market.
        decays[:] = market_decays(config.decay, np.zeros_like(market_of), is_learned)
    blocks_per_step = batch_size_for(len(markets), _MAX_BLOCKS_PER_STEP)
    wanted = np.array([config.negatives, market_negatives], np.float32)
    draw_weights = np.repeat(wanted / _DRAWS, _DRAWS)
    is_used = draw_weights > 0
    # The score of an unrelated pair. Left to the vectors, it would be learned against the decay.
    shift = float(np.log(market_negatives or config.negatives))

    def batches(rng: np.random.Generator) -> Iterator[RowBatch[_SkipGramData]]:
        order = rng.permutation(len(markets))
        for start in range(0, len(order), blocks_per_step):
            # The last step repeats blocks at no weight, so that every step has one shape.
            chosen = np.resize(order[start : start + blocks_per_step], blocks_per_step)
            centres, weights = blocks.centres[chosen], blocks.weights[chosen].astype(np.float32)
            weights[len(order) - start :] = 0
            from_anywhere = sampler.anywhere(rng, (blocks_per_step, _DRAWS))
            from_market = sampler.within(rng, markets[chosen], _DRAWS)
            negatives = np.hstack([from_anywhere, from_market])[:, is_used]
            data = _SkipGramData(
                centres,
                weights,
                negatives,
                decays[markets[chosen], None],
                encoder.features(centres, rng) if encoder else None,
                Anchors(anchors.vectors[centres], anchors.weights[centres]) if anchors else None,
            )
            outputs = blocks.contexts[chosen], negatives
            yield RowBatch({INPUTS: centres, OUTPUTS: outputs}, data, np.abs(weights).sum())

    def loss(params: Params, data: _SkipGramData) -> Array:
        centres = encoder.encode(params, data.features) if encoder else params[INPUTS]
        contexts, negatives = params[OUTPUTS]
        # A hotel is never its own context, so as its own negative it would only be pushed away.
        is_other = data.centres[..., None] != data.negatives[:, None]
        negative_weights = jnp.where(is_other, draw_weights[is_used][None, None], 0)
        penalties = data.decays * (jnp.square(centres) + jnp.square(contexts)).sum(axis=-1)
        if data.anchors:
            penalties += data.anchors.weights * distances(centres, data.anchors.vectors)
        data_loss = pair_loss(centres, contexts, data.weights, negatives, negative_weights, shift)
        return data_loss + (jnp.abs(data.weights) * penalties).sum()

    # Pairs run both ways, and tables that start alike find that sooner.
    params = dict.fromkeys((INPUTS, OUTPUTS), initial_table(rng, len(market_of), config.width))
    if encoder:
        params |= encoder.initial_params
    squares = {}
    if continued:
        params[OUTPUTS] = params[OUTPUTS].copy()
        continued.fill(params)
        # Every token has trained the encoder.
        squares = dict.fromkeys(params, np.asarray(continued.squares.sum()))
        squares |= dict.fromkeys((INPUTS, OUTPUTS), continued.squares)
    params = train_adagrad(runner, params, (INPUTS, OUTPUTS), loss, batches, config, squares)
    inputs, outputs = params.pop(INPUTS), params.pop(OUTPUTS)
    return SkipGramResult(inputs, outputs, params, is_learned)
