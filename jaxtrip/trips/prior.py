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
from scipy.sparse import csr_array, diags_array

from jaxtrip.core.vocabulary import UNKNOWN
from jaxtrip.trips.counts import History, Tallies, largest, shares
from jaxtrip.trips.features import FeatureSet
from jaxtrip.trips.packing import spread
from jaxtrip.trips.questions import Questions

_CANDIDATES, _ENTRIES_PER_ITEM = 96, 128
_HIDDEN, _PENALTY = 32, 2.0
_QUESTIONS_PER_STEP = 256


class Evidence(NamedTuple):
    """The items that the counts speak for, filled up with `UNKNOWN`, and what they say."""

    items: Any
    signs: Any


class Witness:
    """Gathers evidence from one fold's counts."""

    def __init__(self, tallies: Tallies, features: FeatureSet) -> None:
        self._tallies, self._features = tallies, features
        self._trained_on = diags_array(np.sign(tallies.stays), dtype=np.float32)
        self._after, self._before, self._together, self._local = (
            largest(shares(csr_array(counts)), _ENTRIES_PER_ITEM)
            for counts in (
                tallies.transitions,
                tallies.transitions.T,
                tallies.cooccurrence_shares,
                tallies.by_region,
            )
        )

    def __call__(self, questions: Questions, stays: np.ndarray) -> Evidence:
        history = History.of(questions, stays, self._features)
        ends_trip = self._features.ends_trip(stays[questions.following])
        tallies, is_last = self._tallies, history.ages == 0
        last, first, recent, visits = (
            history.matrix(weights, tallies.size)
            for weights in (is_last, history.is_first, 0.8**history.ages, np.ones(len(is_last)))
        )
        region = history.matrix(is_last, tallies.region_count, of_regions=True)
        counted = [last @ self._after, last @ self._before, last @ self._together]
        recent_shares = shares(recent)
        counted += [recent_shares @ self._together, recent_shares @ self._after]
        counted += [region @ self._local]
        best = largest(csr_array(sum(counted, visits @ self._trained_on)), _CANDIDATES)
        rows, places = spread(np.diff(best.indptr))
        items = np.full((len(history), _CANDIDATES), UNKNOWN, np.int32)
        items[rows, places] = best.indices

        def of(matrix: csr_array) -> np.ndarray:
            matrix.sort_indices()
            values = np.zeros(items.shape, np.float32)
            values[rows, places] = matrix[rows, best.indices] if len(rows) else 0
            return values

        of_question = np.log1p(history.lengths) / 2, np.log1p(last @ tallies.stays) / 4, ends_trip
        is_first = of(first)
        signs = [
            *(np.log1p(1000 * of(matrix)) / 4 for matrix in counted),
            *(of(last), is_first, of(recent), np.log1p(of(visits)), is_first * ends_trip[:, None]),
            np.log1p(tallies.stays[items]) / 4,
            *(np.broadcast_to(own[:, None], items.shape) for own in of_question),
        ]
        return Evidence(items, np.stack(signs, axis=-1, dtype=np.float32))


class _Gain(nn.Module):
    """The log of the factor on a candidate's probability. It starts at 0."""

    @nn.compact
    def __call__(self, signs: Array, probabilities: Array) -> Array:
        surprise = jnp.log(probabilities + 1e-9)[..., None] / 4 + 1.5
        inputs = jnp.concatenate([signs, surprise], axis=-1)
        hidden = nn.gelu(nn.Dense(_HIDDEN)(inputs))
        both = jnp.concatenate([inputs, hidden], axis=-1)
        return 2 * nn.Dense(1, kernel_init=nn.initializers.zeros)(both)[..., 0]


def _gains(params: PyTree, evidence: Evidence, own: Array) -> tuple[Array, Array]:
    """Each candidate's log factor, and what the probabilities then sum to."""
    gains = jnp.asarray(_Gain().apply(params, evidence.signs, own)) * (evidence.items != UNKNOWN)
    rest = jnp.maximum(1 - own.sum(axis=1), 1e-6)
    return gains, rest + (own * jnp.exp(gains)).sum(axis=1)


def reweigh(
    params: PyTree, evidence: Evidence, probabilities: Float[Array, "question item"]
) -> Float[Array, "question item"]:
    own = jnp.take_along_axis(probabilities, evidence.items, axis=1)
    gains, total = _gains(params, evidence, own)
    rows = jnp.arange(len(own))[:, None]
    return probabilities.at[rows, evidence.items].set(own * jnp.exp(gains)) / total[:, None]


@jax.jit
def _fit(
    evidence: Evidence,
    own: Float[Array, "question candidate"],
    answers: Int[Array, " question"],
    picks: Int[Array, "step pick"],
    count: Array,
) -> PyTree:
    """Maximises the likelihood of the `picks`, from `count` questions: fewer get more shrinkage."""

    def loss(params: PyTree, rows: Array) -> Array:
        chosen = jax.tree.map(lambda x: x[rows], evidence)
        gains, total = _gains(params, chosen, own[rows])
        gain = (gains * (chosen.items == answers[rows, None])).sum(axis=1)
        penalty = optax.tree.norm(params, squared=True) * _PENALTY / count
        return (jnp.log(total) - gain).mean() + penalty

    optimiser = optax.adam(optax.cosine_decay_schedule(0.03, max(len(picks), 1)))

    def step(carry: tuple, rows: Array) -> tuple[tuple, None]:
        updates, state = optimiser.update(jax.grad(loss)(carry[0], rows), carry[1])
        return (optax.apply_updates(carry[0], updates), state), None

    params = _Gain().init(jax.random.key(0), evidence.signs[:1], own[:1])
    return jax.lax.scan(step, (params, optimiser.init(params)), picks)[0][0]


def fit(evidence: Evidence, own: np.ndarray, answers: np.ndarray, usable: np.ndarray) -> PyTree:
    """The prior's params, from the `usable` questions and the model's `own` probabilities."""
    size = 1 << len(answers).bit_length()  # So that folds share a compilation.
    padded = jax.tree.map(lambda x: np.resize(x, (size, *x.shape[1:])), (evidence, own, answers))
    rows = np.flatnonzero(usable)
    # With nothing usable, no steps are taken and the prior changes nothing.
    steps = np.clip(size // 16, 200, 2000) if len(rows) else 0
    picks = np.random.default_rng(0).choice(rows, (steps, _QUESTIONS_PER_STEP))
    return jax.device_get(_fit(*padded, picks, len(rows)))
