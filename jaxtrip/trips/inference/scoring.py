"""The one scoring path, behind validation, `evaluate`, `predict` and the server."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree

from jaxtrip.core.memory import release_memory
from jaxtrip.core.numerics.repeatable import repeatable_jit
from jaxtrip.core.numerics.topk import query_chunk_size
from jaxtrip.core.reranking.network import RerankerInputs
from jaxtrip.core.runs.accelerators import is_accelerator
from jaxtrip.core.threads import in_threads
from jaxtrip.core.vocabulary import UNKNOWN
from jaxtrip.data.rules.allowed import Allowed
from jaxtrip.trips.config import MAX_CONTEXT
from jaxtrip.trips.inference.decoder import (
    Decoder,
    FoldModel,
    all_logits,
    all_probabilities,
    best_items,
    reranker_inputs,
)
from jaxtrip.trips.inputs import packing
from jaxtrip.trips.inputs.dataset import EncodedStays
from jaxtrip.trips.inputs.encoding import BLANK
from jaxtrip.trips.inputs.features import ITEM
from jaxtrip.trips.inputs.packing import EMPTY, PackedRows
from jaxtrip.trips.inputs.prefixes import Prefixes
from jaxtrip.trips.model.network import DecoderInputs, ManyToManyRNN
from jaxtrip.trips.model.weights import Weights, decoder_inputs_at, gather_features
from jaxtrip.trips.reranking.features import CandidateFeatures

_SLOTS_PER_BATCH, _SLOTS_PER_ACCELERATOR_BATCH = 1 << 12, 1 << 15
_PREFIXES_PER_COUNT = 256
"""The counts' features are made for about so many prefixes at once."""

OutputsT = TypeVar("OutputsT")
_Inputs = list[DecoderInputs]
_Counted = list[CandidateFeatures | None]
_Decode = Callable[[_Inputs, _Counted, np.ndarray], OutputsT]
"""From each model's inputs for a chunk of prefixes, and their indices, to a row for each."""


class TopK(NamedTuple):
    """[prefix, k], best first. A list that the rules leave short ends in `UNKNOWN` and 0."""

    items: np.ndarray
    probabilities: np.ndarray


class Shape(NamedTuple):
    """How prefixes go through the model. Each shape is compiled once."""

    row_length: int
    rows: int
    """In a batch, each with prefixes end to end."""
    chunk: int
    """How many prefixes of a batch are decoded at once."""


LONE_SHAPES = (Shape(8, 1, 1), Shape(32, 1, 1), Shape(MAX_CONTEXT, 1, 1))
JOINT_SHAPES = (Shape(32, 4, 16), LONE_SHAPES[-1])
"""Those of one request, and of several together. They are few enough to compile in advance."""


