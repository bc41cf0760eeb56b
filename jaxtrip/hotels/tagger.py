"""Finds travel concepts in a review, each praised or criticised. concepts.toml lists them."""

import re
from collections.abc import Mapping
from typing import Any

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.extras import needing
from jaxtrip.core.names import fold

_STAND_INS = {"mentions": "it", "praise": "good", "complaints": "bad"}
"""VADER knows few words of the trade, but it knows these, and what "not" does to them."""
_CLAUSE_END = re.compile(r"[.!?;,:()\n]+| - |\b(?:but|however|although|though|except)\b", re.I)
_NEUTRAL = 0.05


def phrases_of(rules: Mapping[str, Any]) -> dict[str, list[tuple[str, str]]]:
    """For each phrase, its concepts and what kind of phrase it is there."""
    phrases: dict[str, list[tuple[str, str]]] = {}
    for concept, kinds in rules.items():
        if not isinstance(kinds, dict) or not kinds.keys() <= _STAND_INS.keys():
            raise JaxtripError(f"the concept {concept} may have only {', '.join(_STAND_INS)}")
        for kind, own in kinds.items():
            if not isinstance(own, list) or not all(isinstance(p, str) and fold(p) for p in own):
                raise JaxtripError(f"the {kind} of the concept {concept} must be a list of phrases")
            for phrase in own:
                phrases.setdefault(fold(phrase), []).append((concept, kind))
    if not phrases:
        raise JaxtripError("the rules list no phrase of any concept")
    return phrases


class Tagger:
    def __init__(self, rules: Mapping[str, Any]) -> None:
        with needing("reviews", "tagging raw reviews"):
            from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer
        self._analyser, self._phrases = SentimentIntensityAnalyzer(), phrases_of(rules)
        longest_first = sorted(self._phrases, key=len, reverse=True)
        self._pattern = re.compile(rf"\b({'|'.join(longest_first)})s?\b")

    def __call__(self, review: str) -> dict[str, int]:
        """1 for each concept that it praises on the whole, and -1 for each that it criticises."""
        totals: dict[str, float] = {}
        for clause in _CLAUSE_END.split(review):
            words = fold(re.sub(r"n['’]t\b", " not", clause))  # noqa: RUF001
            if not (matches := list(self._pattern.finditer(words))):
                continue
            overall = self._sentiment(self._pattern.sub(self._stand_in, words))
            for match in matches:
                for concept, kind in self._phrases[match[1]]:
                    own = overall if kind == "mentions" else self._in_place(words, match, kind)
                    totals[concept] = totals.get(concept, 0) + own
        return {name: 1 if own > 0 else -1 for name, own in totals.items() if abs(own) > _NEUTRAL}

    def _stand_in(self, match: re.Match) -> str:
        return _STAND_INS[self._phrases[match[1]][0][1]]

    def _in_place(self, words: str, match: re.Match, kind: str) -> float:
        """Judged apart from the rest: in "clean and noisy", neither sways the other."""
        before = words[: match.start()].rpartition(" and ")[2].split()[-3:]
        plain = [
            word if word == "no" or word not in self._analyser.lexicon else "it" for word in before
        ]
        return self._sentiment(" ".join([*plain, _STAND_INS[kind]]))

    def _sentiment(self, words: str) -> float:
        return self._analyser.polarity_scores(words)["compound"]
