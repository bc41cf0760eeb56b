"""The reranker: a small network that multiplies each candidate's probability by a factor."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int

from jaxtrip.core.vocabulary import UNKNOWN
from jaxtrip.trips.model.weights import Params
from jaxtrip.trips.reranking.features import CandidateFeatures

_MODEL_CANDIDATES = 32
_HIDDEN, _L2_PENALTY, _LEARNING_RATE = 32, 2.0, 0.03
_PREFIXES_PER_STEP = 256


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


def gather_inputs(
    counted: CandidateFeatures,
    probabilities: Float[Array, "prefix item"],
    item_stays: Int[Array, " item"],
) -> RerankerInputs:
    """Adds the model's top items to the counts' candidates, and its probabilities to the features.

    Without them the reranker could raise only what the counts know, and would push new items off
    the list.
    """
    uncounted = probabilities.at[jnp.arange(len(probabilities))[:, None], counted.items].set(0)
    top_values, top_items = jax.lax.top_k(uncounted, min(_MODEL_CANDIDATES, uncounted.shape[1]))
    items = jnp.hstack([counted.items, jnp.where(top_values > 0, top_items, UNKNOWN)])
    of_candidates = jnp.take_along_axis(probabilities, items, axis=1)
    features = [
        jnp.pad(counted.item_features, ((0, 0), (0, top_items.shape[1]), (0, 0))),
        jnp.repeat(counted.prefix_features[:, None], items.shape[1], axis=1),
        jnp.log1p(item_stays[items])[..., None] / 4,
        jnp.log(of_candidates + 1e-9)[..., None] / 4 + 1.5,
        jnp.repeat(counted.last_features[:, None], items.shape[1], axis=1),
    ]
    return RerankerInputs(items, of_candidates, jnp.concatenate(features, axis=-1))


def rerank(
    params: Params, inputs: RerankerInputs, probabilities: Float[Array, "prefix item"]
) -> Float[Array, "prefix item"]:
    """The probabilities of all items, after the candidates' factors and renormalising."""
    log_factors, total = _log_factors(params, inputs)
    cells = jnp.arange(len(log_factors))[:, None], inputs.items
    return probabilities.at[cells].set(inputs.probabilities * jnp.exp(log_factors)) / total[:, None]


def fit(inputs: RerankerInputs, targets: np.ndarray, usable: np.ndarray) -> Params:
    """Maximises the likelihood of the targets of the `usable` prefixes."""
    size, rows = len(inputs.items), np.flatnonzero(usable)
    # With nothing usable, no steps are taken and the reranker changes nothing.
    steps = np.clip(size // 16, 200, 2000) if len(rows) else 0
    batches = np.random.default_rng(0).choice(rows, (steps, _PREFIXES_PER_STEP))
    return jax.device_get(_run_adam(inputs, np.resize(targets, size), batches, len(rows)))


def _log_factors(params: Params, inputs: RerankerInputs) -> tuple[Array, Array]:
    """Each candidate's log factor, and what all the probabilities then sum to."""
    items, probabilities, features = inputs
    features = features[..., : len(params["params"]["Dense_0"]["kernel"])]
    log_factors = jnp.asarray(Reranker().apply(params, features)) * (items != UNKNOWN)
    of_other_items = jnp.maximum(1 - probabilities.sum(axis=1), 1e-6)
    return log_factors, of_other_items + (probabilities * jnp.exp(log_factors)).sum(axis=1)


@jax.jit
def _run_adam(
    inputs: RerankerInputs,
    targets: Int[Array, " prefix"],
    batches: Int[Array, "step row"],
    prefix_count: Array,
) -> Params:
    def loss(params: Params, rows: Array) -> Array:
        batch = jax.tree.map(lambda x: x[rows], inputs)
        log_factors, total = _log_factors(params, batch)
        of_target = (log_factors * (batch.items == targets[rows, None])).sum(axis=1)
        # Fewer prefixes get more shrinkage.
        penalty = optax.tree.norm(params, squared=True) * _L2_PENALTY / prefix_count
        return (jnp.log(total) - of_target).mean() + penalty

    optimiser = optax.adam(optax.cosine_decay_schedule(_LEARNING_RATE, max(len(batches), 1)))

    def step(
        carry: tuple[Params, optax.OptState], rows: Array
    ) -> tuple[tuple[Params, optax.OptState], None]:
        params, state = carry
        updates, state = optimiser.update(jax.grad(loss)(params, rows), state)
        return (optax.apply_updates(params, updates), state), None

    params = dict(Reranker().init(jax.random.key(0), inputs.features[:1]))
    (params, _), _ = jax.lax.scan(step, (params, optimiser.init(params)), batches)
    return params
