"""Confidence-weighted implicit ALS (Hu, Koren and Volinsky, 2008), by conjugate gradients.

It minimises Σ confidence · (seen - user · hotel)² + decay · Σ |vector|² over all users and
hotels, where confidence is 1 for a hotel not seen. Nothing larger than the events is ever made.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from scipy.sparse import csr_array

from jaxtrip.core.numerics.lookup import add_rows
from jaxtrip.core.numerics.repeatable import repeatable_jit
from jaxtrip.core.numerics.sparse import ragged_indices
from jaxtrip.core.runs.accelerators import is_accelerator
from jaxtrip.core.threads import in_threads
from jaxtrip.data.events import Events
from jaxtrip.hotels.config import ALS
from jaxtrip.hotels.methods.users import (
    UsersState,
    histories,
    user_hotel_counts,
    usual_weight,
    weighted_interests,
)
from jaxtrip.hotels.model.embedding import Embedding
from jaxtrip.hotels.model.inventory import Inventory
from jaxtrip.hotels.training.adagrad import Params, initial_table
from jaxtrip.hotels.training.inputs import FitInputs

_ENTRIES_PER_CHUNK, _ENTRIES_PER_ACCELERATOR_CHUNK, _SEGMENT = 1 << 13, 1 << 20, 4
_CONJUGATE_STEPS, _LARGE_MARKET = 3, 1000
_CHUNKS_PER_PART = 16
"""A chunk is too small for XLA to share among cores, so threads take parts of so many."""


@dataclasses.dataclass(frozen=True, eq=False)
class ALSState(UsersState):
    """What it takes to fold a new session in."""

    inverse: np.ndarray
    """(HᵀH + decay · I)⁻¹, where H is the hotels' vectors."""
    usual_weight: float = 1


