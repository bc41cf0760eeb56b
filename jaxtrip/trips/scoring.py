"""The one scoring path, behind validation, `evaluate` and `predict`."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree

from jaxtrip.core.topk import queries_at_once, top_k
from jaxtrip.trips import packing, prior
from jaxtrip.trips.batching import BLANK
from jaxtrip.trips.features import ITEM
from jaxtrip.trips.model import Queries, Steps, TripModel, gather_inputs, offered_items
from jaxtrip.trips.packing import EMPTY
from jaxtrip.trips.questions import Questions

_SLOTS_PER_DISPATCH = 8192


class Lists(NamedTuple):
    """[question, k], best first."""

    items: np.ndarray
    probabilities: np.ndarray


class Scorer:
    """Ranks items by the mean probability of some folds.

    Each is a dict of params and counts and, if it has a witness, the prior's params.
    """

    def __init__(
        self, model: TripModel, folds: Sequence[PyTree], witnesses: Sequence[prior.Witness] = ()
    ) -> None:
        self._model, self._witnesses = model, witnesses
        self._folds = jax.device_put(list(folds))
        self._chunk = queries_at_once(model.sizes[0])
        self.offered = int(np.any([fold["counts"][ITEM] for fold in folds], axis=0).sum())

    def rank(
        self,
        stays: np.ndarray,
        questions: Questions,
        k: int,
        advance: Callable[[int], None] = lambda questions: None,
    ) -> Lists:
        """The best k items for each question, or all that are `offered` if those are fewer."""
        k = min(k, self.offered)
        lists = Lists(np.zeros((len(questions), k), np.int32), np.zeros((len(questions), k), "f"))
        for numbers, count, queries in self._queries(stays, questions):
            evidence: list = [own(questions[numbers], stays) for own in self._witnesses]
            inputs = queries, evidence or [None] * len(queries)
            found = _rank(self._model, k, self._chunk, self._folds, inputs)
            lists.probabilities[numbers], lists.items[numbers] = found
            advance(count)
        return lists

    def probabilities(
        self, stays: np.ndarray, questions: Questions, items: np.ndarray
    ) -> np.ndarray:
        """The first fold's probabilities, without its prior, of each question's `items`."""
        found = np.zeros(items.shape, np.float32)
        for numbers, _, queries in self._queries(stays, questions):
            inputs = queries[0], items[numbers]
            found[numbers] = _look_up(self._model, self._chunk, self._folds[0], inputs)
        return found

    def _queries(
        self, stays: np.ndarray, questions: Questions
    ) -> Iterator[tuple[np.ndarray, int, list[Queries]]]:
        """Batches of question numbers, filled up with repeats; how many are new; the queries."""
        questions = questions.recent()
        lengths = np.maximum(questions.history, 1)
        ladder = packing.row_lengths(lengths, few_slots=_SLOTS_PER_DISPATCH)
        for row_length, packed in zip(ladder, packing.pack(lengths, ladder), strict=True):
            batches = math.ceil(len(packed) / max(_SLOTS_PER_DISPATCH // row_length, 1))
            rows = packed.deal(batches, _round_up(math.ceil(len(packed) / batches)))
            filled = rows.sequence != EMPTY
            ends = filled & (rows.position == lengths[rows.sequence] - 1)
            most = int(ends.sum(axis=(1, 2)).max())
            size = min(1 << (most - 1).bit_length(), self._chunk) * math.ceil(most / self._chunk)
            for batch in range(batches):
                own, asked = rows[batch], questions[rows.sequence[batch]]
                given = filled[batch] & (asked.history > 0)
                current = np.where(given, asked.first + own.position, BLANK)
                following = np.where(ends[batch], asked.following, current + given)
                slots = np.resize(np.flatnonzero(ends[batch]).astype(np.int32), size)
                inputs = jax.device_put((stays[current], stays[following], own.position, slots))
                queries = [_encode(self._model, fold, *inputs) for fold in self._folds]
                yield own.sequence.ravel()[slots], int(ends[batch].sum()), queries


def _round_up(count: int) -> int:
    """To one of few sizes, so that similar inputs share a compilation."""
    unit = max(4, 1 << max(count.bit_length() - 3, 0))
    return count if count == 1 else unit * math.ceil(count / unit)


@functools.partial(jax.jit, static_argnums=0)
def _encode(
    model: TripModel, fold: PyTree, current: Array, following: Array, position: Array, slots: Array
) -> Queries:
    codes, _ = gather_inputs(model.features, fold["counts"], current, following)
    with jax.default_matmul_precision("highest"):
        return model.queries_at(fold["params"], Steps(codes, position), slots)


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _rank(
    model: TripModel, k: int, chunk: int, folds: Sequence[PyTree], inputs: PyTree
) -> tuple[Array, Array]:
    tables = [model.decoder_table(fold["params"]) for fold in folds]
    offered = jnp.stack([offered_items(fold["counts"]) for fold in folds]).any(axis=0)

    def probabilities_of(member: tuple) -> Array:
        fold, table, queries, evidence = member
        plain = _softmax(fold, table, queries)
        return plain if evidence is None else prior.reweigh(fold["prior"], evidence, plain)

    def rank_chunk(own: PyTree) -> tuple[Array, Array]:
        return top_k(probabilities_of, list(zip(folds, tables, *own, strict=True)), offered, k)

    return _in_chunks(rank_chunk, inputs, chunk)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _look_up(model: TripModel, chunk: int, fold: PyTree, inputs: tuple[Queries, Array]) -> Array:
    table = model.decoder_table(fold["params"])
    return _in_chunks(
        lambda own: jnp.take_along_axis(_softmax(fold, table, own[0]), own[1], axis=1),
        inputs,
        chunk,
    )


def _softmax(fold: PyTree, table: Array, queries: Queries) -> Array:
    logits = jnp.einsum("qw,iw->qi", queries.vectors, table, precision="highest")
    logits = logits.at[jnp.arange(len(logits))[:, None], queries.visited].add(queries.shifts)
    return jax.nn.softmax(jnp.where(offered_items(fold["counts"])[None], logits, -jnp.inf))


def _in_chunks(function: Callable[[PyTree], PyTree], inputs: PyTree, chunk: int) -> PyTree:
    def split(array: Array) -> Array:
        size = min(chunk, len(array))
        return array.reshape(len(array) // size, size, *array.shape[1:])

    outputs = jax.lax.map(function, jax.tree.map(split, inputs))
    return jax.tree.map(lambda array: array.reshape(-1, *array.shape[2:]), outputs)
