"""Places for a query as it is typed: by their names first, and then by what its words mean."""

import difflib

import numpy as np
import pandas as pd

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.names import WordIndex, fold
from jaxtrip.core.topk import best_of
from jaxtrip.hotels.inventory import EVERYWHERE
from jaxtrip.hotels.model import Model

LONGEST_QUERY, _FEW = 200, 3
_NAME_WEIGHT, _OPENING_WEIGHT, _SEARCHED_WEIGHT = 100.0, 10.0, 2.0
"""What a score gains by each word in the name, by a name that so begins, and by a repeat."""


class Completer:
    def __init__(self, model: Model) -> None:
        self._embedding, self._rows = model.embedding, model.shelf(EVERYWHERE)
        self._names = model.inventory.hotels.values[self._rows - 1]
        self._folded = pd.Index([fold(name) for name in self._names], dtype="str")
        self._keys, self._bias = self._embedding.keys(self._rows), self._embedding.bias[self._rows]
        self._texts = self._embedding.term_vectors[1:]
        self._in_places = WordIndex(self._folded.tolist())
        self._in_texts = WordIndex(self._embedding.terms.values.tolist())

    def __call__(self, query: str, k: int, earlier: tuple[str, ...]) -> pd.DataFrame:
        if len(query) > LONGEST_QUERY:
            raise JaxtripError(f"a query may have at most {LONGEST_QUERY} characters")
        words = [self._spelled(word) for word in fold(query).split()]
        named = np.zeros(len(self._rows))
        for word in words:
            named[self._in_places.beginning(word)] += 1
        texts = [self._in_texts.beginning(word) for word in words if len(word) > 1]
        meant = [self._texts[own].mean(axis=0) for own in texts if len(own)]
        if not meant and 0 < np.count_nonzero(named) <= _FEW:
            # A few places of that name leave room for those that were searched with them.
            meant = [self._keys[named > 0].mean(axis=0)]
        before = [fold(own) for own in earlier]
        searched = self._folded.isin(before)
        past = np.vstack(
            [self._keys[searched], self._texts[self._embedding.terms.values.isin(before)]]
        )
        both = sum(meant, past.sum(axis=0) / max(len(past), 1))
        profile = self._embedding.as_profile(*np.split(both[None], 2, axis=1))[0]
        opens = np.asarray(self._folded.str.startswith(" ".join(words))) & bool(words)
        scores = self._keys @ profile + self._bias + _NAME_WEIGHT * named
        scores += _OPENING_WEIGHT * opens + _SEARCHED_WEIGHT * searched
        best = best_of(scores[None], k)[1][0, : len(scores)]
        related = "related" if profile.any() else "popular"
        return pd.DataFrame(
            {
                "rank": np.arange(len(best)) + 1,
                "place": self._names[best],
                "basis": np.where(named[best] > 0, "name", related),
            }
        )

    def _spelled(self, word: str) -> str:
        """The word itself if a known one begins so, and otherwise the nearest known one, if any."""
        if len(self._in_places.beginning(word)) or len(self._in_texts.beginning(word)):
            return word
        known = {*self._in_places.words(word[0]), *self._in_texts.words(word[0])}
        return next(iter(difflib.get_close_matches(word, sorted(known), 1, 0.65)), word)
