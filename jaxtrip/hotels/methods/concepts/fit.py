"""A hotel tower and a concept tower under a margin loss.

A hotel's affinity to a concept is the product of their vectors, plus the concept's bias.
"""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Float

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.numerics.sparse import count_pairs
from jaxtrip.core.vocabulary import UNKNOWN, Vocabulary
from jaxtrip.hotels.config import Concepts
from jaxtrip.hotels.methods.concepts.rules import ConceptRules
from jaxtrip.hotels.model.embedding import Embedding, MethodState, StoredValues, to_unit_length
from jaxtrip.hotels.training.adagrad import (
    Params,
    RowBatch,
    initial_table,
    shuffled_batches,
    train_adagrad,
)
from jaxtrip.hotels.training.inputs import FitInputs

_NEGATIVES = 4
_STEPS_PER_EPOCH = 16
_MAX_BATCH_SIZE = 4096
_POPULARITY = 0.05
_TABLES = ("hotels", "concepts", "bias")


@dataclasses.dataclass(frozen=True, eq=False)
class ConceptsState(MethodState):
    """What it takes to search by a concept, beside the concepts' vectors."""

    concept_bias: np.ndarray
    rules: ConceptRules
    mentions: np.ndarray | None = None
    """[4, pair]: a hotel, a concept, its praise and its complaints. Format 1 has none."""

    def to_stored(self) -> StoredValues:
        """The values to save."""
        return {
            "concept_bias": self.concept_bias,
            "rules": self.rules.toml,
            "mentions": self.mentions,
        }

    @classmethod
    def from_stored(cls, stored: StoredValues) -> Self:
        """The inverse of `to_stored`."""
        return cls(stored["concept_bias"], ConceptRules(stored["rules"]), stored.get("mentions"))


class _ConceptsData(NamedTuple):
    source_vectors: np.ndarray
    """[mention, the source's width]"""
    weights: np.ndarray
    """[mention, negative]"""


