"""Places for a query as it is typed: by their names, and by where its searchers went on to."""

import difflib
import functools
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from jaxtrip.core.dtypes import TEXT
from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.numerics.topk import top_k_padded
from jaxtrip.core.text import WordIndex, normalize_text
from jaxtrip.hotels.methods.queries.state import PRIOR_WEIGHTS, QueriesState
from jaxtrip.hotels.model.embedding import Embedding
from jaxtrip.hotels.model.inventory import Inventory

LONGEST_QUERY = 200
_FEW_PLACES = 3
_SPELLING_CUTOFF = 0.65
_COMMON_WORD = 0.2
"""A word in more than this share of the names says nothing of which is meant."""
_IN_NAME, _OF_TEXTS, _VECTORS = 3, 5, slice(5, 10)
"""Places among the features."""


class Completer:
    """Completes queries to the places of a model. A place's score is linear in its features."""

    def __init__(self, embedding: Embedding[QueriesState], inventory: Inventory) -> None:
        self._embedding, counts = embedding, inventory.counts
        self.places = places = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        self._names, self._log_counts = inventory.hotels.values[places - 1], np.log(counts[places])
        names, texts = [*map(normalize_text, self._names)], embedding.terms.values.tolist()
        self._normalised = pd.Index(names, dtype=TEXT)
        self._place_index, self._text_index = WordIndex(names), WordIndex(texts)
        self._text_lengths = np.array([*map(len, texts)])
        # From here on, the places come first among the tokens, in their order, and then the texts.
        self._tokens = (
            pd.Series(range(len(names) + len(texts)))
            .groupby(np.array([*names, *texts], object))
            .indices
        )
        self._keys = np.vstack([embedding.keys(places), embedding.term_vectors[1:]])
        starts, ends, times = embedding.state.follows
        shape = len(inventory) + len(embedding.terms), len(inventory)
        tokens = np.append(places, len(inventory) + 1 + np.arange(len(texts)))
        self._follows = csr_array((times, (starts, ends)), shape, np.float32)[tokens][:, places]

    def __call__(self, query: str, k: int, earlier: Sequence[str]) -> pd.DataFrame:
        """The rank, place and basis of the k best, after the user's `earlier` searches."""
        if len(query) > LONGEST_QUERY:
            raise JaxtripError(f"a query may have at most {LONGEST_QUERY} characters")
        features = self.features(query, earlier)
        _, (best,) = top_k_padded((self._embedding.state.weights @ features)[None], k)
        best = best[: len(self.places)]
        of_best = features[:, best]
        is_name = (of_best[_IN_NAME] == 1) | ((of_best[_IN_NAME] > 0) & (of_best[_OF_TEXTS] == 0))
        other_basis = "related" if features[_VECTORS].any() else "popular"
        columns = {"rank": np.arange(len(best)) + 1, "place": self._names[best]}
        return pd.DataFrame(columns | {"basis": np.where(is_name, "name", other_basis)})

    def features(self, query: str, earlier: Sequence[str]) -> np.ndarray:
        """[feature, place], in the order of `PRIOR_WEIGHTS` and of `places`."""
        words = [self._corrected(word) for word in normalize_text(query).split()]
        features = np.zeros((len(PRIOR_WEIGHTS), len(self.places)), np.float32)
        features[0] = self._log_counts
        if words:
            features[1:8] = self._of_words(words)
        if earlier:
            features[8:] = self._of_earlier([*map(normalize_text, earlier)])
        return features

    def _of_words(self, words: Sequence[str]) -> list[np.ndarray]:
        typed, count = " ".join(words), len(self.places)
        in_name, covered = np.zeros((2, len(words), count))
        texts = [self._text_index.names_with_prefix(word) for word in words]
        for n, word in enumerate(words):
            in_name[n, self._place_index.names_with_prefix(word)] = 1
            followed = self._followed(texts[n], len(word))
            covered[n] = np.maximum(in_name[n], np.sqrt(followed / (followed.max() + 1)))
        share = in_name.mean(axis=0)
        keys = [
            self._keys[count + found].mean(axis=0)
            for word, found in zip(words, texts, strict=True)
            if len(found) and len(word) > 1
        ]
        if not keys and 0 < np.count_nonzero(share) <= _FEW_PLACES:
            # A few places of that name leave room for those that were searched with them.
            keys = [self._keys[:count][share > 0].mean(axis=0)]
        return [
            np.asarray(self._normalised.str.startswith(typed)),
            share == 1,
            share,
            self._normalised == typed,
            np.log1p(self._followed(functools.reduce(np.intersect1d, texts), len(typed))),
            covered.mean(axis=0),
            self._affinities(keys),
        ]

    def _of_earlier(self, searches: Sequence[str]) -> list[np.ndarray]:
        tokens = [token for text in dict.fromkeys(searches) for token in self._tokens.get(text, ())]
        count, known = len(self.places), np.array(tokens, int)
        shared = np.zeros(count)
        for word in {word for search in searches for word in search.split()}:
            if 0 < len(alike := self._place_index.names_with_word(word)) <= _COMMON_WORD * count:
                shared[alike] = np.maximum(shared[alike], np.log(count / len(alike)) / 4)
        return [
            self._affinities(self._keys[known]),
            np.log1p(self._follows[known].sum(axis=0)),
            shared,
            np.isin(np.arange(count), known),
        ]

    def _followed(self, texts: np.ndarray, typed: int) -> np.ndarray:
        """How often each place followed the texts. One counts less, the less of it is typed."""
        weights = np.minimum(typed / self._text_lengths[texts], 1) ** 2
        return weights @ self._follows[len(self.places) + texts]

    def _affinities(self, keys: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
        if not len(keys):
            return np.zeros(len(self.places))
        (profile,) = self._embedding.keys_as_profile(np.mean(keys, axis=0)[None])
        return self._keys[: len(self.places)] @ profile

    def _corrected(self, word: str) -> str:
        """The word itself if a known one begins so, and otherwise the nearest known one, if any."""
        indexes = self._place_index, self._text_index
        if any(index.words_with_prefix(word) for index in indexes):
            return word
        known = {other for index in indexes for other in index.words_with_prefix(word[0])}
        nearest = difflib.get_close_matches(word, sorted(known), n=1, cutoff=_SPELLING_CUTOFF)
        return nearest[0] if nearest else word
