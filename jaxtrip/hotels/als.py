"""Confidence-weighted implicit ALS (Hu, Koren and Volinsky, 2008), by conjugate gradients.

It minimises Σ confidence · (seen - user · hotel)² + decay · Σ |vector|² over all users and
hotels, where confidence is 1 for a hotel not seen. Nothing larger than the events is ever made.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree
from scipy.sparse import csr_array

from jaxtrip.data.events import Events
from jaxtrip.hotels.config import ALS
from jaxtrip.hotels.descent import initial_table
from jaxtrip.hotels.embedding import Embedding, Lesson
from jaxtrip.hotels.inventory import Inventory
from jaxtrip.hotels.users import histories

_ENTRIES_AT_ONCE = 8192
_GRADIENT_STEPS = 3


class Entries(NamedTuple):
    """The seen cells, [chunk, entry], with their confidence beyond 1. Padding has seen 0."""

    rows: Any
    columns: Any
    seen: Any
    extra: Any

    @classmethod
    def of(cls, counts: csr_array, confidence: float) -> "Entries":
        cells = counts.tocoo()
        size = min(_ENTRIES_AT_ONCE, cells.nnz)
        columns = *cells.coords, np.sign(cells.data), np.float32(confidence) * cells.data
        return cls(*(np.pad(own, (0, -cells.nnz % size)).reshape(-1, size) for own in columns))


@functools.partial(jax.jit, static_argnums=4, donate_argnums=0)
def solve(
    start: Array, fixed: Array, entries: Entries, decay: float, steps: int
) -> tuple[Array, Array]:
    """Moves each row of `start` towards its least squares, and gives the loss before."""
    gram = fixed.T @ fixed

    def pull(vectors: Array, target: Any) -> tuple[Array, Array]:
        """The normal equations' A · vectors - target · b, and the seen cells' part of the loss."""

        def add(total: Array, own: Entries) -> tuple[Array, Array]:
            others = fixed[own.columns]
            guess = (vectors[own.rows] * others).sum(axis=1)
            weights = own.extra * guess - target * (own.seen + own.extra)
            loss = ((own.seen + own.extra) * (1 - guess) ** 2 - own.seen * guess**2).sum()
            return total.at[own.rows].add(weights[:, None] * others), loss

        total, losses = jax.lax.scan(add, vectors @ gram + decay * vectors, entries)
        return total, losses.sum()

    def step(_: int, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        vectors, residual, way = carry
        bent, size = pull(way, 0)[0], _dot(residual, residual)
        stride = size / (_dot(way, bent) + 1e-20)
        residual -= stride * bent
        return (
            vectors + stride * way,
            residual,
            residual + _dot(residual, residual) / (size + 1e-20) * way,
        )

    slope, loss = pull(start, 1)
    loss += ((start.T @ start) * gram).sum() + decay * (jnp.square(start).sum() + jnp.trace(gram))
    return jax.lax.fori_loop(0, steps, step, (start, -slope, -slope))[0], loss


def penalty(config: ALS, counts: csr_array) -> float:
    """It grows with the data, or the factors would be spent on knowing popular hotels by heart."""
    return float(config.decay * counts.sum() / len(np.unique(counts.indices)))


def fit(config: ALS, lesson: Lesson) -> Embedding:
    users, counts = histories(lesson)
    rng, decay = np.random.default_rng([config.seed, 0]), penalty(config, counts)
    of_users, of_hotels = (
        jax.device_put(Entries.of(csr_array(own), config.confidence)) for own in (counts, counts.T)
    )

    def one_epoch(state: PyTree, _: np.random.Generator) -> tuple[PyTree, float]:
        people, _ = solve(state["users"], state["hotels"], of_users, decay, _GRADIENT_STEPS)
        hotels, loss = solve(state["hotels"], people, of_hotels, decay, _GRADIENT_STEPS)
        return {"users": people, "hotels": hotels}, float(loss) / counts.nnz

    learned = lesson.inventory.counts > 0
    state = {
        "users": np.zeros((len(users), config.width), np.float32),
        "hotels": initial_table(rng, counts.shape[1], config.width) * learned[:, None] * 3,
    }
    state = lesson.epochs.run(state, config.epochs, config.seed, one_epoch)
    vectors, bias = state["hotels"], config.popularity * lesson.inventory.log_counts
    inverse = np.linalg.inv(vectors.T.astype(float) @ vectors + decay * np.eye(config.width))
    own = {"inverse": inverse}
    return Embedding.of(
        vectors, None, bias, learned, terms=users, term_vectors=state["users"], own=own
    )


def profiles(config: ALS, embedding: Embedding, inventory: Inventory, events: Events) -> np.ndarray:
    """Folds sessions in: each gets its exact least squares, with the hotels held still."""
    seen, inverse, extra = inventory.interests(events), embedding.own["inverse"], config.confidence
    lengths, found = np.diff(seen.indptr), np.zeros((seen.shape[0], config.width), np.float32)
    for length in np.unique(lengths[lengths > 0]):
        rows = np.flatnonzero(lengths == length)
        for own in np.array_split(rows, -(-len(rows) * length // _ENTRIES_AT_ONCE)):
            hotels = embedding.vectors[seen.indices[seen.indptr[own, None] + np.arange(length)]]
            found[own] = (1 + extra) * _ridge(hotels, inverse, extra)
    return found


def _ridge(hotels: np.ndarray, inverse: np.ndarray, extra: float) -> np.ndarray:
    """(G + extra · YᵀY)⁻¹ Yᵀ1 for each Y, solved in the smaller of its two dimensions."""
    (_, length, width), bent = hotels.shape, (hotels @ inverse).mT
    if length > width:
        system = np.eye(width) + extra * bent @ hotels
        return np.linalg.solve(system, bent.sum(axis=2, keepdims=True))[..., 0]
    weights = np.linalg.solve(np.eye(length) + extra * hotels @ bent, np.ones((length, 1)))
    return (bent @ weights)[..., 0]


def _dot(left: Array, right: Array) -> Array:
    return (left * right).sum(axis=1, keepdims=True)
