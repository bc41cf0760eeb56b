"""What the reranker is given of a trip's candidates, and what its factors do to them."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxtrip.core.reranking.network import RerankerInputs, log_factors, total_probability
from jaxtrip.trips.model.weights import Params
from jaxtrip.trips.reranking.features import CandidateFeatures

MODEL_CANDIDATES = 32
"""The model's own best items join the counts' candidates. Otherwise the reranker could raise only
what the counts know, and would push new items off the list."""
_TRAVELLER_SHARE = 0.75
_LEAST_FACTOR_IF_NEW = 0.3
"""Held-out trips cannot tell a place that has just opened from one that nobody wants."""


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
    factors = jnp.exp(log_factors(params, inputs))
    factors = jnp.maximum(factors, _LEAST_FACTOR_IF_NEW * (item_stays[inputs.items] == 0))
    total = total_probability(inputs.probabilities, factors)
    return inputs.probabilities * factors / total[:, None], _model_share(counted) / total


def _model_share(counted: CandidateFeatures) -> Array:
    if counted.traveller_probabilities is None:
        return jnp.ones(len(counted.items))
    return 1 - _TRAVELLER_SHARE * jnp.sum(counted.traveller_probabilities, axis=1)


def _scaled_log(probabilities: Array) -> Array:
    return jnp.log(probabilities + 1e-9)[..., None] / 4 + 1.5
