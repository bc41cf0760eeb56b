"""From a model's states to its probabilities, and to the best items of one model or several.

The reranker changes only its candidates, and scales all other items alike. So one model's best
items are found without writing out every item's probability, which takes most of the time.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt32

from jaxtrip.core.numerics.repeatable import repeatable_jit
from jaxtrip.core.numerics.softmax import MASKED_LOGIT
from jaxtrip.core.numerics.topk import GROUP, largest, take_bits, top_k
from jaxtrip.core.reranking.network import RerankerInputs
from jaxtrip.core.vocabulary import UNKNOWN
from jaxtrip.trips.inputs.features import ITEM
from jaxtrip.trips.model.extensions import distinct_cells, shift_visited
from jaxtrip.trips.model.network import DecoderInputs, ManyToManyRNN
from jaxtrip.trips.model.weights import Params, Weights, output_table
from jaxtrip.trips.reranking import network as reranker
from jaxtrip.trips.reranking.features import CandidateFeatures
from jaxtrip.trips.reranking.featurizer import Featurizer

_SHARE_OF_ALIKE = 0.3
"""A place that was not trained on gets this much of the mean probability of those most like it."""


_Bits = UInt32[Array, "prefix word"]


class FoldModel(NamedTuple):
    """One trained model of an ensemble."""

    module: ManyToManyRNN
    weights: Weights
    featurizer: Featurizer | None = None
    """Makes the inputs of the reranker, if it has one."""


class Decoder(NamedTuple):
    """What turns one model's `DecoderInputs` into logits. Items are padded to whole groups."""

    columns: Float[Array, "width+1 item"]
    """The output table, and a last row that masks the items that were not trained on."""
    offered: Bool[Array, " item"]
    item_stays: Int[Array, " item"]
    reranker: Params | None
    alike: tuple[Int[Array, " new"], Int[Array, "new alike"]] | None
    """The places that it was not trained on, and those most like each."""

    @classmethod
    def of(cls, model: FoldModel) -> "Decoder":
        """On the device of the model's params."""
        weights, featurizer, alike = model.weights, model.featurizer, None
        item_stays = np.asarray(weights.counts[ITEM])
        offered, padding = item_stays > 0, (0, -len(item_stays) % GROUP)
        if featurizer and featurizer.places:
            alike, offered = featurizer.places.alike(offered), featurizer.is_offered
        offered, item_stays = np.pad(offered, padding), np.pad(item_stays, padding)
        columns = _columns(model.module, weights.params, item_stays)
        arrays = offered, item_stays, weights.reranker, alike
        return cls(columns, *jax.device_put(arrays, columns.sharding))

    def logits(self, inputs: DecoderInputs) -> Float[Array, "prefix item"]:
        """Before any reranking."""
        queries = jnp.pad(inputs.queries, ((0, 0), (0, 1)), constant_values=1)
        logits = shift_visited(queries @ self.columns, inputs)
        if self.alike is None:
            return logits
        new, alike = self.alike
        share = _SHARE_OF_ALIKE / alike.shape[1]
        return logits.at[:, new].set(jax.nn.logsumexp(logits[:, alike], axis=-1) + np.log(share))


@functools.partial(repeatable_jit, static_argnums=0)
def _columns(module: ManyToManyRNN, params: Params, item_stays: Array) -> Array:
    table = output_table(module, params)
    columns = jnp.pad(table.T, ((0, 0), (0, len(item_stays) - len(table))))
    return jnp.vstack([columns, jnp.where(item_stays > 0, 0, MASKED_LOGIT)])


