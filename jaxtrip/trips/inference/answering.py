"""Answers single trips in milliseconds. Those that come together share one pass of the model."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from jaxtrip.core.ranked_lists import MAX_K, check_k
from jaxtrip.data.io.options import Conventions
from jaxtrip.data.one_trip import Record
from jaxtrip.trips.inference.ensemble import Ensemble
from jaxtrip.trips.inference.request import GivenStays, Request, read_request
from jaxtrip.trips.inference.scoring import JOINT_SHAPES, LONE_SHAPES, Scorer
from jaxtrip.trips.inputs.dataset import EncodedStays
from jaxtrip.trips.inputs.encoding import BLANK, set_ends_trip
from jaxtrip.trips.inputs.features import ENDS_TRIP, ITEM, FeatureSet
from jaxtrip.trips.inputs.histories import Histories
from jaxtrip.trips.inputs.prefixes import Prefixes

PRECOMPILED_K = 100
MOST_TOGETHER = 64
"""Up to so many questions at once, `warm_up` leaves nothing to compile."""


class NextItems(NamedTuple):
    """The answer for one trip.

    Attributes:
        items: The likeliest ids as text, best first.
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


class Question(NamedTuple):
    """A request that has been read and encoded, so that it can no longer be refused."""

    request: Request
    codes: Mapping[FeatureSet, np.ndarray]
    k: int


class Answerer:
    """What is behind `Recommender.next` and the server."""

    def __init__(
        self, ensembles: Sequence[Ensemble], conventions: Conventions, scorer: Scorer
    ) -> None:
        self._first, self._conventions, self._scorer = ensembles[0], conventions, scorer
        self._by_features = {group.workdir.features: group for group in ensembles}
        self.largest_k = min(scorer.offered_count, MAX_K)

    def read(
        self,
        stays: GivenStays,
        following: Record | None = None,
        k: int = 1,
        last: bool | None = None,
        history: GivenStays = (),
    ) -> Question:
        """Takes the arguments of `Recommender.next`."""
        k = check_k(k, self.largest_k)
        request = read_request(self._first, self._conventions, stays, following, last, history)
        codes, next_row = {}, request.prefix.following
        for features, group in self._by_features.items():
            codes[features] = group.encode(request.trip, request.prefix)
            set_ends_trip(features, codes[features], group.vocabularies, next_row, request.last)
        if request.last is not None and not any(ENDS_TRIP in f.following for f in codes):
            request = request._replace(ignored=[*request.ignored, "last"])
        return Question(request, codes, k)

    def answer(self, questions: Sequence[Question]) -> list[NextItems]:
        """No answer depends on the other questions, beyond the rounding of floats."""
        k = max(PRECOMPILED_K, *(question.k for question in questions))
        shapes = LONE_SHAPES if len(questions) == 1 else JOINT_SHAPES
        top, decode = (
            self._scorer.rank(*_joined(questions), k, shapes=shapes),
            self._first.vocabularies[ITEM].decode,
        )
        return [
            NextItems(
                decode(items[:k]).tolist(),
                probabilities[:k].tolist(),
                request.unknown,
                request.ignored,
            )
            for (request, _, k), items, probabilities in zip(questions, *top, strict=True)
        ]

    def warm_up(self, together: bool) -> None:
        """Compiles all that a lone question can need, and perhaps all that several can."""
        stay = {self._first.workdir.schema.item: self._first.vocabularies[ITEM].values[0]}
        for shape in LONE_SHAPES:
            self.answer([self.read([stay] * shape.row_length)])
        for count in (4, 16, MOST_TOGETHER) if together else ():
            self.answer([self.read([stay])] * count)


def _joined(questions: Sequence[Question]) -> tuple[EncodedStays, Prefixes]:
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
