"""Matching names as people type them."""

import bisect
import difflib
import heapq
import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from jaxtrip.core.errors import JaxtripError

_WITHOUT_DECOMPOSITION = str.maketrans("øłđ\N{LATIN SMALL LETTER DOTLESS I}", "oldi")
_LAST_CHARACTER = "\U0010ffff"


def normalize_text(text: str) -> str:
    """The words of `text` in lower case, without accents or punctuation."""
    if text.isascii():
        return " ".join(re.findall(r"[a-z0-9]+", text.lower()))
    letters = unicodedata.normalize("NFKD", text).casefold().translate(_WITHOUT_DECOMPOSITION)
    plain = "".join(letter for letter in letters if not unicodedata.combining(letter))
    return " ".join(re.findall(r"[^\W_]+", plain))


def category_key(text: str) -> str:
    """What the spellings of one category share: all but letter case and stray spaces."""
    return " ".join(unicodedata.normalize("NFKC", text).split()).casefold()


def find_name(wanted: str, names: Sequence[str], kind: str) -> int:
    """The index of the one name that matches `wanted`. Otherwise an error lists the nearest."""
    if wanted in names:
        return list(names).index(wanted)
    normalized, query = [normalize_text(name) for name in names], normalize_text(wanted)
    if normalized.count(query) == 1:
        return normalized.index(query)
    nearest = [name for name in normalized if query and query in name]
    # difflib is slow, so it gets only the names that have the most pairs of letters in common.
    pairs = {query[n : n + 2] for n in range(min(len(query), 20))}
    close = heapq.nlargest(200, normalized, lambda name: sum(pair in name for pair in pairs))
    nearest += difflib.get_close_matches(query[:60], close, cutoff=0.3)
    distinct = list(dict.fromkeys(nearest or normalized))
    suggestions = [repr(names[normalized.index(name)]) for name in distinct[:3]]
    hint = f"the nearest are {', '.join(suggestions)}" if suggestions else "the model has none"
    raise JaxtripError(f"there is no {kind} {wanted[:60]!r}: {hint}")


class WordIndex:
    """Looks normalised names up by the prefix of any of their words."""

    def __init__(self, names: Sequence[str]) -> None:
        entries = sorted({(word, n) for n, name in enumerate(names) for word in name.split()})
        self._words = [word for word, _ in entries]
        self._name_of_word = np.array([name for _, name in entries], int)

    def names_with_prefix(self, prefix: str) -> np.ndarray:
        """The indices, in order, of the names that have a word with this prefix."""
        return np.unique(self._name_of_word[self._span(prefix)])

    def names_with_word(self, word: str) -> np.ndarray:
        """Likewise of those that have the whole word."""
        span = bisect.bisect_left(self._words, word), bisect.bisect_right(self._words, word)
        return self._name_of_word[slice(*span)]

    def words_with_prefix(self, prefix: str) -> list[str]:
        """The words that have this prefix, in order."""
        return self._words[self._span(prefix)]

    def _span(self, prefix: str) -> slice:
        start = bisect.bisect_left(self._words, prefix)
        return slice(start, bisect.bisect_left(self._words, prefix + _LAST_CHARACTER))


class NameSearch:
    """Finds entries by the beginnings of their words. An exact name or id comes first."""

    def __init__(
        self, names: Sequence[str], ids: Sequence[str] = (), contexts: Sequence[str] = ()
    ) -> None:
        """The entries are in order of preference. A context, such as a country, counts least."""
        self._names, self._ids = np.array(names, object), np.array(ids or names, object)
        self._plain_names = np.array([*map(normalize_text, names)], object)
        self._plain_ids = np.array([*map(normalize_text, self._ids)], object)
        words = self._plain_names + " " + self._plain_ids
        self._by_name = WordIndex(words.tolist())
        self._by_context = WordIndex([*map(normalize_text, contexts)])

    def __call__(self, query: str) -> np.ndarray:
        """The indices of the entries that have every word of the query, best first."""
        query, plain = query.strip(), normalize_text(query)
        found = in_name = np.arange(len(self._names))
        if not plain:  # Such as "?", which only an entry of that very name can match.
            return found[(self._names == query) | (self._ids == query)] if query else found
        for prefix in plain.split():
            named = self._by_name.names_with_prefix(prefix)
            anywhere = np.union1d(named, self._by_context.names_with_prefix(prefix))
            found, in_name = np.intersect1d(found, anywhere), np.intersect1d(in_name, named)
        is_name = self._plain_names[found] == plain
        has_accents_too = is_name.copy()
        has_accents_too[is_name] = [
            category_key(name) == category_key(query) for name in self._names[found[is_name]]
        ]
        is_id, is_plain_id = self._ids[found] == query, self._plain_ids[found] == plain
        tiers = [has_accents_too, is_id, is_name, is_plain_id, np.isin(found, in_name)]
        return found[np.lexsort([~tier for tier in reversed(tiers)])]