class _Distribution(NamedTuple):
    """A model's probabilities: of some items one by one, and of the rest through their logits."""

    items: Int[Array, "prefix listed"]
    """Any candidates of the counts, and then the best of the others. `UNKNOWN` is none."""
    listed: Float[Array, "prefix listed"]
    logits: Float[Array, "prefix item"]
    log_scale: Float[Array, "prefix 1"]

    @classmethod
    def of(
        cls, decoder: Decoder, inputs: DecoderInputs, counted: CandidateFeatures | None, others: int
    ) -> "_Distribution":
        """Before any reranking."""
        logits = decoder.logits(inputs)
        rows = jnp.arange(len(logits))[:, None]
        candidates = jnp.zeros((len(logits), 0), int) if counted is None else counted.items
        of_candidates = logits[rows, candidates]
        # With a constant, XLA would not know that the reading comes first, and would copy them all.
        logits = logits.at[rows, candidates].min(jnp.minimum(of_candidates, MASKED_LOGIT))
        of_best, best = largest(logits, min(others, logits.shape[1]))
        listed = jnp.hstack([of_candidates, of_best])
        items = jnp.where(listed > MASKED_LOGIT / 2, jnp.hstack([candidates, best]), UNKNOWN)
        most = listed.max(axis=1, keepdims=True)
        total = _summed_exponentials(logits - most) + jnp.exp(of_candidates - most).sum(axis=1)
        log_scale = -most - jnp.log(total)[:, None]
        return cls(items, jnp.exp(listed - most) / total[:, None], logits, log_scale)

    def best_allowed(self, count: int, allowed: _Bits) -> tuple[Array, Array]:
        """The listed items and `count` more, with their probabilities. Only `allowed` ones stay."""
        is_allowed, unlisted = take_bits(allowed, self.items)
        logits, further = largest(self.logits, min(count, self.logits.shape[1]), unlisted)
        items = jnp.hstack([self.items, further])
        is_kept = jnp.hstack([is_allowed, logits > MASKED_LOGIT / 2])
        probabilities = jnp.hstack([self.listed, jnp.exp(logits + self.log_scale)])
        return jnp.where(is_kept, items, UNKNOWN), probabilities

    def reranker_inputs(self, decoder: Decoder, counted: CandidateFeatures) -> RerankerInputs:
        candidates = np.s_[:, : counted.items.shape[1] + reranker.MODEL_CANDIDATES]
        items, of_model = self.items[candidates], self.listed[candidates]
        return reranker.gather_inputs(counted, items, of_model, decoder.item_stays)

    def dense(self) -> Float[Array, "prefix item"]:
        cells = distinct_cells(self.items, self.logits.shape[1])
        plain = jnp.exp(self.logits + self.log_scale)
        return plain.at[cells].set(self.listed, mode="drop", unique_indices=True)


def _summed_exponentials(logits: Float[Array, "prefix item"]) -> Float[Array, " prefix"]:
    # On a CPU, this takes half the time of XLA's own sum of exponentials.
    quarters = jnp.asarray(sum(map(jnp.exp, jnp.split(logits, 4, axis=1))))
    return quarters @ jnp.ones(quarters.shape[1])


def _reranked(
    k: int, decoder: Decoder, inputs: DecoderInputs, counted: CandidateFeatures | None
) -> _Distribution:
    """Its listed items include the k best."""
    if counted is None or decoder.reranker is None:
        return _Distribution.of(decoder, inputs, None, max(k, 1))
    plain = _Distribution.of(decoder, inputs, counted, reranker.MODEL_CANDIDATES + k)
    given = plain.reranker_inputs(decoder, counted)
    of_candidates, factor = reranker.rerank(decoder.reranker, counted, given, decoder.item_stays)
    of_others = plain.listed[:, of_candidates.shape[1] :] * factor[:, None]
    log_scale = plain.log_scale + jnp.log(factor)[:, None]
    return plain._replace(listed=jnp.hstack([of_candidates, of_others]), log_scale=log_scale)


@functools.partial(repeatable_jit, static_argnums=0)
def best_items(
    k: int,
    decoders: Sequence[Decoder],
    inputs: Sequence[DecoderInputs],
    counted: Sequence[CandidateFeatures | None],
    allowed: _Bits | None = None,
) -> tuple[Float[Array, "prefix k"], Int[Array, "prefix k"]]:
    """The k highest mean probabilities, and their items. A short list ends in negative ones.

    The rules change no probability, since the reranker gets the same candidates with or without.
    """
    members = list(zip(decoders, inputs, counted, strict=True))
    if len(members) > 1:
        offered = jnp.stack([decoder.offered for decoder in decoders]).any(axis=0)
        return top_k(lambda member: _reranked(0, *member).dense(), members, offered, k, allowed)
    if allowed is None:
        items, probabilities, *_ = _reranked(k, *members[0])
    else:
        items, probabilities = _reranked(0, *members[0]).best_allowed(k, allowed)
    probabilities, places = largest(jnp.where(items == UNKNOWN, -1, probabilities), k)
    return probabilities, jnp.take_along_axis(items, places, axis=1)


@repeatable_jit
def all_probabilities(
    decoder: Decoder, inputs: DecoderInputs, counted: CandidateFeatures | None
) -> Float[Array, "prefix item"]:
    """One model's, of every item."""
    return _reranked(0, decoder, inputs, counted).dense()


all_logits = repeatable_jit(Decoder.logits)


@repeatable_jit
def reranker_inputs(
    decoder: Decoder, inputs: DecoderInputs, counted: CandidateFeatures
) -> RerankerInputs:
    """What the model's reranker is given. Half precision halves the memory of its fit."""
    plain = _Distribution.of(decoder, inputs, counted, reranker.MODEL_CANDIDATES)
    given = plain.reranker_inputs(decoder, counted)
    return given._replace(features=given.features.astype(jnp.float16))
