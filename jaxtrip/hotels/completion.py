"""Places for a query as it is typed: by their names first, and then by what its words mean."""

import bisect
import difflib

import numpy as np
import pandas as pd

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.names import fold
from jaxtrip.core.topk import best_of
from jaxtrip.hotels.inventory import EVERYWHERE
from jaxtrip.hotels.model import Model

LONGEST_QUERY = 200
_NAME_WEIGHT, _OPENING_WEIGHT, _SEARCHED_WEIGHT = 100.0, 3.0, 2.0
"""What a score gains by each word in the name, by a name that so begins, and by a repeat."""


class _Words:
    """Finds the names that have a word with a given beginning."""

    def __init__(self, names: list[str]) -> None:
        entries = sorted({(word, n) for n, name in enumerate(names) for word in name.split()})
        self.words = [word for word, _ in entries]
        self._owners = np.array([owner for _, owner in entries], int)

    def beginning(self, start: str) -> np.ndarray:
        first, last = (bisect.bisect_left(self.words, own) for own in (start, start + "\U0010ffff"))
        return np.unique(self._owners[first:last])


class Completer:
    def __init__(self, model: Model) -> None:
        self._embedding, self._rows = model.embedding, model.shelf(EVERYWHERE)
        self._names = model.inventory.hotels.values[self._rows - 1]
        self._folded = pd.Index([fold(name) for name in self._names], dtype="str")
        self._keys, self._bias = self._embedding.keys(self._rows), self._embedding.bias[self._rows]
        self._texts = self._embedding.term_vectors[1:]
        self._in_places = _Words(self._folded.tolist())
        self._in_texts = _Words(self._embedding.terms.values.tolist())
        self._spellings = sorted({*self._in_places.words, *self._in_texts.words})

    def __call__(self, query: str, k: int, earlier: tuple[str, ...]) -> pd.DataFrame:
        if len(query) > LONGEST_QUERY:
            raise JaxtripError(f"a query may have at most {LONGEST_QUERY} characters")
        words = [self._spelled(word) for word in fold(query).split()]
        named = np.zeros(len(self._rows))
        for word in words:
            named[self._in_places.beginning(word)] += 1
        texts = [self._in_texts.beginning(word) for word in words]
        meant = [self._texts[own].mean(axis=0) for own in texts if len(own)]
        if not meant and named.any():
            meant = [self._keys[named == named.max()].mean(axis=0)]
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
        first, last = (
            bisect.bisect_left(self._spellings, word[0] + end) for end in ("", "\U0010ffff")
        )
        return next(
            iter(difflib.get_close_matches(word, self._spellings[first:last], 1, 0.65)), word
        )
