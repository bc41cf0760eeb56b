"""The reranker: a small network that multiplies each candidate's probability by a factor."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxtrip.core.vocabulary import UNKNOWN
from jaxtrip.trips.model.dense import dense
from jaxtrip.trips.model.weights import Params
from jaxtrip.trips.reranking.adam import minimise
from jaxtrip.trips.reranking.features import CandidateFeatures

MODEL_CANDIDATES = 32
"""The model's own best items join the counts' candidates. Otherwise the reranker could raise only
what the counts know, and would push new items off the list."""
_HIDDEN, _L2_PENALTY, _LEARNING_RATE = 32, 2.0, 0.03
_PREFIXES_PER_STEP = 256
_TRAVELLER_SHARE = 0.75
_LEAST_FACTOR_IF_NEW = 0.3
"""Held-out trips cannot tell a place that has just opened from one that nobody wants."""


class RerankerInputs(NamedTuple):
    """The counts' candidates and the model's own top items, with all that is known of each."""

    items: Int[Array, "prefix candidate"]
    probabilities: Float[Array, "prefix candidate"]
    features: Float[Array, "prefix candidate feature"]


class Reranker(nn.Module):
    """One hidden layer, with a skip connection."""

    @nn.compact
    def __call__(self, features: Float[Array, "*any feature"]) -> Float[Array, "*any"]:
        """The log of the factor on each candidate's probability. Untrained, it is 0."""
        layer = dense(_HIDDEN, "float32", "Dense_0", nn.initializers.lecun_normal())
        hidden = nn.gelu(layer(features))
        both = jnp.concatenate([features, hidden], axis=-1)
        return 2 * nn.Dense(1, kernel_init=nn.initializers.zeros, name="Dense_1")(both)[..., 0]


def gather_inputs(
    counted: CandidateFeatures,
    items: Int[Array, "prefix candidate"],
    of_model: Float[Array, "prefix candidate"],
    item_stays: Int[Array, " item"],
) -> RerankerInputs:
    """`items` are the counts' candidates and then the model's, and `of_model` their probabilities.

    Those are mixed with the traveller network's, if there is one.
    """
    padding = (0, 0), (0, items.shape[1] - counted.items.shape[1]), (0, 0)
    of_candidates = of_model * _model_share(counted)[:, None]
    if counted.traveller_probabilities is not None:
        of_candidates += _TRAVELLER_SHARE * jnp.pad(counted.traveller_probabilities, padding[:2])
    features = [
        jnp.pad(counted.item_features, padding),
        jnp.repeat(counted.prefix_features[:, None], items.shape[1], axis=1),
        jnp.log1p(item_stays[items])[..., None] / 4,
        _scaled_log(of_candidates),
        jnp.repeat(counted.last_features[:, None], items.shape[1], axis=1),
    ]
    if counted.traveller_features is not None:
        features.append(_scaled_log(of_model))
        features.append((item_stays[items] == 0)[..., None])
        features.append(jnp.pad(counted.traveller_features, padding))
    # On a CPU, joining them along their short last axis is much slower.
    joined = jax.lax.optimization_barrier(jnp.vstack([jnp.moveaxis(x, -1, 0) for x in features]))
    return RerankerInputs(items, of_candidates, jnp.moveaxis(joined, 0, -1))


def rerank(
    params: Params,
    counted: CandidateFeatures,
    inputs: RerankerInputs,
    item_stays: Int[Array, " item"],
) -> tuple[Float[Array, "prefix candidate"], Float[Array, " prefix"]]:
    """The candidates' probabilities, and the factor on the model's for every other item."""
    factors = jnp.exp(_log_factors(params, inputs))
    factors = jnp.maximum(factors, _LEAST_FACTOR_IF_NEW * (item_stays[inputs.items] == 0))
    total = _total(inputs.probabilities, factors)
    return inputs.probabilities * factors / total[:, None], _model_share(counted) / total


def fit(
    inputs: RerankerInputs, targets: np.ndarray, usable: np.ndarray, shrinkage: float = 1.0
) -> Params:
    """Maximises the likelihood of the `usable` targets. `shrinkage` scales the penalty."""
    # Where the candidates have all the probability, a target that the model cannot give would only
    # shrink them all, until they no longer sum to 1.
    items, probabilities = (np.asarray(array)[: len(targets)] for array in inputs[:2])
    is_in_reach = (items == targets[:, None]).any(axis=1) | (probabilities.sum(axis=1) < 0.9999)
    size, rows = len(inputs.items), np.flatnonzero(usable & is_in_reach)
    # With nothing usable, no steps are taken and the reranker changes nothing.
    steps = np.clip((1 << len(rows).bit_length()) // 16, 200, 2000) if len(rows) else 0
    batches = np.random.default_rng(0).choice(rows, (steps, _PREFIXES_PER_STEP))
    params = dict(jax.jit(Reranker().init)(jax.random.key(0), inputs.features[:1].astype(float)))
    penalty = shrinkage * _L2_PENALTY / max(len(rows), 1)
    data = inputs, np.resize(targets, size)
    return minimise(_loss, params, data, batches, _LEARNING_RATE, penalty)


def _model_share(counted: CandidateFeatures) -> Array:
    if counted.traveller_probabilities is None:
        return jnp.ones(len(counted.items))
    return 1 - _TRAVELLER_SHARE * jnp.sum(counted.traveller_probabilities, axis=1)


def _scaled_log(probabilities: Array) -> Array:
    return jnp.log(probabilities + 1e-9)[..., None] / 4 + 1.5


def _log_factors(params: Params, inputs: RerankerInputs) -> Array:
    features = inputs.features[..., : len(params["params"]["Dense_0"]["kernel"])].astype(float)
    return jnp.asarray(Reranker().apply(params, features)) * (inputs.items != UNKNOWN)


def _total(probabilities: Array, factors: Array) -> Array:
    """What all the probabilities sum to, once the candidates' have their factors."""
    of_other_items = jnp.maximum(1 - probabilities.sum(axis=1), 1e-6)
    return of_other_items + (probabilities * factors).sum(axis=1)


def _loss(params: Params, batch: tuple[RerankerInputs, Array]) -> Array:
    inputs, targets = batch
    log_factors = _log_factors(params, inputs)
    of_target = (log_factors * (inputs.items == targets[:, None])).sum(axis=1)
    return (jnp.log(_total(inputs.probabilities, jnp.exp(log_factors))) - of_target).mean()
