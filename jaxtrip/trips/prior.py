"""Counts as a prior: a small network that reweighs the model's probabilities by them.

It is fitted on a fold's held-out trips, which neither the model nor the counts have seen. Fitted
on training trips, it would trust a model that has them by heart.
"""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int, PyTree

from jaxtrip.core.vocabulary import UNKNOWN
from jaxtrip.trips.witness import Evidence

_FAVOURITES = 32
_HIDDEN, _PENALTY = 32, 2.0
_QUESTIONS_PER_STEP = 256


class Candidates(NamedTuple):
    """The evidence's items and the model's own favourites, with all that is known of each."""

    items: Any
    probabilities: Any
    signs: Any


def gather_candidates(
    evidence: Evidence, probabilities: Float[Array, "question item"], stays: Int[Array, " item"]
) -> Candidates:
    """Without the favourites, a prior could sharpen only what the counts know, at their cost."""
    others = probabilities.at[jnp.arange(len(probabilities))[:, None], evidence.items].set(0)
    chances, favourites = jax.lax.top_k(others, min(_FAVOURITES, others.shape[1]))
    items = jnp.hstack([evidence.items, jnp.where(chances > 0, favourites, UNKNOWN)])
    own = jnp.take_along_axis(probabilities, items, axis=1)
    signs = [
        jnp.pad(evidence.signs, ((0, 0), (0, favourites.shape[1]), (0, 0))),
        evidence.context[:, None].repeat(items.shape[1], axis=1),
        jnp.log1p(stays[items])[..., None] / 4,
        jnp.log(own + 1e-9)[..., None] / 4 + 1.5,
    ]
    return Candidates(items, own, jnp.concatenate(signs, axis=-1))


class _Gain(nn.Module):
    """The log of the factor on a candidate's probability. It starts at 0."""

    @nn.compact
    def __call__(self, signs: Array) -> Array:
        hidden = nn.gelu(nn.Dense(_HIDDEN)(signs))
        both = jnp.concatenate([signs, hidden], axis=-1)
        return 2 * nn.Dense(1, kernel_init=nn.initializers.zeros)(both)[..., 0]


def _gains(params: PyTree, candidates: Candidates) -> tuple[Array, Array]:
    """Each candidate's log factor, and what the probabilities then sum to."""
    items, own, signs = candidates
    gains = jnp.asarray(_Gain().apply(params, signs)) * (items != UNKNOWN)
    rest = jnp.maximum(1 - own.sum(axis=1), 1e-6)
    return gains, rest + (own * jnp.exp(gains)).sum(axis=1)


def reweigh(
    params: PyTree, candidates: Candidates, probabilities: Float[Array, "question item"]
) -> Float[Array, "question item"]:
    gains, total = _gains(params, candidates)
    places = jnp.arange(len(gains))[:, None], candidates.items
    return probabilities.at[places].set(candidates.probabilities * jnp.exp(gains)) / total[:, None]


@jax.jit
def _fit(
    candidates: Candidates,
    answers: Int[Array, " question"],
    picks: Int[Array, "step pick"],
    count: Array,
) -> PyTree:
    """Maximises the likelihood of the `picks`, from `count` questions: fewer get more shrinkage."""

    def loss(params: PyTree, rows: Array) -> Array:
        chosen = jax.tree.map(lambda x: x[rows], candidates)
        gains, total = _gains(params, chosen)
        gain = (gains * (chosen.items == answers[rows, None])).sum(axis=1)
        penalty = optax.tree.norm(params, squared=True) * _PENALTY / count
        return (jnp.log(total) - gain).mean() + penalty

    optimiser = optax.adam(optax.cosine_decay_schedule(0.03, max(len(picks), 1)))

    def step(carry: tuple, rows: Array) -> tuple[tuple, None]:
        updates, state = optimiser.update(jax.grad(loss)(carry[0], rows), carry[1])
        return (optax.apply_updates(carry[0], updates), state), None

    params = _Gain().init(jax.random.key(0), candidates.signs[:1])
    return jax.lax.scan(step, (params, optimiser.init(params)), picks)[0][0]


def fit(candidates: Candidates, answers: np.ndarray, usable: np.ndarray) -> PyTree:
    """The prior's params, from the `usable` questions."""
    size = 1 << len(answers).bit_length()  # So that folds share a compilation.
    padded = jax.tree.map(lambda x: np.resize(x, (size, *x.shape[1:])), (candidates, answers))
    rows = np.flatnonzero(usable)
    # With nothing usable, no steps are taken and the prior changes nothing.
    steps = np.clip(size // 16, 200, 2000) if len(rows) else 0
    picks = np.random.default_rng(0).choice(rows, (steps, _QUESTIONS_PER_STEP))
    return jax.device_get(_fit(*padded, picks, len(rows)))