class _Mentions:
    """The reviews' praise, and the negatives to set against it."""

    def __init__(self, inputs: FitInputs, concepts: Vocabulary) -> None:
        frame, hotel_count = inputs.events.frame, len(inputs.inventory)
        self.hotels = inputs.inventory.encode(inputs.events)
        self.concepts = concepts.encode(frame["concept"])
        self._sentiments = frame["sentiment"].to_numpy()
        self.praise = np.flatnonzero(frame["sentiment"] > 0)
        self.praise_counts = np.bincount(self.hotels[self.praise], minlength=hotel_count)

        self._reviews = inputs.events.session_of_row
        shape = len(inputs.events.starts), len(concepts)
        self._praised = count_pairs(self._reviews[self.praise], self.concepts[self.praise], shape)

        # The rows are sorted by hotel, so each hotel's complaints are together.
        complaints = np.flatnonzero(frame["sentiment"] < 0)
        self._complaint_counts = np.bincount(self.hotels[complaints], minlength=hotel_count)
        self._complaint_starts = np.cumsum(self._complaint_counts) - self._complaint_counts
        self._complained_of = np.append(self.concepts[complaints], UNKNOWN)

    def counts(self) -> np.ndarray:
        """`ConceptsState.mentions`"""
        pairs = pd.DataFrame({"hotel": self.hotels, "concept": self.concepts})
        pairs = pairs.assign(praise=self._sentiments > 0, complaints=self._sentiments < 0)
        sums = pairs[self._sentiments != 0].groupby(["hotel", "concept"]).sum()
        return sums.reset_index().to_numpy(np.int32).T

    def negatives(
        self, rng: np.random.Generator, rows: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """[row, negative] concepts, and their weights: 0 for a random one that the review praises.

        Each negative is a random concept, or one that the hotel drew a complaint about.
        """
        hotels, shape = self.hotels[rows, None], (len(rows), _NEGATIVES)
        at_random = rng.integers(1, self._praised.shape[1], shape)
        times_praised = self._praised[self._reviews[rows].repeat(_NEGATIVES), at_random.ravel()]
        # Over an epoch, each complaint is drawn about as often as each praise is.
        complaints = self._complaint_counts[hotels]
        is_complaint = rng.random(shape) < np.minimum(complaints / self.praise_counts[hotels], 0.5)
        drawn = self._complaint_starts[hotels] + (rng.random(shape) * complaints).astype(int)
        negatives = np.where(is_complaint, self._complained_of[drawn], at_random)
        is_usable = is_complaint | (times_praised.reshape(shape) == 0)
        return negatives, is_usable / np.float32(_NEGATIVES)


def margin_loss(
    praised: Float[Array, " mention"],
    negatives: Float[Array, "mention negative"],
    weights: Float[Array, "mention negative"] | np.ndarray,
    margin: float,
) -> Float[Array, ""]:
    """Σ weight · max(0, margin - the affinity to the concept praised + that to a negative one)."""
    return (weights * jax.nn.relu(margin - praised[:, None] + negatives)).sum()


def fit(config: Concepts, inputs: FitInputs) -> Embedding[ConceptsState]:
    """Learns vectors by which each hotel is nearer to what it is praised for than to the rest."""
    inventory, concepts = inputs.inventory, Vocabulary.fit(inputs.events.frame["concept"])
    mentions = _Mentions(inputs, concepts)
    if not len(mentions.praise) or len(concepts.values) < 2:
        raise JaxtripError("concepts needs two concepts or more, and some praise")
    batch_size = int(np.clip(len(mentions.praise) // _STEPS_PER_EPOCH, 1, _MAX_BATCH_SIZE))
    source_vectors = _unit_source_vectors(inputs)

    def batches(rng: np.random.Generator) -> Iterator[RowBatch[_ConceptsData]]:
        for rows in shuffled_batches(rng, mentions.praise, batch_size):
            negatives, weights = mentions.negatives(rng, rows)
            hotels, compared = mentions.hotels[rows], np.c_[mentions.concepts[rows], negatives]
            data = _ConceptsData(source_vectors[hotels], weights)
            table_rows = {"hotels": hotels, "concepts": compared, "bias": compared}
            yield RowBatch(table_rows, data, batch_size)

    def loss(params: Params, data: _ConceptsData) -> Array:
        # No Flax layer: checkpoints hold the projection as a bare matrix, which NumPy applies too.
        hotels = params["hotels"] + data.source_vectors @ params["projection"]
        scores = (hotels[:, None] * params["concepts"]).sum(axis=-1) + params["bias"][..., 0]
        penalty = jnp.square(params["hotels"]).sum() + jnp.square(params["concepts"][:, 0]).sum()
        data_loss = margin_loss(scores[:, 0], scores[:, 1:], data.weights, config.margin)
        return data_loss + config.decay * penalty

    rng = np.random.default_rng([config.seed, 0])
    params = {
        "hotels": initial_table(rng, len(inventory), config.width),
        "concepts": initial_table(rng, len(concepts), config.width),
        "bias": np.zeros((len(concepts), 1), np.float32),
        "projection": np.eye(source_vectors.shape[1], config.width, dtype=np.float32),
    }
    params = train_adagrad(inputs.runner, params, _TABLES, loss, batches, config)
    return Embedding.of(
        params["hotels"] + source_vectors @ params["projection"],
        bias=_POPULARITY * inventory.log_counts,
        is_learned=(mentions.praise_counts > 0) | source_vectors.any(axis=1),
        state=ConceptsState(
            params["bias"][:, 0], ConceptRules(inputs.rules or {}), mentions.counts()
        ),
        terms=concepts,
        term_vectors=params["concepts"],
    )


def _unit_source_vectors(inputs: FitInputs) -> np.ndarray:
    """The frozen input of the hotel tower. Without a source, it is a column of zeros."""
    source = inputs.source_vectors()
    if source is None:
        return np.zeros((len(inputs.inventory), 1), np.float32)
    return to_unit_length(source.vectors)
