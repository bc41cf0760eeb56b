"""The reranker: a small network that multiplies each candidate's probability by a factor."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxtrip.core.vocabulary import UNKNOWN
from jaxtrip.trips.model.weights import Params
from jaxtrip.trips.reranking.adam import minimise
from jaxtrip.trips.reranking.features import CandidateFeatures

_MODEL_CANDIDATES = 32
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
        hidden = nn.gelu(nn.Dense(_HIDDEN)(features))
        both = jnp.concatenate([features, hidden], axis=-1)
        return 2 * nn.Dense(1, kernel_init=nn.initializers.zeros)(both)[..., 0]


def blend(
    counted: CandidateFeatures, probabilities: Float[Array, "prefix item"]
) -> Float[Array, "prefix item"]:
    """The model's probabilities mixed with the traveller network's, if there is one."""
    if counted.traveller_probabilities is None:
        return probabilities
    added = _TRAVELLER_SHARE * counted.traveller_probabilities
    cells = jnp.arange(len(added))[:, None], counted.items
    return (probabilities * (1 - added.sum(axis=1, keepdims=True))).at[cells].add(added)


def gather_inputs(
    counted: CandidateFeatures,
    of_model: Float[Array, "prefix item"],
    item_stays: Int[Array, " item"],
) -> RerankerInputs:
    """Adds the model's top items to the counts' candidates, and its probabilities to the features.

    Without them the reranker could raise only what the counts know, and would push new items off
    the list.
    """
    probabilities = blend(counted, of_model)
    uncounted = probabilities.at[jnp.arange(len(probabilities))[:, None], counted.items].set(0)
    top_values, top_items = jax.lax.top_k(uncounted, min(_MODEL_CANDIDATES, uncounted.shape[1]))
    items = jnp.hstack([counted.items, jnp.where(top_values > 0, top_items, UNKNOWN)])
    of_candidates = jnp.take_along_axis(probabilities, items, axis=1)
    padding = (0, 0), (0, top_items.shape[1]), (0, 0)
    features = [
        jnp.pad(counted.item_features, padding),
        jnp.repeat(counted.prefix_features[:, None], items.shape[1], axis=1),
        jnp.log1p(item_stays[items])[..., None] / 4,
        _scaled_log(of_candidates),
        jnp.repeat(counted.last_features[:, None], items.shape[1], axis=1),
    ]
    if counted.traveller_features is not None:
        features.append(_scaled_log(jnp.take_along_axis(of_model, items, axis=1)))
        features.append((item_stays[items] == 0)[..., None])
        features.append(jnp.pad(counted.traveller_features, padding))
    return RerankerInputs(items, of_candidates, jnp.concatenate(features, axis=-1))


def rerank(
    params: Params,
    counted: CandidateFeatures,
    of_model: Float[Array, "prefix item"],
    item_stays: Int[Array, " item"],
) -> Float[Array, "prefix item"]:
    """The probabilities of all items, after the candidates' factors and renormalising."""
    inputs = gather_inputs(counted, of_model, item_stays)
    factors = jnp.exp(_log_factors(params, inputs))
    factors = jnp.maximum(factors, _LEAST_FACTOR_IF_NEW * (item_stays[inputs.items] == 0))
    cells = jnp.arange(len(factors))[:, None], inputs.items
    reranked = blend(counted, of_model).at[cells].set(inputs.probabilities * factors)
    return reranked / _total(inputs.probabilities, factors)[:, None]


def fit(
    inputs: RerankerInputs, targets: np.ndarray, usable: np.ndarray, shrinkage: float = 1.0
) -> Params:
    """Maximises the likelihood of the `usable` targets. `shrinkage` scales the penalty."""
    size, rows = len(inputs.items), np.flatnonzero(usable)
    # With nothing usable, no steps are taken and the reranker changes nothing.
    steps = np.clip(size // 16, 200, 2000) if len(rows) else 0
    batches = np.random.default_rng(0).choice(rows, (steps, _PREFIXES_PER_STEP))
    params = dict(jax.jit(Reranker().init)(jax.random.key(0), inputs.features[:1]))
    penalty = shrinkage * _L2_PENALTY / max(len(rows), 1)
    data = inputs, np.resize(targets, size)
    return minimise(_loss, params, data, batches, _LEARNING_RATE, penalty)


def _scaled_log(probabilities: Array) -> Array:
    return jnp.log(probabilities + 1e-9)[..., None] / 4 + 1.5


def _log_factors(params: Params, inputs: RerankerInputs) -> Array:
    features = inputs.features[..., : len(params["params"]["Dense_0"]["kernel"])]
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
