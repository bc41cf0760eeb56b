"""The phrases that speak of each travel concept. concepts.toml explains them."""

import dataclasses
import functools
import re
from collections.abc import Iterable
from typing import Literal, NamedTuple, get_args

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.text import normalize_text
from jaxtrip.hotels.training.inputs import RulesToml

PhraseKind = Literal["mentions", "praise", "complaints"]
_UNRELATED = "unrelated"
"""The kind of a phrase that only looks like one of the concept's, as "hot dog" does."""
_KINDS = (*get_args(PhraseKind), _UNRELATED)


class Meaning(NamedTuple):
    """A concept that a phrase speaks of, and how."""

    concept: str
    kind: PhraseKind


@dataclasses.dataclass(frozen=True, eq=False)
class ConceptRules:
    """A file of concepts. It is checked on first use, since rows that come tagged need none."""

    toml: RulesToml

    @functools.cached_property
    def meanings(self) -> dict[str, list[Meaning]]:
        """What each normalised phrase means."""
        meanings: dict[str, list[Meaning]] = {}
        for concept, section in self.toml.items():
            if not isinstance(section, dict) or not section.keys() <= set(_KINDS):
                raise JaxtripError(f"the concept {concept} may have only {', '.join(_KINDS)}")
            for kind, phrases in section.items():
                if not isinstance(phrases, list) or not all(map(_is_phrase, phrases)):
                    raise JaxtripError(
                        f"the {kind} of the concept {concept} must be a list of phrases"
                    )
                for phrase in phrases:
                    of_phrase = meanings.setdefault(normalize_text(phrase), [])
                    of_phrase += [] if kind == _UNRELATED else [Meaning(concept, kind)]
        if not meanings:
            raise JaxtripError("the rules list no phrase of any concept")
        return meanings

    @functools.cached_property
    def pattern(self) -> re.Pattern[str]:
        """`phrase_pattern` of the `meanings`."""
        return phrase_pattern(self.meanings)


def phrase_pattern(phrases: Iterable[str]) -> re.Pattern[str]:
    """Finds normalised phrases or their plurals, the longest first, as the group "phrase"."""
    longest_first = sorted(phrases, key=len, reverse=True)
    return re.compile(rf"\b(?P<phrase>{'|'.join(longest_first)})(?:s|(?<=[sxh])es)?\b")


def _is_phrase(value: object) -> bool:
    return isinstance(value, str) and bool(normalize_text(value))
