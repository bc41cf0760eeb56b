"""The reranker: a small network that multiplies each candidate's probability by a factor."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxtrip.core.numerics.dense import dense
from jaxtrip.core.reranking.adam import Params, minimise
from jaxtrip.core.vocabulary import UNKNOWN

_HIDDEN, _L2_PENALTY, _LEARNING_RATE = 32, 2.0, 0.03
_PREFIXES_PER_STEP = 256


class RerankerInputs(NamedTuple):
    """The counts' candidates and the model's own top items, with all that is known of each."""

    items: Int[Any, "prefix candidate"]
    probabilities: Float[Any, "prefix candidate"]
    features: Float[Any, "prefix candidate feature"]


class Reranker(nn.Module):
    """One hidden layer, with a skip connection."""

    @nn.compact
    def __call__(self, features: Float[Array, "*any feature"]) -> Float[Array, "*any"]:
        """The log of the factor on each candidate's probability. Untrained, it is 0."""
        layer = dense(_HIDDEN, "float32", "Dense_0", nn.initializers.lecun_normal())
        hidden = nn.gelu(layer(features))
        both = jnp.concatenate([features, hidden], axis=-1)
        return 2 * nn.Dense(1, kernel_init=nn.initializers.zeros, name="Dense_1")(both)[..., 0]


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


def log_factors(params: Params, inputs: RerankerInputs) -> Array:
    """Of each candidate. A reranker reads as many of the features as it was fitted to."""
    features = inputs.features[..., : len(params["params"]["Dense_0"]["kernel"])].astype(float)
    return jnp.asarray(Reranker().apply(params, features)) * (inputs.items != UNKNOWN)


def total_probability(probabilities: Array, factors: Array) -> Array:
    """What all the probabilities sum to, once the candidates' have their factors."""
    of_other_items = jnp.maximum(1 - probabilities.sum(axis=1), 1e-6)
    return of_other_items + (probabilities * factors).sum(axis=1)


def _loss(params: Params, batch: tuple[RerankerInputs, Array]) -> Array:
    inputs, targets = batch
    logs = log_factors(params, inputs)
    of_target = (logs * (inputs.items == targets[:, None])).sum(axis=1)
    return (jnp.log(total_probability(inputs.probabilities, jnp.exp(logs))) - of_target).mean()
