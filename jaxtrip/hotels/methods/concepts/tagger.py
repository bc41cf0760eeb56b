"""Finds travel concepts in reviews, each praised or criticised."""

import re

import numpy as np
import pandas as pd

from jaxtrip.core.extras import requires_extra
from jaxtrip.core.progress import Progress
from jaxtrip.core.text import normalize_text
from jaxtrip.hotels.methods.concepts.rules import ConceptRules, PhraseKind

_STAND_INS: dict[PhraseKind, str] = {"mentions": "it", "praise": "good", "complaints": "bad"}
"""VADER knows few words of the trade, but it knows these, and what "not" does to them."""
_WORDS_OF_THE_TRADE = {
    **dict.fromkeys(["comfy", "modern", "large", "huge", "big", "quick", "fast", "prompt"], 1.5),
    **dict.fromkeys(["smooth", "tasty", "plentiful", "reasonable", "unbeatable", "decent"], 1.5),
    **dict.fromkeys(["professional", "polite", "accommodating", "fab", "included", "early"], 1.5),
    **dict.fromkeys(["small", "old", "slow", "basic", "smelled", "smelly", "lumpy", "hard"], -1.5),
    **dict.fromkeys(["wait", "waited", "queue", "extra", "fee", "charge", "crowded"], -1.0),
    **dict.fromkeys(["dark", "closed", "spotty", "mediocre", "bland", "leaking", "steep"], -1.5),
}
"""How they count in a review of a hotel, on VADER's scale from -4 to 4."""
_CLAUSE_END = re.compile(
    r"[.!?;,:()\n]+| - |\b(?:(?<!nothing )(?<!anything )but|however|although|though|except)\b", re.I
)
_CONTRACTED_NOT = re.compile(r"(\bca)?n['\N{RIGHT SINGLE QUOTATION MARK}]t\b", re.I)
_REWORDINGS = {
    r"\b(?:could|can) ?not (?:have )?(?:be|been|ask|asked)(?: for)?(?: any| an?)? more\b": "very",
    r"\b(?:could|can) ?not (?:have )?(?:be|been|ask|asked)(?: for)?(?: any| an?)? \w+er\b": "great",
    r"\b(?:(?:could|can) ?not|no) (?:fault|complain|complaints?|beat|be beat|be beaten)\b": "great",
    r"\b(?:could|can) ?not (?:say|do|praise|recommend)(?: \w+){0,3} enough\b": "great",
    r"\b(?:could|should|might) (?:have been|be) (?:a \w+ |much )?more\b": "not",
    r"\b(?:could|should|might) (?:have been|be) (?:a \w+ |much )?\w+er\b": "bad",
    r"\b(?:no|never had|not ha\w+)(?: any| a)? (?:problem|issue|trouble)s? with(?: the)?\b": "no",
    r"\b(?:not (?:allowed|permitted|suitable)|unsuitable)\b": "bad",
    r"\b(?:not only|nothing but|never seen such|second to none)\b": "very",
    r"\b(?:hardly|barely|scarcely|less than|anything but|lack of)\b": "not",
    r"\bfar from(?= (?:being|clean|quiet|good|great|ideal|\w+(?:ble|ous|ful|dly|less))\b)": "not",
}
"""Idioms whose negation is none, and negations that VADER does not know."""
_NEUTRAL = 0.05
"""A sentiment within this of zero is neither praise nor a complaint."""
_WORDS_BEFORE = 3


class Tagger:
    """Finds the rules' phrases in English text, and judges their sentiment with VADER."""

    def __init__(self, rules: ConceptRules) -> None:
        with requires_extra("reviews", "tagging raw reviews"):
            from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer
        self._analyser = SentimentIntensityAnalyzer()
        self._analyser.lexicon.update(_WORDS_OF_THE_TRADE)
        self._meanings, self._pattern = rules.meanings, rules.pattern
        self._idioms = re.compile("|".join(f"({pattern})" for pattern in _REWORDINGS))

    def __call__(self, review: str) -> dict[str, int]:
        """1 for each concept that it praises on the whole, and -1 for each that it criticises."""
        totals: dict[str, float] = {}
        for words in self.clauses(review):
            matches = list(self._pattern.finditer(words))
            if not matches:
                continue
            of_clause = self._sentiment(self._pattern.sub(self._stand_in, words))
            for match in matches:
                for concept, kind in self._meanings[match["phrase"]]:
                    sentiment = of_clause if kind == "mentions" else self._of_phrase(match, kind)
                    totals[concept] = totals.get(concept, 0) + sentiment
        return {
            concept: 1 if total > 0 else -1
            for concept, total in totals.items()
            if abs(total) > _NEUTRAL
        }

    def clauses(self, review: str) -> list[str]:
        """Each in plain words, with its idioms reworded."""
        replacements = list(_REWORDINGS.values())
        return [
            self._idioms.sub(lambda found: replacements[(found.lastindex or 0) - 1], words)
            for words in map(normalize_text, _CLAUSE_END.split(_CONTRACTED_NOT.sub(_not, review)))
        ]

    def tag_all(self, reviews: pd.DataFrame) -> pd.DataFrame:
        """From reviews' item and text to mentions' concept, sentiment, item and session.

        Each review is a session. One without any concept keeps a blank row, so its hotel is known.
        """
        mentions: list[tuple[str | None, int]] = []
        counts = []
        with Progress("tagging", len(reviews)) as progress:
            for text in reviews["text"]:
                tags = self(text).items() or [(None, 0)]
                mentions.extend(tags)
                counts.append(len(tags))
                progress.advance(1)
        review_of_row = np.repeat(np.arange(len(reviews)), counts)
        return pd.DataFrame(mentions, columns=["concept", "sentiment"]).assign(
            item=reviews["item"].array[review_of_row], session=pd.Categorical(review_of_row)
        )

    def _stand_in(self, match: re.Match[str]) -> str:
        meanings = self._meanings[match["phrase"]]
        return _STAND_INS[meanings[0].kind] if meanings else "it"

    def _of_phrase(self, match: re.Match[str], kind: PhraseKind) -> float:
        """Judges a phrase apart from the rest: in "clean and noisy", neither sways the other."""
        _, _, since_and = match.string[: match.start()].rpartition(" and ")
        # Negations and intensifiers stay, and words with a sentiment of their own go.
        modifiers = [
            word if word == "no" or word not in self._analyser.lexicon else "it"
            for word in since_and.split()[-_WORDS_BEFORE:]
        ]
        return self._sentiment(" ".join([*modifiers, _STAND_INS[kind]]))

    def _sentiment(self, words: str) -> float:
        return self._analyser.polarity_scores(words)["compound"]


def _not(contraction: re.Match[str]) -> str:
    return "can not" if contraction[1] else " not"
