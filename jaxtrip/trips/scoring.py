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
from jaxtrip.trips import packing
from jaxtrip.trips.batching import BLANK
from jaxtrip.trips.features import ITEM
from jaxtrip.trips.model import Steps, TripModel, decoder_table, gather_inputs, offered_items
from jaxtrip.trips.packing import EMPTY, Rows
from jaxtrip.trips.questions import Questions

_SLOTS_PER_DISPATCH = 8192


class Lists(NamedTuple):
    """[question, k], best first."""

    items: np.ndarray
    probabilities: np.ndarray


class Scorer:
    """Ranks cities by the mean probability of some folds, each a dict of params and counts."""

    def __init__(self, model: TripModel, folds: Sequence[PyTree]) -> None:
        self._model = model
        self._folds = jax.device_put(list(folds))
        self.offered = int(np.any([fold["counts"][ITEM] for fold in folds], axis=0).sum())

    def rank(
        self,
        stays: np.ndarray,
        questions: Questions,
        k: int,
        advance: Callable[[int], None] = lambda questions: None,
    ) -> Lists:
        """The best k cities for each question, or all that are `offered` if those are fewer."""
        questions = questions.recent()
        k, lengths = min(k, self.offered), np.maximum(questions.history, 1)
        lists = Lists(np.zeros((len(questions), k), np.int32), np.zeros((len(questions), k), "f"))
        for rows in _batches(lengths):
            asked = questions[rows.sequence]
            filled = rows.sequence != EMPTY
            ends = filled & (rows.position == lengths[rows.sequence] - 1)
            current = np.where(filled & (asked.history > 0), asked.first + rows.position, BLANK)
            following = np.where(ends, asked.following, np.where(filled, current + 1, BLANK))
            slots = np.flatnonzero(ends).astype(np.int32)
            inputs = jax.device_put((stays[current], stays[following], rows.position))
            queries = [_encode(self._model, fold, *inputs) for fold in self._folds]
            found = _rank(k, self._folds, queries, np.resize(slots, ends.size), len(slots))
            for whole, part in zip(lists, found, strict=True):
                whole[rows.sequence[ends]] = np.asarray(part)[: len(slots)]
            advance(len(slots))
        return lists


def _batches(lengths: np.ndarray) -> Iterator[Rows]:
    ladder = packing.row_lengths(lengths, few_slots=_SLOTS_PER_DISPATCH)
    for row_length, packed in zip(ladder, packing.pack(lengths, ladder), strict=True):
        batches = math.ceil(len(packed) / max(_SLOTS_PER_DISPATCH // row_length, 1))
        dealt = packed.deal(batches, _round_up(math.ceil(len(packed) / batches)))
        yield from (dealt[batch] for batch in range(batches))


def _round_up(count: int) -> int:
    """To one of few sizes, so that similar inputs share a compilation."""
    unit = max(4, 1 << max(count.bit_length() - 3, 0))
    return count if count == 1 else unit * math.ceil(count / unit)


@functools.partial(jax.jit, static_argnums=0)
def _encode(
    model: TripModel, fold: PyTree, current: Array, following: Array, position: Array
) -> Array:
    codes, _ = gather_inputs(model.features, fold["counts"], current, following)
    with jax.default_matmul_precision("highest"):
        states = model.apply({"params": fold["params"]}, Steps(codes, position))
    return jnp.asarray(states).reshape(position.size, -1)


@functools.partial(jax.jit, static_argnums=0)
def _rank(
    k: int, folds: Sequence[PyTree], queries: Sequence[Array], slots: Array, count: Array
) -> tuple[Array, Array]:
    """Lists for the first `count` of `slots`, a chunk of them at a time."""
    tables = [decoder_table(fold["params"]) for fold in folds]
    offered = [offered_items(fold["counts"]) for fold in folds]
    chunk = min(queries_at_once(len(tables[0])), len(slots))

    def rank_chunk(index: Array, lists: tuple[Array, Array]) -> tuple[Array, Array]:
        # A last chunk that overhangs is moved back, by the slice and the update alike.
        start = index * chunk
        chosen = jax.lax.dynamic_slice_in_dim(slots, start, chunk)
        probabilities, items = top_k([own[chosen] for own in queries], tables, offered, k)
        put = jax.lax.dynamic_update_slice_in_dim
        return put(lists[0], items, start, 0), put(lists[1], probabilities, start, 0)

    empty = jnp.zeros((len(slots), k), jnp.int32), jnp.zeros((len(slots), k))
    return jax.lax.fori_loop(0, -(-count // chunk), rank_chunk, empty)