class Scorer:
    """Ranks items by the mean probability of some models, which share one item vocabulary."""

    def __init__(self, models: Sequence[FoldModel]) -> None:
        """It works on the device that holds the first model's params, or else the default one."""
        table = models[0].weights.params[ITEM]
        self._device = (table if isinstance(table, jax.Array) else jax.device_put(0)).device
        self._models = [m._replace(weights=jax.device_put(m.weights, self._device)) for m in models]
        self.weights = [model.weights for model in self._models]
        self._decoders = [Decoder.of(model) for model in self._models]
        self._is_accelerated = is_accelerator(self._device)
        self._chunk = query_chunk_size(models[0].module.sizes[0], self._is_accelerated)
        self.is_offered = np.any([d.offered for d in self._decoders], axis=0)[: len(table)]
        self.offered_count = int(self.is_offered.sum())

    def rank(
        self,
        stays: EncodedStays,
        prefixes: Prefixes,
        k: int,
        advance: Callable[[int], None] = lambda prefixes: None,
        shapes: Sequence[Shape] | None = None,
        allowed: Allowed | None = None,
    ) -> TopK:
        """The best k items for each prefix, or all that are offered if those are fewer.

        `advance` is told of each batch of prefixes that is done. By default, `shapes` suit them.
        """
        return self._rank(stays, prefixes, k, advance, shapes, also_live=False, allowed=allowed)[0]

    def rank_also_live(
        self, stays: EncodedStays, prefixes: Prefixes, k: int, advance: Callable[[int], None]
    ) -> list[TopK]:
        """`rank` of the prefixes, and then of `prefixes.live()`. They share their counts."""
        return self._rank(stays, prefixes, k, advance, None, also_live=True)

    def probabilities(
        self,
        stays: EncodedStays,
        prefixes: Prefixes,
        items: np.ndarray,
        advance: Callable[[int], None],
    ) -> np.ndarray:
        """[prefix, item]: the mean probabilities of these `items`."""

        def decode(inputs: _Inputs, counted: _Counted, indices: np.ndarray) -> np.ndarray:
            members = zip(self._decoders, inputs, counted, strict=True)
            each = (np.asarray(all_probabilities(*member)).take(items, 1) for member in members)
            return functools.reduce(np.add, each) / len(inputs)

        table = np.empty((len(prefixes), len(items)), np.float32)
        for indices, (found,) in self._decoded(stays, prefixes, decode):
            table[indices] = found
            advance(len(indices))
        return table

    def logits(self, stays: EncodedStays, prefix: Prefixes) -> np.ndarray:
        """The first model's for one prefix, before any reranking."""

        def decode(inputs: _Inputs, counted: _Counted, indices: np.ndarray) -> Array:
            return all_logits(self._decoders[0], inputs[0])

        ((_, (found,)),) = self._decoded(stays, prefix, decode, LONE_SHAPES)
        return np.asarray(found)[0, : len(self.is_offered)]

    def module_inputs(self, stays: EncodedStays, prefix: Prefixes) -> tuple[Array, Array]:
        """The first model's codes and positions for one prefix, as a batch of one row."""
        (module, weights, _), prefix = self._models[0], prefix.truncated()
        position = np.arange(max(prefix.lengths[0], 1))[:, None]
        rows = _stay_rows(prefix, PackedRows(np.zeros_like(position), position))
        current, following = (stays.codes[module.features][of_stays] for of_stays in rows)
        codes, _ = gather_features(
            module.features, weights.counts, *map(jnp.asarray, (current, following))
        )
        return codes, jnp.asarray(position)

    def reranker_inputs(self, stays: EncodedStays, prefixes: Prefixes) -> RerankerInputs:
        """What the first model's reranker would be given for each prefix.

        Rows of zeros pad it to a power of two, so that folds share a compilation of the fit.
        """

        def decode(inputs: _Inputs, counted: _Counted, indices: np.ndarray) -> PyTree:
            return reranker_inputs(self._decoders[0], inputs[0], counted[0])

        size, arrays = 1 << len(prefixes).bit_length(), list[np.ndarray]()
        for indices, (found,) in self._decoded(stays, prefixes, decode):
            arrays = arrays or [np.zeros((size, *part.shape[1:]), part.dtype) for part in found]
            for array, part in zip(arrays, found, strict=True):
                array[indices] = part
        release_memory()
        return RerankerInputs(*jax.device_put(arrays, self._device))

    def _rank(
        self,
        stays: EncodedStays,
        prefixes: Prefixes,
        k: int,
        advance: Callable[[int], None],
        shapes: Sequence[Shape] | None,
        also_live: bool,
        allowed: Allowed | None = None,
    ) -> list[TopK]:
        k = min(k, self.offered_count)
        size = len(prefixes), k
        tops = [
            TopK(np.zeros(size, np.int32), np.zeros(size, np.float32)) for _ in range(1 + also_live)
        ]

        def decode(inputs: _Inputs, counted: _Counted, indices: np.ndarray) -> tuple[Array, Array]:
            bits = None if allowed is None else allowed[indices].bits()
            return best_items(k, self._decoders, inputs, counted, bits)

        for indices, outputs in self._decoded(stays, prefixes, decode, shapes, also_live):
            for top, found in zip(tops, outputs, strict=True):
                top.probabilities[indices], top.items[indices] = found
            advance(len(indices))
        for top in tops if allowed else ():
            is_struck = top.probabilities < 0
            top.items[is_struck], top.probabilities[is_struck] = UNKNOWN, 0
        return tops

    def _decoded(
        self,
        stays: EncodedStays,
        prefixes: Prefixes,
        decode: _Decode[OutputsT],
        shapes: Sequence[Shape] | None = None,
        also_live: bool = False,
    ) -> Iterator[tuple[np.ndarray, list[OutputsT]]]:
        """Each chunk's indices among the prefixes, with its outputs and perhaps the live ones."""
        if not len(prefixes):
            return
        prefixes = prefixes.truncated()
        lengths = np.maximum(prefixes.lengths, 1)  # An empty prefix is one blank stay.
        shapes, batches = shapes or self._shapes_for(lengths), []
        for shape, packed in zip(
            shapes, packing.pack(lengths, [s.row_length for s in shapes]), strict=True
        ):
            count = math.ceil(len(packed) / shape.rows)
            rows = packed.mixed_batches(count, shape.rows)
            batches += [(rows[index], min(shape.chunk, self._chunk)) for index in range(count)]
        views = [prefixes, prefixes.live()] if also_live else [prefixes]
        # One thread's counting goes on while the other's arithmetic does.
        for chunks in in_threads(lambda b: self._decode_batch(stays, views, *b, decode), batches):
            yield from chunks

    def _shapes_for(self, lengths: np.ndarray) -> list[Shape]:
        """Sizes are powers of two, so that similar inputs share a compilation."""
        shapes, shorter = [], 0
        slots = _SLOTS_PER_ACCELERATOR_BATCH if self._is_accelerated else _SLOTS_PER_BATCH
        for row_length in packing.choose_row_lengths(lengths, few_slots=slots):
            chosen, shorter = lengths[(lengths > shorter) & (lengths <= row_length)], row_length
            rows = min(_power_of_two(chosen.sum() / row_length), slots // row_length)
            shapes.append(Shape(row_length, rows, _power_of_two(len(chosen))))
        return shapes

    def _decode_batch(
        self,
        stays: EncodedStays,
        views: Sequence[Prefixes],
        rows: PackedRows,
        chunk: int,
        decode: _Decode[OutputsT],
    ) -> list[tuple[np.ndarray, list[OutputsT]]]:
        """The `views` are the prefixes, and perhaps the same ones live."""
        states = [self._states(stays, prefixes, rows) for prefixes in views]
        last_slots, started = np.flatnonzero(_is_last(views[0], rows)), []
        take_states = _take_on_device if self._is_accelerated else _take
        for slots in _parts(last_slots, max(chunk, _PREFIXES_PER_COUNT)):
            indices = rows.sequence.ravel()[slots]
            counted = [self._counted(stays, views[0][indices], [None] * len(self._models))]
            counted += [self._counted(stays, live[indices], counted[0]) for live in views[1:]]
            for part in _parts(np.arange(len(slots)), chunk):
                padded = np.resize(part, chunk)
                outputs = [
                    decode(
                        take_states(of_states, slots[padded]),
                        _take(of_counts, padded),
                        indices[padded],
                    )
                    for of_states, of_counts in zip(states, counted, strict=True)
                ]
                # A CPU would hold the logits of every chunk that is under way.
                started.append((indices[part], outputs if self._is_accelerated else _take(outputs)))
        return [(indices, _take(outputs, np.s_[: len(indices)])) for indices, outputs in started]

    def _states(
        self, stays: EncodedStays, prefixes: Prefixes, rows: PackedRows
    ) -> list[DecoderInputs]:
        """Each model's, at every slot."""
        current, following = _stay_rows(prefixes, rows)
        inputs = {kind: (codes[current], codes[following]) for kind, codes in stays.codes.items()}
        return [
            _encode(module, weights, *inputs[module.features], rows.position)
            for module, weights, _ in self._models
        ]

    def _counted(
        self, stays: EncodedStays, prefixes: Prefixes, not_live: Sequence[CandidateFeatures | None]
    ) -> list[CandidateFeatures | None]:
        return [
            featurizer(prefixes, stays.codes[module.features], stays.histories, earlier)
            if featurizer
            else None
            for (module, _, featurizer), earlier in zip(self._models, not_live, strict=True)
        ]


def _stay_rows(prefixes: Prefixes, rows: PackedRows) -> tuple[np.ndarray, np.ndarray]:
    """For each slot, the row of its stay and of the next one."""
    of_slot = prefixes[rows.sequence]
    has_stay = (rows.sequence != EMPTY) & (of_slot.lengths > 0)
    current = np.where(has_stay, of_slot.first + rows.position, BLANK)
    following = np.where(has_stay, current + 1, BLANK)
    return current, np.where(_is_last(prefixes, rows), of_slot.following, following)


def _is_last(prefixes: Prefixes, rows: PackedRows) -> np.ndarray:
    return (rows.sequence != EMPTY) & (rows.position >= prefixes.lengths[rows.sequence] - 1)


def _power_of_two(least: float) -> int:
    return 1 << (math.ceil(least) - 1).bit_length()


def _parts(values: np.ndarray, size: int) -> list[np.ndarray]:
    return [values[start : start + size] for start in range(0, len(values), size)]


def _take(arrays: PyTree, rows: np.ndarray | slice = np.s_[:]) -> PyTree:
    return jax.tree.map(lambda array: np.asarray(array)[rows], arrays)


@jax.jit
def _take_on_device(arrays: PyTree, rows: np.ndarray | slice) -> PyTree:
    return jax.tree.map(lambda array: array[rows], arrays)


@functools.partial(repeatable_jit, static_argnums=0)
def _encode(
    module: ManyToManyRNN, weights: Weights, current: Array, following: Array, position: Array
) -> DecoderInputs:
    codes, _ = gather_features(module.features, weights.counts, current, following)
    return decoder_inputs_at(module, weights.params, codes, position, None)