class Entries(NamedTuple):
    """The seen cells of the matrix, in chunks of whole rows that are solved while in cache.

    A row's cells are cut into segments of a few, and the last is padded. Sums within a segment
    need no scatter.
    """

    rows: np.ndarray
    """[chunk, row]: consecutive rows, and then some past the matrix's end."""
    owners: np.ndarray
    """[chunk, segment]: the index of each one's row within the chunk."""
    columns: np.ndarray
    confidence: np.ndarray
    """Both are [chunk, cell, segment]. The confidence of padding is 0."""

    @classmethod
    def of(cls, counts: csr_array, confidence: float) -> "Entries":
        """The cells of `counts`, in which each count adds `confidence` to the 1 of every cell."""
        lengths = np.diff(counts.indptr)
        segments = np.maximum(-(-lengths // _SEGMENT), 1)
        before = np.append(0, np.cumsum(segments))
        wanted = _ENTRIES_PER_ACCELERATOR_CHUNK if is_accelerator() else _ENTRIES_PER_CHUNK
        size = min(max(wanted // _SEGMENT, segments.max()), before[-1])
        height = min(math.ceil(1.1 * size / segments.mean()), len(lengths))
        firsts = [0]
        while (first := firsts[-1]) < len(lengths):
            end = np.searchsorted(before, before[first] + size, side="right") - 1
            firsts.append(min(int(end), first + height))

        parts = math.ceil((len(firsts) - 1) / _CHUNKS_PER_PART)
        shape = parts * math.ceil((len(firsts) - 1) / parts), size
        entries = cls(
            np.full((shape[0], height), len(lengths), np.int32),
            np.zeros(shape, np.int32),
            np.zeros((shape[0], _SEGMENT, size), np.int32),
            np.zeros((shape[0], _SEGMENT, size), np.float32),
        )
        for chunk, (first, end) in enumerate(itertools.pairwise(firsts)):
            owners, _ = ragged_indices(segments[first:end])
            entries.rows[chunk, : end - first] = np.arange(first, end)
            entries.owners[chunk, : len(owners)] = owners
            rows, places = ragged_indices(lengths[first:end])
            segment = before[first + rows] - before[first] + places // _SEGMENT
            cells, stored = (chunk, places % _SEGMENT, segment), slice(*counts.indptr[[first, end]])
            entries.columns[cells] = counts.indices[stored]
            entries.confidence[cells] = 1 + confidence * counts.data[stored]
        return entries

    def parts(self) -> list["Entries"]:
        """Of one shape, on the device."""
        count = math.ceil(len(self.rows) / _CHUNKS_PER_PART)
        split = zip(*(np.split(array, count) for array in self), strict=True)
        return jax.device_put([Entries(*arrays) for arrays in split])


class _Iterate(NamedTuple):
    vectors: Array
    residual: Array
    direction: Array


def solve(
    start: Array, fixed: Array, parts: Sequence[Entries], decay: float, steps: int
) -> tuple[Array, float]:
    """Takes conjugate gradient steps on each row's normal equations, A · vector = b.

    Args:
        start: The vectors to improve: the users' or the hotels'.
        fixed: The other side's vectors.
        parts: The seen cells, with rows that index `start` and columns that index `fixed`.
        decay: The penalty on squared lengths.
        steps: How many steps to take.

    Returns:
        The improved vectors, and the loss before the steps.
    """
    # Through it, every cell counts as unseen. The seen ones are then corrected one by one.
    of_unseen, loss = _of_unseen(fixed, decay)

    def solve_part(part: Entries) -> tuple[Array, Array]:
        return jax.block_until_ready(_solve_part(start, fixed, of_unseen, part, steps))

    solved = list(in_threads(solve_part, parts))
    for part, (vectors, _) in zip(parts, solved, strict=True):
        start = _with_rows(start, part.rows, vectors)
    return start, float(loss) + sum(float(of_part) for _, of_part in solved)


@repeatable_jit
def _of_unseen(fixed: Array, decay: float) -> tuple[Array, Array]:
    """The A of a row with no seen cell, and the penalty of the fixed vectors."""
    gram = fixed.T @ fixed
    return gram + decay * jnp.eye(len(gram)), decay * jnp.trace(gram)


@functools.partial(jax.jit, donate_argnums=0)
def _with_rows(table: Array, rows: Array, vectors: Array) -> Array:
    return table.at[rows].set(vectors, mode="drop")  # Only rows past the end repeat.


@functools.partial(repeatable_jit, static_argnums=4)
def _solve_part(
    table: Array, fixed: Array, of_unseen: Array, part: Entries, steps: int
) -> tuple[Array, Array]:
    def solve_chunk(chunk: Entries) -> tuple[Array, Array]:
        start, others = table.at[chunk.rows].get(mode="fill", fill_value=0), fixed[chunk.columns]
        is_seen = jnp.sign(chunk.confidence)

        def at_seen(vectors: Array) -> Array:
            return (vectors[chunk.owners][None] * others).sum(axis=-1)

        def plus_others(vectors: Array, weights: Array) -> Array:
            cells = (w[:, None] * o for w, o in zip(weights, others, strict=True))
            of_segments = jnp.asarray(sum(cells))
            return add_rows(vectors, jnp.asarray(chunk.owners), of_segments, is_accelerator())

        def step(_: int, current: _Iterate) -> _Iterate:
            vectors, residual, direction = current
            matvec = plus_others(
                direction @ of_unseen, (chunk.confidence - is_seen) * at_seen(direction)
            )
            squared_norm = _row_dots(residual, residual)
            step_size = squared_norm / (_row_dots(direction, matvec) + 1e-20)
            residual -= step_size * matvec
            momentum = _row_dots(residual, residual) / (squared_norm + 1e-20)
            return _Iterate(
                vectors + step_size * direction, residual, residual + momentum * direction
            )

        predicted, if_unseen = at_seen(start), start @ of_unseen
        residual = plus_others(
            -if_unseen, chunk.confidence - (chunk.confidence - is_seen) * predicted
        )
        correction = chunk.confidence * (1 - predicted) ** 2 - is_seen * predicted**2
        last = jax.lax.fori_loop(0, steps, step, _Iterate(start, residual, residual))
        loss = (start * if_unseen).sum() + correction.sum()
        return last.vectors, loss

    solved, losses = jax.lax.map(solve_chunk, part)
    return solved, losses.sum()


def sizes(inventory: Inventory) -> dict[str, object]:
    """Large markets compete for the width, and their many unseen cells outweigh the seen ones."""
    markets = np.bincount(inventory.market_of, inventory.counts > 0)
    crowded = markets[markets > _LARGE_MARKET].sum()
    confidence = float(np.clip(round(crowded / 15), 50, 800))
    width = 64 if crowded < 2000 else 128 if crowded < 12_000 else 256
    return {"width": width, "confidence": confidence, "decay": round(0.18 * confidence, 1)}


def penalty(config: ALS, counts: csr_array) -> float:
    """The decay. It grows with the data, or the factors would learn popular hotels by heart."""
    assert config.decay is not None
    return float(config.decay * counts.sum() / np.count_nonzero(np.bincount(counts.indices)))


def fit(config: ALS, inputs: FitInputs) -> Embedding[ALSState]:
    """Solves for the users and for the hotels in turn."""
    assert config.width is not None and config.confidence is not None
    users, counts = user_hotel_counts(inputs)
    decay = penalty(config, counts)
    by_user = Entries.of(counts, config.confidence).parts()
    by_hotel = Entries.of(csr_array(counts.T), config.confidence).parts()

    def train_epoch(old: Params, _rng: np.random.Generator) -> tuple[Params, float]:
        new_users, _ = solve(old["users"], old["hotels"], by_user, decay, _CONJUGATE_STEPS)
        new_hotels, loss = solve(old["hotels"], new_users, by_hotel, decay, _CONJUGATE_STEPS)
        return {"users": new_users, "hotels": new_hotels}, loss / counts.nnz

    rng, is_learned = np.random.default_rng([config.seed, 0]), inputs.inventory.counts > 0
    factors = {
        "users": np.zeros((len(users), config.width), np.float32),
        "hotels": 3 * initial_table(rng, len(is_learned), config.width),
    }
    if earlier := inputs.earlier:
        earlier.fill(factors["hotels"], inputs.inventory.hotels, earlier.embedding.vectors)
        earlier.fill_terms(factors["users"], users)
    factors["hotels"][~is_learned] = 0
    factors = inputs.runner.run(
        factors, inputs.epochs(config.epochs), config.seed, train_epoch, "confidence"
    )
    vectors = factors["hotels"]
    inverse = np.linalg.inv((vectors.T @ vectors).astype(float) + decay * np.eye(config.width))
    return Embedding.of(
        vectors,
        bias=config.popularity * inputs.inventory.log_counts,
        is_learned=is_learned,
        state=ALSState(inverse, usual_weight(inputs.events), histories=histories(inputs, users)),
        terms=users,
        term_vectors=factors["users"],
    )


def profiles(
    config: ALS, embedding: Embedding[ALSState], inventory: Inventory, events: Events
) -> np.ndarray:
    """Folds sessions in: each gets its exact least squares, with the hotels held still."""
    assert config.width is not None and config.confidence is not None
    seen = weighted_interests(inventory, events, embedding.state.usual_weight)
    lengths = np.diff(seen.indptr)
    solutions = np.zeros((len(lengths), config.width), np.float32)
    # Sessions of one length stack into one batch of linear systems.
    for length in np.unique(lengths[lengths > 0]):
        sessions = np.flatnonzero(lengths == length)
        chunk_count = math.ceil(len(sessions) * length / _ENTRIES_PER_CHUNK)
        for chunk in np.array_split(sessions, chunk_count):
            cells = seen.indptr[chunk, None] + np.arange(length)
            vectors, added = embedding.vectors[seen.indices[cells]], seen.data[cells, None]
            solutions[chunk] = _ridge(vectors, embedding.state.inverse, config.confidence * added)
    return solutions


def _ridge(seen: np.ndarray, inverse: np.ndarray, confidence: np.ndarray) -> np.ndarray:
    """(G + YᵀCY)⁻¹ Yᵀ(1 + C)1 for each Y in `seen`, where `inverse` is G⁻¹ and C is diagonal.

    Each is solved in the smaller of Y's two dimensions, by the Woodbury identity.
    """
    _, length, width = seen.shape
    projected = (seen.reshape(-1, width) @ inverse).reshape(seen.shape).mT
    if length > width:
        system = np.eye(width) + projected @ (confidence * seen)
        return np.linalg.solve(system, projected @ (1 + confidence))[..., 0]
    system = np.eye(length) + confidence * (seen @ projected)
    return (projected @ np.linalg.solve(system, 1 + confidence))[..., 0]


def _row_dots(left: Array, right: Array) -> Array:
    return (left * right).sum(axis=1, keepdims=True)
