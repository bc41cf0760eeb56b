"""From a traveller's words to the concepts that a model knows."""

import functools
import re
from typing import NamedTuple

import numpy as np

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.text import find_name, normalize_text
from jaxtrip.hotels.methods.concepts import encoder
from jaxtrip.hotels.methods.concepts.rules import ConceptRules, phrase_pattern

LONGEST_SEARCH = 200
_LEAST_COSINE = 0.5
_NOT = r"\b(?:no|not|non|without|never|away from|avoid|hate|dislike)"
_BETWEEN = r"(?: (?:a|an|any|at all|be|for|have|like|many|much|near|need|so|the|to|too|very|want))*"
_NEGATION = re.compile(rf"{_NOT}{_BETWEEN} $")
_LATER_NEGATION = re.compile(r" (?:is |are )?not (?:needed|wanted|allowed|necessary|required)\b")
_NEGATED = re.compile(rf"{_NOT}{_BETWEEN} \w+")
_FILLERS = re.compile(
    rf"{_NOT}\b|\b(?:a|an|and|any|are|at|best|but|by|close|do|for|free|from|good|great|has|have|"
    r"hotels?|i|in|is|it|like|looking|me|my|near|need|nice|of|on|or|our|places?|please|resorts?|"
    r"some|somewhere|stay|that|the|to|too|trip|very|want|we|where|with)\b"
)


class Wishes(NamedTuple):
    """What a search asks for."""

    concepts: list[str]
    guessed: dict[str, str]
    """The words that the encoder has taken for a concept."""
    ignored: list[str]


class PhraseReader:
    """Finds concepts' names and phrases. With the encoder, other words go to the nearest."""

    def __init__(self, names: list[str], rules: ConceptRules) -> None:
        self._names, self._wishes, self._dislikes = names, dict[str, str](), dict[str, str]()
        for phrase, meanings in rules.meanings.items():
            for concept, kind in meanings:
                if concept in names:
                    (self._dislikes if kind == "complaints" else self._wishes)[phrase] = concept
        self._wishes |= {normalize_text(name): name for name in names if normalize_text(name)}
        singulars = {phrase.removesuffix("s"): name for phrase, name in self._wishes.items()}
        self._wishes = {phrase: name for phrase, name in singulars.items() if phrase} | self._wishes
        unrelated = [phrase for phrase, meanings in rules.meanings.items() if not meanings]
        self._pattern = phrase_pattern([*self._wishes, *self._dislikes, *unrelated])
        self.may_encode = encoder.is_installed()

    def __call__(self, search: str) -> Wishes:
        """It is an error if nothing is understood."""
        if len(search) > LONGEST_SEARCH:
            raise JaxtripError(f"a search may have at most {LONGEST_SEARCH} characters")
        if search in self._names:
            return Wishes([search], {}, [])
        text = normalize_text(re.sub(r"(?i)n['\N{RIGHT SINGLE QUOTATION MARK}]t\b", " not", search))
        concepts, unrelated = [], []

        def take(match: re.Match[str]) -> str:
            phrase, after = match["phrase"], text[match.end() :]
            concept = (self._dislikes | self._wishes).get(phrase)
            if concept is None:
                unrelated.append(match[0])
                return ","
            # "Child free" is a negation, and "pool, free parking" is none.
            is_free = re.match(r" free\b", after) and not self._pattern.match(after[6:])
            is_negated = _NEGATION.search(text[: match.start()]) or _LATER_NEGATION.match(after)
            if bool(is_negated or is_free) == (phrase in self._wishes):
                raise JaxtripError(
                    f"the opposite of {concept} cannot be searched for: hotels rank by their praise"
                )
            concepts.append(concept)
            return ","

        rest = self._pattern.sub(take, text)
        negated = [words for words in _NEGATED.findall(rest) if _FILLERS.sub("", words).strip()]
        parts = _FILLERS.sub(",", _NEGATED.sub(",", rest)).split(",")
        others = [" ".join(part.split()) for part in parts if part.strip()]
        guessed = self._nearest(others) if others and self.may_encode else {}
        if not concepts and not guessed:
            concepts.append(self._named(search))
        ignored = [*unrelated, *negated, *(words for words in others if words not in guessed)]
        return Wishes(list(dict.fromkeys([*concepts, *guessed.values()])), guessed, ignored)

    @functools.cached_property
    def phrase_vectors(self) -> np.ndarray:
        """The encoder's, of each phrase that asks for a concept."""
        return encoder.load_encoder()(list(self._wishes))

    def _nearest(self, phrases: list[str]) -> dict[str, str]:
        cosines, concepts = (
            encoder.load_encoder()(phrases) @ self.phrase_vectors.T,
            [*self._wishes.values()],
        )
        pairs = zip(phrases, cosines, strict=True)
        return {words: concepts[row.argmax()] for words, row in pairs if row.max() >= _LEAST_COSINE}

    def _named(self, search: str) -> str:
        try:
            return self._names[find_name(search, self._names, "concept")]
        except JaxtripError as error:
            hint = (
                "" if self.may_encode else '. With the extra "phrases", any words can be searched'
            )
            raise JaxtripError(f"{error}{hint}") from None
