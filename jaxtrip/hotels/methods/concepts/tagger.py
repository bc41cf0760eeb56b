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
_CLAUSE_END = re.compile(r"[.!?;,:()\n]+| - |\b(?:but|however|although|though|except)\b", re.I)
_CONTRACTED_NOT = re.compile(r"n['\N{RIGHT SINGLE QUOTATION MARK}]t\b")
_NEUTRAL = 0.05
"""A sentiment within this of zero is neither praise nor a complaint."""
_WORDS_BEFORE = 3


class Tagger:
    """Finds the rules' phrases in English text, and judges their sentiment with VADER."""

    def __init__(self, rules: ConceptRules) -> None:
        with requires_extra("reviews", "tagging raw reviews"):
            from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer
        self._analyser = SentimentIntensityAnalyzer()
        self._meanings = rules.meanings
        longest_first = sorted(self._meanings, key=len, reverse=True)
        self._pattern = re.compile(rf"\b(?P<phrase>{'|'.join(longest_first)})s?\b")

    def __call__(self, review: str) -> dict[str, int]:
        """1 for each concept that it praises on the whole, and -1 for each that it criticises."""
        totals: dict[str, float] = {}
        for clause in _CLAUSE_END.split(review):
            words = normalize_text(_CONTRACTED_NOT.sub(" not", clause))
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
        first_meaning = self._meanings[match["phrase"]][0]
        return _STAND_INS[first_meaning.kind]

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
