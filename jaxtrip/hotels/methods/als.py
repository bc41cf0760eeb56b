"""Confidence-weighted implicit ALS (Hu, Koren and Volinsky, 2008), by conjugate gradients.

It minimises Σ confidence · (seen - user · hotel)² + decay · Σ |vector|² over all users and
hotels, where confidence is 1 for a hotel not seen. Nothing larger than the events is ever made.
"""

import dataclasses
import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from scipy.sparse import csr_array

from jaxtrip.data.events import Events
from jaxtrip.hotels.config import ALS
from jaxtrip.hotels.methods.users import user_hotel_counts
from jaxtrip.hotels.model.embedding import Embedding, MethodState
from jaxtrip.hotels.model.inventory import Inventory
from jaxtrip.hotels.training.adagrad import Params, initial_table
from jaxtrip.hotels.training.inputs import FitInputs

_ENTRIES_PER_CHUNK = 8192
_CONJUGATE_STEPS = 3


@dataclasses.dataclass(frozen=True, eq=False)
class ALSState(MethodState):
    """What it takes to fold a new session in."""

    inverse: np.ndarray
    """(HᵀH + decay · I)⁻¹, where H is the hotels' vectors."""


class Entries(NamedTuple):
    """The seen cells of the matrix, as [chunk, entry] arrays that are padded with zeros."""

    rows: np.ndarray
    columns: np.ndarray
    seen: np.ndarray
    extra_confidence: np.ndarray
    """Beyond the 1 that every cell has."""

    @classmethod
    def of(cls, counts: csr_array, confidence: float) -> "Entries":
        """The cells of `counts`, in which each count adds `confidence`."""
        cells = counts.tocoo()
        size = min(_ENTRIES_PER_CHUNK, cells.nnz)

        def chunked(values: np.ndarray) -> np.ndarray:
            return np.pad(values, (0, -cells.nnz % size)).reshape(-1, size)

        return cls(
            chunked(cells.row),
            chunked(cells.col),
            chunked(np.sign(cells.data)),
            chunked(np.float32(confidence) * cells.data),
        )


class _Iterate(NamedTuple):
    vectors: Array
    residual: Array
    direction: Array


@functools.partial(jax.jit, static_argnums=4, donate_argnums=0)
def solve(
    start: Array, fixed: Array, entries: Entries, decay: float, steps: int
) -> tuple[Array, Array]:
    """Takes conjugate gradient steps on each row's normal equations, A · vector = b.

    Args:
        start: The vectors to improve: the users' or the hotels'.
        fixed: The other side's vectors.
        entries: The seen cells, with rows that index `start` and columns that index `fixed`.
        decay: The penalty on squared lengths.
        steps: How many steps to take.

    Returns:
        The improved vectors, and the loss before the steps.
    """
    # Through it, every cell counts as unseen. The seen ones are then corrected one by one.
    gram = fixed.T @ fixed

    def normal_equations(vectors: Array, b_factor: int) -> tuple[Array, Array]:
        """A · vectors - b_factor · b, and the seen cells' correction to the loss."""

        def add_chunk(total: Array, chunk: Entries) -> tuple[Array, Array]:
            others = fixed[chunk.columns]
            predicted = (vectors[chunk.rows] * others).sum(axis=1)
            confidence = chunk.seen + chunk.extra_confidence
            weights = chunk.extra_confidence * predicted - b_factor * confidence
            loss = (confidence * (1 - predicted) ** 2 - chunk.seen * predicted**2).sum()
            return total.at[chunk.rows].add(weights[:, None] * others), loss

        total, losses = jax.lax.scan(add_chunk, vectors @ gram + decay * vectors, entries)
        return total, losses.sum()

    def step(_: int, current: _Iterate) -> _Iterate:
        vectors, residual, direction = current
        matvec, _loss = normal_equations(direction, b_factor=0)
        squared_norm = _row_dots(residual, residual)
        step_size = squared_norm / (_row_dots(direction, matvec) + 1e-20)
        residual -= step_size * matvec
        momentum = _row_dots(residual, residual) / (squared_norm + 1e-20)
        return _Iterate(vectors + step_size * direction, residual, residual + momentum * direction)

    gradient, loss = normal_equations(start, b_factor=1)
    loss_if_unseen = ((start.T @ start) * gram).sum()
    loss += loss_if_unseen + decay * (jnp.square(start).sum() + jnp.trace(gram))
    last = jax.lax.fori_loop(0, steps, step, _Iterate(start, -gradient, -gradient))
    return last.vectors, loss


