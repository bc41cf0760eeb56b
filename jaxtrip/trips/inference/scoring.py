"""The one scoring path, behind validation, `evaluate`, `predict` and the server."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PyTree

from jaxtrip.core.numerics.topk import query_chunk_size, top_k
from jaxtrip.trips.inputs import packing
from jaxtrip.trips.inputs.dataset import EncodedStays
from jaxtrip.trips.inputs.encoding import BLANK
from jaxtrip.trips.inputs.features import ITEM
from jaxtrip.trips.inputs.packing import EMPTY, PackedRows
from jaxtrip.trips.inputs.prefixes import Prefixes
from jaxtrip.trips.model.extensions import shift_visited
from jaxtrip.trips.model.network import DecoderInputs, ManyToManyRNN
from jaxtrip.trips.model.weights import (
    Params,
    Weights,
    decoder_inputs_at,
    gather_features,
    offered_items,
    output_table,
)
from jaxtrip.trips.reranking import network as reranker
from jaxtrip.trips.reranking.features import CandidateFeatures
from jaxtrip.trips.reranking.featurizer import Featurizer

_SLOTS_PER_DISPATCH = 8192
_SHARE_OF_ALIKE = 0.3
"""A place that was not trained on gets this much of the mean probability of those most like it."""


class TopK(NamedTuple):
    """[prefix, k], best first."""

    items: np.ndarray
    probabilities: np.ndarray


class FoldModel(NamedTuple):
    """One trained model of an ensemble."""

    module: ManyToManyRNN
    weights: Weights
    featurizer: Featurizer | None = None
    """Makes the inputs of the reranker, if it has one."""


class _EncodedBatch(NamedTuple):
    indices: np.ndarray
    """The prefixes in it, padded with repeats."""
    size: int
    """How many come before the padding."""
    decoder_inputs: list[DecoderInputs]
    counted: list[CandidateFeatures | None]
    """Both have an entry for each model."""


class Scorer:
    """Ranks items by the mean probability of some models, which share one item vocabulary."""

    def __init__(self, models: Sequence[FoldModel]) -> None:
        self._models = [model._replace(weights=jax.device_put(model.weights)) for model in models]
        self._decoders = [_Decoder.of(model) for model in self._models]
        self._chunk = query_chunk_size(models[0].module.sizes[0])
        self.offered_count = int(np.any([d.offered for d in self._decoders], axis=0).sum())

    def rank(
        self,
        stays: EncodedStays,
        prefixes: Prefixes,
        k: int,
        advance: Callable[[int], None] = lambda prefixes: None,
        row_lengths: Sequence[int] | None = None,
    ) -> TopK:
        """The best k items for each prefix, or all that are offered if those are fewer.

        `advance` is told of each batch of prefixes that is done. Fixed `row_lengths` limit the
        shapes that a single prefix can need compiled.
        """
        k = min(k, self.offered_count)
        shape = len(prefixes), k
        top = TopK(np.zeros(shape, np.int32), np.zeros(shape, np.float32))
        for batch in self._encoded_batches(stays, prefixes, row_lengths):
            found = _top_k(k, self._chunk, self._decoders, batch.decoder_inputs, batch.counted)
            top.probabilities[batch.indices], top.items[batch.indices] = found
            advance(batch.size)
        return top

    def reranker_inputs(self, stays: EncodedStays, prefixes: Prefixes) -> reranker.RerankerInputs:
        """What the first model's reranker would be given for each prefix.

        Rows of zeros pad it to a power of two, so that folds share a compilation of the fit.
        """
        size, arrays = 1 << len(prefixes).bit_length(), list[np.ndarray]()
        for batch in self._encoded_batches(stays, prefixes):
            inputs = batch.decoder_inputs[0], batch.counted[0]
            found = _reranker_inputs(self._chunk, self._decoders[0], inputs)
            arrays = arrays or [np.zeros((size, *part.shape[1:]), part.dtype) for part in found]
            for array, part in zip(arrays, found, strict=True):
                array[batch.indices] = part
        return reranker.RerankerInputs(*jax.device_put(arrays))

    def _encoded_batches(
        self, stays: EncodedStays, prefixes: Prefixes, row_lengths: Sequence[int] | None = None
    ) -> Iterator[_EncodedBatch]:
        prefixes = prefixes.truncated()
        lengths = np.maximum(prefixes.lengths, 1)  # An empty prefix is one blank stay.
        if row_lengths is None:
            row_lengths = packing.choose_row_lengths(lengths, few_slots=_SLOTS_PER_DISPATCH)
        row_lengths = packing.row_lengths_in_use(row_lengths, lengths)
        for row_length, packed in zip(row_lengths, packing.pack(lengths, row_lengths), strict=True):
            count = math.ceil(len(packed) / max(_SLOTS_PER_DISPATCH // row_length, 1))
            batches = packed.mixed_batches(count, _round_up(math.ceil(len(packed) / count)))
            is_filled = batches.sequence != EMPTY
            is_last = is_filled & (batches.position == lengths[batches.sequence] - 1)
            size = self._padded_size(int(is_last.sum(axis=(1, 2)).max()))
            for index in range(count):
                yield self._encode_batch(stays, prefixes, batches[index], is_last[index], size)

    def _padded_size(self, prefixes: int) -> int:
        """A power of two up to one chunk, and whole chunks beyond that."""
        if prefixes <= self._chunk:
            return min(1 << (prefixes - 1).bit_length(), self._chunk)
        return self._chunk * math.ceil(prefixes / self._chunk)

    def _encode_batch(
        self,
        stays: EncodedStays,
        prefixes: Prefixes,
        rows: PackedRows,
        is_last: np.ndarray,
        size: int,
    ) -> _EncodedBatch:
        of_slot = prefixes[rows.sequence]
        has_stay = (rows.sequence != EMPTY) & (of_slot.lengths > 0)
        current = np.where(has_stay, of_slot.first + rows.position, BLANK)
        following = np.where(is_last, of_slot.following, np.where(has_stay, current + 1, BLANK))
        slots = np.resize(np.flatnonzero(is_last).astype(np.int32), size)
        indices = rows.sequence.ravel()[slots]
        on_device = {
            features: jax.device_put((codes[current], codes[following], rows.position, slots))
            for features, codes in stays.codes.items()
        }
        decoder_inputs = [
            _encode(module, weights, *on_device[module.features])
            for module, weights, _ in self._models
        ]
        counted = [
            featurizer(prefixes[indices], stays.codes[module.features], stays.histories)
            if featurizer
            else None
            for module, _, featurizer in self._models
        ]
        return _EncodedBatch(indices, int(is_last.sum()), decoder_inputs, counted)


def _round_up(count: int) -> int:
    """Rounds up to one of few sizes, so that similar inputs share a compilation."""
    unit = max(4, 1 << max(count.bit_length() - 3, 0))
    return count if count == 1 else unit * math.ceil(count / unit)


@functools.partial(jax.jit, static_argnums=0)
def _encode(
    module: ManyToManyRNN,
    weights: Weights,
    current: Array,
    following: Array,
    position: Array,
    slots: Array,
) -> DecoderInputs:
    codes, _ = gather_features(module.features, weights.counts, current, following)
    with jax.default_matmul_precision("highest"):
        return decoder_inputs_at(module, weights.params, codes, position, slots)


class _Decoder(NamedTuple):
    """What turns one model's `DecoderInputs` into probabilities."""

    table: Float[Array, "item width"]
    offered: Bool[Array, " item"]
    item_stays: Int[Array, " item"]
    reranker: Params | None
    alike: tuple[Int[Array, " new"], Int[Array, "new alike"]] | None
    """The places that it was not trained on, and those most like each."""

    @classmethod
    def of(cls, model: FoldModel) -> "_Decoder":
        weights, featurizer, alike = model.weights, model.featurizer, None
        offered, item_stays = offered_items(weights.counts), jnp.asarray(weights.counts[ITEM])
        if featurizer and featurizer.places:
            alike = jax.device_put(featurizer.places.alike(np.asarray(offered)))
            offered = jnp.asarray(featurizer.is_offered)
        table = output_table(model.module, weights.params)
        return cls(table, offered, item_stays, weights.reranker, alike)

    def softmax(self, inputs: DecoderInputs) -> Float[Array, "prefix item"]:
        logits = jnp.einsum("qw,iw->qi", inputs.queries, self.table, precision="highest")
        logits = shift_visited(logits, inputs)
        probabilities = jax.nn.softmax(jnp.where(self.item_stays[None] > 0, logits, -jnp.inf))
        if self.alike is None:
            return probabilities
        new, alike = self.alike
        imputed = _SHARE_OF_ALIKE * probabilities[:, alike].mean(axis=-1)
        return probabilities.at[:, new].set(imputed) / (1 + imputed.sum(axis=1, keepdims=True))

    def probabilities(
        self, inputs: DecoderInputs, counted: CandidateFeatures | None
    ) -> Float[Array, "prefix item"]:
        plain = self.softmax(inputs)
        if counted is None or self.reranker is None:
            return plain
        return reranker.rerank(self.reranker, counted, plain, self.item_stays)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _top_k(
    k: int,
    chunk: int,
    decoders: Sequence[_Decoder],
    decoder_inputs: Sequence[DecoderInputs],
    counted: Sequence[CandidateFeatures | None],
) -> tuple[Array, Array]:
    offered = jnp.stack([decoder.offered for decoder in decoders]).any(axis=0)

    def rank_chunk(inputs: PyTree) -> tuple[Array, Array]:
        members = list(zip(decoders, *inputs, strict=True))
        return top_k(lambda member: _Decoder.probabilities(*member), members, offered, k)

    return _in_chunks(rank_chunk, (decoder_inputs, counted), chunk)


@functools.partial(jax.jit, static_argnums=0)
def _reranker_inputs(chunk: int, decoder: _Decoder, inputs: PyTree) -> reranker.RerankerInputs:
    def of_chunk(inputs: tuple[DecoderInputs, CandidateFeatures]) -> reranker.RerankerInputs:
        decoder_inputs, counted = inputs
        return reranker.gather_inputs(counted, decoder.softmax(decoder_inputs), decoder.item_stays)

    return _in_chunks(of_chunk, inputs, chunk)


def _in_chunks(function: Callable[[PyTree], PyTree], inputs: PyTree, chunk: int) -> PyTree:
    """Applies a function of [prefix, ...] arrays with only `chunk` prefixes' logits in memory."""

    def of_one_prefix(row: PyTree) -> PyTree:
        outputs = function(jax.tree.map(lambda x: x[None], row))
        return jax.tree.map(lambda x: x[0], outputs)

    return jax.lax.map(of_one_prefix, inputs, batch_size=chunk)
