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
from jaxtrip.trips.features import ITEM, Coded
from jaxtrip.trips.model import Queries, Steps, TripModel, gather_inputs, offered_items
from jaxtrip.trips.packing import EMPTY
from jaxtrip.trips.questions import Questions
from jaxtrip.trips.witness import Evidence, Witness

_SLOTS_PER_DISPATCH = 8192


class Lists(NamedTuple):
    """[question, k], best first."""

    items: np.ndarray
    probabilities: np.ndarray


class Member(NamedTuple):
    """One trained model of an ensemble."""

    model: TripModel
    weights: PyTree
    """Its params and counts and, if it has a witness, the prior's params."""
    witness: Witness | None = None


class Scorer:
    """Ranks items by the mean probability of some members, which share one item vocabulary."""

    def __init__(self, members: Sequence[Member]) -> None:
        self._members = [own._replace(weights=jax.device_put(own.weights)) for own in members]
        self._decoders = [_decoder(own.model, own.weights) for own in self._members]
        self._chunk = queries_at_once(members[0].model.sizes[0])
        self.offered = int(np.any([own.offered for own in self._decoders], axis=0).sum())

    def rank(
        self,
        stays: Coded,
        questions: Questions,
        k: int,
        advance: Callable[[int], None] = lambda questions: None,
        ladder: Sequence[int] | None = None,
    ) -> Lists:
        """The best k items for each question, or all that are `offered` if those are fewer.

        A `ladder` limits the row lengths, and so what a single question can need compiled.
        """
        k = min(k, self.offered)
        lists = Lists(np.zeros((len(questions), k), np.int32), np.zeros((len(questions), k), "f"))
        for numbers, count, queries in self._queries(stays, questions, ladder):
            evidence = [
                own.witness and own.witness(questions[numbers], stays[own.model.features])
                for own in self._members
            ]
            found = _rank(k, self._chunk, self._decoders, (queries, evidence))
            lists.probabilities[numbers], lists.items[numbers] = found
            advance(count)
        return lists

    def candidates(self, stays: Coded, questions: Questions) -> prior.Candidates:
        """What the first member's prior would be shown for each question."""
        (model, _, witness), order, parts = self._members[0], [], []
        assert witness is not None
        for numbers, count, queries in self._queries(stays, questions):
            inputs = queries[0], witness(questions[numbers], stays[model.features])
            found = _gather_candidates(self._chunk, self._decoders[0], inputs)
            parts.append([np.asarray(array)[:count] for array in found])
            order.append(numbers[:count])
        places = np.argsort(np.concatenate(order))
        return prior.Candidates(*(np.concatenate(own)[places] for own in zip(*parts, strict=True)))

    def _queries(
        self, stays: Coded, questions: Questions, ladder: Sequence[int] | None = None
    ) -> Iterator[tuple[np.ndarray, int, list[Queries]]]:
        """Batches of question numbers, filled up with repeats; how many are new; the queries."""
        questions = questions.recent()
        lengths = np.maximum(questions.history, 1)
        if ladder is None:
            ladder = packing.row_lengths(lengths, few_slots=_SLOTS_PER_DISPATCH)
        ladder = [ladder[rung] for rung in np.unique(np.searchsorted(ladder, lengths))]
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
                inputs = {
                    features: jax.device_put(
                        (codes[current], codes[following], own.position, slots)
                    )
                    for features, codes in stays.items()
                }
                queries = [
                    _encode(model, weights, *inputs[model.features])
                    for model, weights, _ in self._members
                ]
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


class _Decoder(NamedTuple):
    table: Array
    offered: Array
    stays: Array
    prior: PyTree


def _decoder(model: TripModel, weights: PyTree) -> _Decoder:
    table = model.decoder_table(weights["params"])
    counts = weights["counts"]
    return _Decoder(table, offered_items(counts), counts[ITEM], weights.get("prior"))


@functools.partial(jax.jit, static_argnums=(0, 1))
def _rank(k: int, chunk: int, decoders: Sequence[_Decoder], inputs: PyTree) -> tuple[Array, Array]:
    offered = jnp.stack([own.offered for own in decoders]).any(axis=0)

    def probabilities_of(member: tuple) -> Array:
        decoder, queries, evidence = member
        plain = _softmax(decoder, queries)
        if evidence is None:
            return plain
        candidates = prior.gather_candidates(evidence, plain, decoder.stays)
        return prior.reweigh(decoder.prior, candidates, plain)

    def rank_chunk(own: PyTree) -> tuple[Array, Array]:
        return top_k(probabilities_of, list(zip(decoders, *own, strict=True)), offered, k)

    return _in_chunks(rank_chunk, inputs, chunk)


@functools.partial(jax.jit, static_argnums=0)
def _gather_candidates(chunk: int, decoder: _Decoder, inputs: PyTree) -> prior.Candidates:
    def of_chunk(own: tuple[Queries, Evidence]) -> prior.Candidates:
        return prior.gather_candidates(own[1], _softmax(decoder, own[0]), decoder.stays)

    return _in_chunks(of_chunk, inputs, chunk)


def _softmax(decoder: _Decoder, queries: Queries) -> Array:
    logits = jnp.einsum("qw,iw->qi", queries.vectors, decoder.table, precision="highest")
    logits = logits.at[jnp.arange(len(logits))[:, None], queries.visited].add(queries.shifts)
    return jax.nn.softmax(jnp.where(decoder.offered[None], logits, -jnp.inf))


def _in_chunks(function: Callable[[PyTree], PyTree], inputs: PyTree, chunk: int) -> PyTree:
    def split(array: Array) -> Array:
        size = min(chunk, len(array))
        return array.reshape(len(array) // size, size, *array.shape[1:])

    outputs = jax.lax.map(function, jax.tree.map(split, inputs))
    return jax.tree.map(lambda array: array.reshape(-1, *array.shape[2:]), outputs)
