"""What every method returns: vectors of hotels, and how they score against a session."""

import dataclasses
import enum
import functools
from collections.abc import Mapping, Sequence
from typing import Any, Generic, Literal, Self, TypeVar, get_args

import numpy as np
from scipy.sparse import csr_array, diags_array

from jaxtrip.core.vocabulary import Vocabulary

_POOLING_POWER = 0.7


class Origin(enum.IntEnum):
    """Where a hotel's vector comes from. Workdirs store these numbers."""

    NONE = 0
    LEARNED = 1
    NEIGHBOURS = 2
    ATTRIBUTES = 3


OriginName = Literal["none", "learned", "neighbours", "attributes"]
ORIGIN_NAMES = np.array(get_args(OriginName), object)
"""What users see of each `Origin`."""

StoredValues = Mapping[str, Any]
"""Arrays and JSON values, by their keys in model.npz."""


@dataclasses.dataclass(frozen=True, eq=False)
class MethodState:
    """What a method keeps beside its vectors, and only it reads. The base class keeps nothing.

    A subclass whose fields are all arrays or JSON values is stored under their names as it is.
    """

    def to_stored(self) -> StoredValues:
        """The values to save."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    @classmethod
    def from_stored(cls, stored: StoredValues) -> Self:
        """The inverse of `to_stored`. A field that format 1 lacks has a default."""
        fields = dataclasses.fields(cls)
        wanted = [f.name for f in fields if f.name in stored or f.default is dataclasses.MISSING]
        return cls(**{name: stored[name] for name in wanted})

    def known_values(self) -> Mapping[str, Sequence[str]]:
        """The further columns that the method reads, each with the categories that it knows."""
        return {}


StateT = TypeVar("StateT", bound=MethodState)


@dataclasses.dataclass(frozen=True, eq=False)
class Embedding(Generic[StateT]):
    """A hotel's score for a session is the session's profile · the hotel's key + its bias."""

    vectors: np.ndarray
    """[hotel, width]: what each is like. These are compared and exported."""
    contexts: np.ndarray
    """[hotel, width or 0]: skip-gram's output vectors, which ranking needs too."""
    bias: np.ndarray
    origin: np.ndarray
    """The `Origin` of each vector. With `Origin.NONE`, the vector is zero."""
    terms: Vocabulary
    """What else lives in the space: users, their types, concepts or free text."""
    term_vectors: np.ndarray
    """[term, width], followed by the terms' contexts where the hotels have any."""
    state: StateT

    @classmethod
    def of(
        cls,
        vectors: np.ndarray,
        *,
        bias: np.ndarray,
        is_learned: np.ndarray,
        state: StateT,
        contexts: np.ndarray | None = None,
        terms: Vocabulary | None = None,
        term_vectors: np.ndarray | None = None,
    ) -> "Embedding[StateT]":
        """A fit's result, with zeros for the hotels that learned nothing."""
        mask = is_learned[:, None]
        return cls(
            vectors=np.asarray(vectors, np.float32) * mask,
            contexts=np.asarray(vectors[:, :0] if contexts is None else contexts, np.float32)
            * mask,
            bias=bias,
            origin=np.where(is_learned, Origin.LEARNED, Origin.NONE).astype(np.int8),
            terms=Vocabulary.of([]) if terms is None else terms,
            term_vectors=np.zeros((1, 0), np.float32) if term_vectors is None else term_vectors,
            state=state,
        )

    def has_vector(self, hotels: np.ndarray | int) -> np.ndarray:
        """Whether each of `hotels` has a vector, learned or imputed."""
        return self.origin[hotels] != Origin.NONE

    def keys(self, hotels: np.ndarray) -> np.ndarray:
        """What profiles are multiplied with: each hotel's vector, followed by its context."""
        return np.hstack([self.vectors[hotels], self.contexts[hotels]])

    def as_profile(self, vectors: np.ndarray, contexts: np.ndarray) -> np.ndarray:
        """Lays out some vectors and their contexts, to be multiplied with `keys`.

        Skip-gram trains only vector · context. So the halves are swapped, and the product is the
        mean of context · the hotel's vector and vector · the hotel's context.
        """
        return np.hstack([contexts, vectors]) / 2 if contexts.shape[1] else vectors

    def keys_as_profile(self, keys: np.ndarray) -> np.ndarray:
        """`as_profile` for rows that hold a vector followed by its context."""
        vectors, contexts = np.split(keys, 2, axis=1)
        return self.as_profile(vectors, contexts)

    def pooled_profiles(self, interests: csr_array) -> np.ndarray:
        """Each session's profile, pooled from those of its hotels that have a vector."""
        counted = np.where(self.has_vector(interests.indices), interests.data, 0)
        weights = pooling_weights(
            csr_array((counted, interests.indices, interests.indptr), shape=interests.shape)
        )
        return self.as_profile(weights @ self.vectors, weights @ self.contexts)

    @functools.cached_property
    def unit_vectors(self) -> np.ndarray:
        """The vectors at length 1, whose products are cosines."""
        return to_unit_length(self.vectors)


def pooling_weights(interests: csr_array) -> csr_array:
    """Weights between a mean and a sum: more clicks are more evidence, but not independent."""
    sizes = np.maximum(interests.sum(axis=1), 1)
    return csr_array(diags_array(sizes**-_POOLING_POWER) @ interests)


def to_unit_length(vectors: np.ndarray) -> np.ndarray:
    """Each vector divided by its length. Zero stays zero."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
