"""Places for a query as it is typed: by their names first, and then by what its words mean."""

import difflib
from collections.abc import Sequence

import numpy as np
import pandas as pd

from jaxtrip.core.dtypes import TEXT
from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.numerics.topk import top_k_padded
from jaxtrip.core.text import WordIndex, normalize_text
from jaxtrip.hotels.model.embedding import Embedding
from jaxtrip.hotels.model.inventory import Inventory

LONGEST_QUERY = 200
_FEW_PLACES = 3
_SPELLING_CUTOFF = 0.65
_NAME_WEIGHT = 100.0
"""What a place gains by each word of the query that is in its name."""
_OPENING_WEIGHT = 10.0
"""What it gains if its name begins with the query."""
_SEARCHED_WEIGHT = 2.0
"""What it gains if the user has searched for it before."""


class Completer:
    """Completes queries to the given `places`, which are rows of the inventory."""

    def __init__(self, embedding: Embedding, inventory: Inventory, places: np.ndarray) -> None:
        self._embedding = embedding
        self._names = inventory.hotels.values[places - 1]
        self._normalised = pd.Index([normalize_text(name) for name in self._names], dtype=TEXT)
        self._place_keys, self._bias = embedding.keys(places), embedding.bias[places]
        self._text_keys = embedding.term_vectors[1:]
        self._place_index = WordIndex(self._normalised.tolist())
        self._text_index = WordIndex(embedding.terms.values.tolist())

    def __call__(self, query: str, k: int, earlier: Sequence[str]) -> pd.DataFrame:
        """The rank, place and basis of the k best, after the user's `earlier` searches."""
        if len(query) > LONGEST_QUERY:
            raise JaxtripError(f"a query may have at most {LONGEST_QUERY} characters")
        words = [self._corrected(word) for word in normalize_text(query).split()]
        words_in_name = np.zeros(len(self._names))
        for word in words:
            words_in_name[self._place_index.names_with_prefix(word)] += 1
        is_opening = np.asarray(self._normalised.str.startswith(" ".join(words))) & bool(words)
        earlier = [normalize_text(search) for search in earlier]
        was_searched = self._normalised.isin(earlier)

        key = self._key_of_earlier(earlier, was_searched)
        for word_key in self._keys_of_words(words, words_in_name > 0):
            key = key + word_key
        (profile,) = self._embedding.keys_as_profile(key[None])
        scores = self._place_keys @ profile + self._bias + _NAME_WEIGHT * words_in_name
        scores += _OPENING_WEIGHT * is_opening + _SEARCHED_WEIGHT * was_searched
        _, (best,) = top_k_padded(scores[None], k)
        best = best[: len(scores)]
        other_basis = "related" if profile.any() else "popular"
        return pd.DataFrame(
            {
                "rank": np.arange(len(best)) + 1,
                "place": self._names[best],
                "basis": np.where(words_in_name[best] > 0, "name", other_basis),
            }
        )

    def _keys_of_words(self, words: Sequence[str], is_named: np.ndarray) -> list[np.ndarray]:
        """For each word that some texts have, the mean of those texts."""
        matches = [self._text_index.names_with_prefix(word) for word in words if len(word) > 1]
        keys = [self._text_keys[texts].mean(axis=0) for texts in matches if len(texts)]
        if not keys and 0 < np.count_nonzero(is_named) <= _FEW_PLACES:
            # A few places of that name leave room for those that were searched with them.
            return [self._place_keys[is_named].mean(axis=0)]
        return keys

    def _key_of_earlier(self, earlier: Sequence[str], was_searched: np.ndarray) -> np.ndarray:
        """The mean of the earlier places and texts that are known, or zero."""
        texts = self._text_keys[self._embedding.terms.values.isin(earlier)]
        keys = np.vstack([self._place_keys[was_searched], texts])
        return keys.sum(axis=0) / max(len(keys), 1)

    def _corrected(self, word: str) -> str:
        """The word itself if a known one begins so, and otherwise the nearest known one, if any."""
        indexes = self._place_index, self._text_index
        if any(index.words_with_prefix(word) for index in indexes):
            return word
        known = {other for index in indexes for other in index.words_with_prefix(word[0])}
        nearest = difflib.get_close_matches(word, sorted(known), n=1, cutoff=_SPELLING_CUTOFF)
        return nearest[0] if nearest else word