def penalty(config: ALS, counts: csr_array) -> float:
    """The decay. It grows with the data, or the factors would learn popular hotels by heart."""
    return float(config.decay * counts.sum() / len(np.unique(counts.indices)))


def fit(config: ALS, inputs: FitInputs) -> Embedding[ALSState]:
    """Solves for the users and for the hotels in turn."""
    users, counts = user_hotel_counts(inputs)
    decay = penalty(config, counts)
    by_user = jax.device_put(Entries.of(counts, config.confidence))
    by_hotel = jax.device_put(Entries.of(csr_array(counts.T), config.confidence))

    def train_epoch(old: Params, _rng: np.random.Generator) -> tuple[Params, float]:
        new_users, _ = solve(old["users"], old["hotels"], by_user, decay, _CONJUGATE_STEPS)
        new_hotels, loss = solve(old["hotels"], new_users, by_hotel, decay, _CONJUGATE_STEPS)
        return {"users": new_users, "hotels": new_hotels}, float(loss) / counts.nnz

    rng, is_learned = np.random.default_rng([config.seed, 0]), inputs.inventory.counts > 0
    factors = {
        "users": np.zeros((len(users), config.width), np.float32),
        "hotels": 3 * initial_table(rng, len(is_learned), config.width),
    }
    factors["hotels"][~is_learned] = 0
    factors = inputs.runner.run(factors, config.epochs, config.seed, train_epoch, "confidence")
    vectors = factors["hotels"]
    inverse = np.linalg.inv(vectors.T.astype(float) @ vectors + decay * np.eye(config.width))
    return Embedding.of(
        vectors,
        bias=config.popularity * inputs.inventory.log_counts,
        is_learned=is_learned,
        state=ALSState(inverse),
        terms=users,
        term_vectors=factors["users"],
    )


def profiles(
    config: ALS, embedding: Embedding[ALSState], inventory: Inventory, events: Events
) -> np.ndarray:
    """Folds sessions in: each gets its exact least squares, with the hotels held still."""
    seen = inventory.interests(events)
    lengths = np.diff(seen.indptr)
    solutions = np.zeros((len(lengths), config.width), np.float32)
    # Sessions of one length stack into one batch of linear systems.
    for length in np.unique(lengths[lengths > 0]):
        sessions = np.flatnonzero(lengths == length)
        chunk_count = math.ceil(len(sessions) * length / _ENTRIES_PER_CHUNK)
        for chunk in np.array_split(sessions, chunk_count):
            hotels = seen.indices[seen.indptr[chunk, None] + np.arange(length)]
            solved = _ridge(embedding.vectors[hotels], embedding.state.inverse, config.confidence)
            solutions[chunk] = (1 + config.confidence) * solved
    return solutions


def _ridge(seen: np.ndarray, inverse: np.ndarray, confidence: float) -> np.ndarray:
    """(G + confidence · YᵀY)⁻¹ Yᵀ1 for each Y in `seen`, where `inverse` is G⁻¹.

    Each is solved in the smaller of Y's two dimensions, by the Woodbury identity.
    """
    _, length, width = seen.shape
    projected = (seen @ inverse).mT
    if length > width:
        system = np.eye(width) + confidence * projected @ seen
        return np.linalg.solve(system, projected.sum(axis=2, keepdims=True))[..., 0]
    system = np.eye(length) + confidence * seen @ projected
    return (projected @ np.linalg.solve(system, np.ones((length, 1))))[..., 0]


def _row_dots(left: Array, right: Array) -> Array:
    return (left * right).sum(axis=1, keepdims=True)
