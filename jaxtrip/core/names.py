"""Finding a name as people type it."""

import bisect
import difflib
import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from jaxtrip.core.errors import JaxtripError

_WITHOUT_DECOMPOSITION = str.maketrans("øłđ\N{LATIN SMALL LETTER DOTLESS I}", "oldi")


def fold(text: str) -> str:
    """Words in lower case, without accents or punctuation."""
    letters = unicodedata.normalize("NFKD", text).casefold().translate(_WITHOUT_DECOMPOSITION)
    plain = "".join(letter for letter in letters if not unicodedata.combining(letter))
    return " ".join(re.findall(r"[^\W_]+", plain))


def find_name(wanted: str, names: Sequence[str], kind: str) -> int:
    """The place of the one name that is `wanted`, or an error with the nearest ones."""
    if wanted in names:
        return list(names).index(wanted)
    folded, asked = [fold(name) for name in names], fold(wanted)
    if folded.count(asked) == 1:
        return folded.index(asked)
    near = [own for own in folded if asked and asked in own] + difflib.get_close_matches(
        asked, folded, cutoff=0.3
    )
    offers = [repr(names[folded.index(own)]) for own in list(dict.fromkeys(near or folded))[:3]]
    hint = f"the nearest are {', '.join(offers)}" if offers else "the model has none"
    raise JaxtripError(f"there is no {kind} {wanted[:60]!r}: {hint}")


class WordIndex:
    """Finds the folded names that have a word with a given beginning."""

    def __init__(self, names: Sequence[str]) -> None:
        entries = sorted({(word, n) for n, name in enumerate(names) for word in name.split()})
        self._words = [word for word, _ in entries]
        self._owners = np.array([owner for _, owner in entries], int)

    def beginning(self, start: str) -> np.ndarray:
        """Their places, in order."""
        return np.unique(self._owners[self._span(start)])

    def words(self, start: str) -> list[str]:
        return self._words[self._span(start)]

    def _span(self, start: str) -> slice:
        return slice(*(bisect.bisect_left(self._words, start + end) for end in ("", "\U0010ffff")))
