"""Answers single trips in milliseconds. Those that come together share one pass of the model."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxtrip.core.numerics.sparse import Runs
from jaxtrip.core.numerics.topk import as_bits
from jaxtrip.core.ranked_lists import MAX_K, check_k
from jaxtrip.core.score_tables import as_html
from jaxtrip.data.io.options import Conventions
from jaxtrip.data.one_trip import Record
from jaxtrip.data.rules.allowed import NO_RULES, Allowed, Rules
from jaxtrip.trips.inference.catalogue import ItemCatalogue
from jaxtrip.trips.inference.ensemble import Ensemble
from jaxtrip.trips.inference.request import GivenStays, Request, read_request
from jaxtrip.trips.inference.scoring import JOINT_SHAPES, LONE_SHAPES, Scorer
from jaxtrip.trips.inputs.dataset import EncodedStays
from jaxtrip.trips.inputs.encoding import BLANK, set_ends_trip
from jaxtrip.trips.inputs.features import ENDS_TRIP, FeatureSet
from jaxtrip.trips.inputs.histories import Histories
from jaxtrip.trips.inputs.prefixes import Prefixes

PRECOMPILED_K = 100
MOST_TOGETHER = 64
"""Up to so many questions at once, `warm_up` leaves nothing to compile."""


class NextItems(NamedTuple):
    """The answer for one trip.

    Attributes:
        items: The likeliest ids as text, best first. Rules may leave fewer than k.
        probabilities: The probability of each.
        unknown: By column, the values given that the model has never seen.
        ignored: The columns given that the model does not use, or not of the next stay.

    Example:
        >>> model.next([{"city_id": "Atlantis"}]).unknown
        {'city_id': ['Atlantis']}
    """

    items: list[str]
    probabilities: list[float]
    unknown: dict[str, list[str]]
    ignored: list[str]

    def _repr_html_(self) -> str:
        table = pd.DataFrame({"id": self.items, "probability": self.probabilities})
        notes = {"unknown": self.unknown, "ignored": self.ignored}
        lines = (f"{name}: {values}" for name, values in notes.items() if values)
        return as_html(table.set_axis(table.index + 1), *lines)


class Question(NamedTuple):
    """A request that has been read and encoded, so that it can no longer be refused."""

    request: Request
    codes: Mapping[FeatureSet, np.ndarray]
    k: int
    allowed: Allowed | None = None

    @property
    def visited(self) -> Runs:
        """The items of its trip so far."""
        items = next(iter(self.codes.values()))[:, 0]
        return Runs(items, self.request.prefix.first, self.request.prefix.lengths)


class Answerer:
    """What is behind `Recommender.next` and the server."""

    def __init__(
        self,
        ensembles: Sequence[Ensemble],
        conventions: Conventions,
        scorer: Scorer,
        catalogue: ItemCatalogue,
    ) -> None:
        self._first, self._conventions, self._scorer = ensembles[0], conventions, scorer
        self._by_features = {group.workdir.features: group for group in ensembles}
        self._catalogue, self._everything = catalogue, as_bits(scorer.is_offered)[None]
        self.largest_k = min(scorer.offered_count, MAX_K)
        self.takes_last = any(ENDS_TRIP in features.following for features in self._by_features)

    def read(
        self,
        stays: GivenStays,
        following: Record | None = None,
        k: int = 1,
        last: bool | None = None,
        history: GivenStays = (),
        rules: Rules = NO_RULES,
    ) -> Question:
        """Takes the arguments of `Recommender.next`."""
        k = check_k(k, self.largest_k)
        request = read_request(self._first, self._conventions, stays, following, last, history)
        if request.last is not None and not self.takes_last:
            request.ignored.append("last")
        question = self.encode(request, k)
        if not rules:
            return question
        listed, unknown = self._catalogue.plain_candidates(rules)
        request.unknown.update({"candidates": unknown} if unknown else {})
        return question._replace(allowed=self._catalogue.allowed(rules, question.visited, listed))

    def encode(self, request: Request, k: int) -> Question:
        """Without any rules."""
        codes, next_row = {}, request.prefix.following
        for features, group in self._by_features.items():
            codes[features] = group.encode(request.trip, request.prefix)
            set_ends_trip(features, codes[features], group.vocabularies, next_row, request.last)
        return Question(request, codes, k)

    def answer(self, questions: Sequence[Question]) -> list[NextItems]:
        """No answer depends on the other questions, beyond the rounding of floats."""
        k, allowed = max(PRECOMPILED_K, *(question.k for question in questions)), None
        shapes = LONE_SHAPES if len(questions) == 1 else JOINT_SHAPES
        if any(question.allowed for question in questions):
            masks = [q.allowed.bits() if q.allowed else self._everything for q in questions]
            allowed = Allowed.of(np.vstack(masks))
        top = self._scorer.rank(*joined(questions), k, shapes=shapes, allowed=allowed)
        answers, decode = [], self._catalogue.vocabulary.decode
        for question, items, probabilities in zip(questions, *top, strict=True):
            listed, request = np.s_[: np.count_nonzero(items[: question.k])], question.request
            lists = decode(items[listed]).tolist(), probabilities[listed].tolist()
            answers.append(NextItems(*lists, request.unknown, request.ignored))
        return answers

    def warm_up(self, together: bool) -> None:
        """Compiles all that a lone question can need, and perhaps all that several can."""
        stay = {self._first.workdir.schema.item: self._catalogue.vocabulary.values[0]}
        for rules in (NO_RULES, Rules(exclude_current=True, where="stays>=0")):
            for shape in LONE_SHAPES:
                self.answer([self.read([stay] * shape.row_length, rules=rules)])
            for count in (4, 16, MOST_TOGETHER) if together else ():
                self.answer([self.read([stay], rules=rules)] * count)


def joined(questions: Sequence[Question]) -> tuple[EncodedStays, Prefixes]:
    """The questions' stays as one table, and their prefixes in it."""
    requests = [question.request for question in questions]
    codes = {
        features: np.vstack([*(q.codes[features][:BLANK] for q in questions), first[BLANK]])
        for features, first in questions[0].codes.items()
    }
    starts = np.cumsum([0, *(len(request.trip) for request in requests[:-1])])
    prefixes = Prefixes(
        starts + np.concatenate([request.prefix.first for request in requests]),
        np.concatenate([request.prefix.lengths for request in requests]),
        starts + np.concatenate([request.prefix.following for request in requests]),
    )
    histories = [request.histories for request in requests if request.histories is not None]
    return EncodedStays(codes, Histories.joined(histories) if histories else None), prefixes
