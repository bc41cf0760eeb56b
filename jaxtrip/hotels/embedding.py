"""What every method is given, and what it returns."""

import dataclasses
import functools
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, diags_array

from jaxtrip.core.vocabulary import Vocabulary
from jaxtrip.data.catalog import Catalog
from jaxtrip.data.events import Events
from jaxtrip.hotels.descent import Epochs
from jaxtrip.hotels.inventory import Inventory

ORIGINS = np.array(["none", "learned", "neighbours", "attributes"], object)
NONE, LEARNED, NEIGHBOURS, ATTRIBUTES = range(len(ORIGINS))


@dataclasses.dataclass(frozen=True, eq=False)
class Embedding:
    """A hotel's score for a session is the session's profile times its key, plus its bias."""

    vectors: np.ndarray
    """[hotel, width]: what each is like. These are compared and exported."""
    contexts: np.ndarray
    """[hotel, width or 0]: skip-gram's output vectors, which ranking needs too."""
    bias: np.ndarray
    origin: np.ndarray
    """Where each vector comes from, as a place in `ORIGINS`. With none, it is zero."""
    terms: Vocabulary = dataclasses.field(default_factory=lambda: Vocabulary.of([]))
    """What else lives in the space: users, their types, concepts or free text."""
    term_vectors: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros((1, 0), "f"))
    own: dict[str, Any] = dataclasses.field(default_factory=dict)
    """Arrays and JSON values that only its method reads."""

    @classmethod
    def of(
        cls,
        vectors: np.ndarray,
        contexts: np.ndarray | None,
        bias: np.ndarray,
        learned: np.ndarray,
        **more: Any,
    ) -> "Embedding":
        tables = vectors, vectors[:, :0] if contexts is None else contexts
        vectors, contexts = (np.asarray(table, np.float32) * learned[:, None] for table in tables)
        return cls(vectors, contexts, bias, np.where(learned, LEARNED, NONE).astype("i1"), **more)

    def keys(self, hotels: np.ndarray) -> np.ndarray:
        return np.hstack([self.vectors[hotels], self.contexts[hotels]])

    def as_profile(self, vectors: np.ndarray, contexts: np.ndarray) -> np.ndarray:
        """Meets a key's vector with a context and its context with a vector, half each."""
        return np.hstack([contexts, vectors]) / 2 if contexts.shape[1] else vectors

    def mean_profiles(self, interests: csr_array) -> np.ndarray:
        weights = pooled(self.embedded_only(interests))
        return self.as_profile(weights @ self.vectors, weights @ self.contexts)

    def embedded_only(self, interests: csr_array) -> csr_array:
        weights = interests.data * (self.origin[interests.indices] != NONE)
        return csr_array((weights, interests.indices, interests.indptr), shape=interests.shape)

    @functools.cached_property
    def directions(self) -> np.ndarray:
        return unit(self.vectors)


@dataclasses.dataclass(frozen=True, eq=False)
class Lesson:
    events: Events
    inventory: Inventory
    catalog: Catalog
    epochs: Epochs
    source: pd.DataFrame | None = None
    """Another model's vectors by hotel id, to align to or to start from."""
    rules: dict[str, Any] | None = None

    def source_vectors(self) -> tuple[np.ndarray, np.ndarray]:
        """The source's vector of each row, or zero, and whether it has one."""
        assert self.source is not None
        rows = self.source.reindex([None, *self.inventory.hotels.values])
        return rows.fillna(0).to_numpy(np.float32), rows.notna().all(axis=1).to_numpy()


def pooled(interests: csr_array) -> csr_array:
    """Weights between a mean and a sum: more clicks are more evidence, but not independent."""
    sizes = np.maximum(interests.sum(axis=1), 1)
    return csr_array(diags_array(sizes**-0.7) @ interests)


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
