"""A trained workdir, ready to answer."""

import functools
import numbers
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxtrip.core import metrics
from jaxtrip.core.errors import FieldError, JaxtripError
from jaxtrip.core.files import PathLike
from jaxtrip.core.progress import Progress
from jaxtrip.core.vocabulary import UNKNOWN
from jaxtrip.data import challenge
from jaxtrip.data.columns import as_in_frame
from jaxtrip.data.one_trip import OneTrip, Record, read_trip
from jaxtrip.data.stays import Stays, read_stays
from jaxtrip.data.tables import Source
from jaxtrip.trips.baselines import baseline_ranks
from jaxtrip.trips.batching import BLANK
from jaxtrip.trips.config import LONGEST_CONTEXT, MOST_K, K
from jaxtrip.trips.counts import History, Tallies
from jaxtrip.trips.ensemble import Ensemble
from jaxtrip.trips.evaluation import set_exam, without_known_targets
from jaxtrip.trips.features import ITEM, Coded
from jaxtrip.trips.folds import EVERYTHING, name_folds
from jaxtrip.trips.questions import Questions, next_stays
from jaxtrip.trips.report import LIVE, MODEL, Report
from jaxtrip.trips.scoring import Lists, Scorer
from jaxtrip.trips.submission import read_truth
from jaxtrip.trips.workdir import Workdir

READY_K = 100
_READY_ROWS = (8, 32, LONGEST_CONTEXT)


class Next(NamedTuple):
    items: list[str]
    probabilities: list[float]
    unknown: dict[str, list[str]]
    """By column, the values given that the model has never seen."""


class Recommender:
    """The mean of the models of a workdir, or of several that were trained on the same data."""

    def __init__(self, workdir: Workdir, *others: Workdir) -> None:
        for other in others:
            facts = "fingerprint", "init_from"
            if other.schema != workdir.schema or any(
                other.data[n] != workdir.data[n] for n in facts
            ):
                raise JaxtripError(
                    f"{workdir.path} and {other.path} were trained on different data or columns, "
                    "so they cannot form one ensemble"
                )
        self._ensembles = [Ensemble.of(own) for own in (workdir, *others)]
        first = self._ensembles[0]
        self.workdir, self.folds, self.is_refit = workdir, first.folds, first.is_refit
        self.vocabularies = first.vocabularies
        self._holding_out = [EVERYTHING] if others else first.holding_out
        self._scorer = Scorer([member for own in self._ensembles for member in own.members()])

    @classmethod
    def load(cls, workdir: PathLike, *others: PathLike) -> "Recommender":
        return cls(*(Workdir.open(Path(own).expanduser()) for own in (workdir, *others)))

    def items(self) -> pd.DataFrame:
        """By id, each city's `stays` in the training data and its `region`."""
        return self._ensembles[0].items()

    def files(self) -> list[Path]:
        """What no output may replace."""
        return [file for own in self._ensembles for file in own.workdir.files()]

    def recommend(self, data: Source, k: int = K) -> pd.DataFrame:
        """The k likeliest cities for each trip's concealed stay or, without one, its next.

        Returns k rows per trip, with the trip's id, `rank`, the city's id and `probability`.
        Ids are text, or integers where `data` is a frame that has whole numbers there.
        """
        self._check_k(k)
        stays, schema = self._read(data), self.workdir.schema
        lists = self._rank(self._encode(stays), next_stays(stays), k)
        cities = as_in_frame(self.vocabularies[ITEM].values, data, schema.item)
        return pd.DataFrame(
            {
                schema.headers[0]: as_in_frame(stays.trip_ids, data, schema.trip).repeat(k),
                "rank": np.tile(np.arange(1, k + 1), len(stays.starts)),
                schema.headers[1]: cities[lists.items.ravel() - 1],
                "probability": lists.probabilities.ravel(),
            }
        )

    def next(self, stays: Sequence[Record], following: Record | None = None, k: int = K) -> Next:
        """`recommend` for one trip, in milliseconds. `following` is what is known of its next stay.

        A stay has the training table's columns, and only the item is required.
        """
        self._check_k(k)
        if not stays:
            raise FieldError("stays", "must have at least one stay")
        trip = read_trip(stays, following, self.workdir.schema)
        known = [0], [len(stays)], [BLANK if following is None else len(stays)]
        question, codes = Questions(*map(np.array, known)), self._encode(trip)
        lists = self._scorer.rank(codes, question, max(k, READY_K), ladder=_READY_ROWS)
        unknown = {}
        for place, field in enumerate(self.workdir.features.fields):
            if field.kind == "text":
                given = zip(
                    trip.frame[field.columns[0]],
                    codes[self.workdir.features][:, place],
                    strict=False,
                )
                if values := [value for value, code in given if value and code == UNKNOWN]:
                    unknown[field.columns[0]] = list(dict.fromkeys(values))
        items = self.vocabularies[ITEM].decode(lists.items[0, :k])
        return Next(items.tolist(), lists.probabilities[0, :k].tolist(), unknown)

    def warm_up(self) -> None:
        """Compiles all that `next` can need for a k up to `READY_K`."""
        stay = {self.workdir.schema.item: self.vocabularies[ITEM].values[0]}
        for length in _READY_ROWS:
            self.next([stay] * length, k=1)

    def evaluate(
        self, data: Source, truth: Source | None = None, k: int = K, targets: str = "final"
    ) -> Report:
        """Scores against `truth` or, without one, on each trip's last stay.

        With `targets="all"` it scores every prefix, knowing nothing of the next stay.
        Targets that the run has seen are left out and counted.
        """
        self._check_k(k)
        stays = self._read(data)
        truth = challenge.find_part(data, challenge.TRUTH) if truth is None else truth
        exam = set_exam(stays, None if truth is None else read_truth(truth, stays.schema), targets)
        exam = without_known_targets(exam, stays, self.workdir.targets(), self._holding_out)
        questions, ranks = exam.questions, {}
        if len(questions):
            codes, answers = self._encode(stays), self.vocabularies[ITEM].encode(exam.answers)
            features, asked = self.workdir.features, {MODEL: questions}
            if features.following and (questions.following != BLANK).any():
                asked[LIVE] = questions.live()
            for name, own in asked.items():
                ranks[name] = metrics.worst_ranks_in(*self._rank(codes, own, k + 1), answers, k)
            ranks |= baseline_ranks(
                self._tallies, History.of(questions, codes[features], features), answers, k
            )
        title = f"{len(questions):,} targets, scored by {' and '.join(map(str, self._ensembles))}"
        return Report.of_ranks(title, k, ranks, questions.history + 1, exam.left_out)

    def out_of_fold(self) -> Report:
        """Scores the final city of each finished fold's held-out trips."""
        folds = self.workdir.finished_folds()
        if not folds:
            raise JaxtripError(f"no fold in {self.workdir.path} has finished training")
        table = pd.concat(self.workdir.out_of_fold(fold) for fold in folds)
        stays, table = table["stays"].to_numpy(), table.filter(regex="^rank_")
        ranks = {str(name).removeprefix("rank_"): own.to_numpy() for name, own in table.items()}
        title = f"Out of fold: the last step of {len(table):,} trips, {name_folds(folds)}"
        return Report.of_ranks(title, K, ranks, stays)

    @functools.cached_property
    def _tallies(self) -> Tallies:
        return Tallies(self._ensembles[0].routes, self._holding_out)

    @property
    def largest_k(self) -> int:
        return min(self._scorer.offered, MOST_K)

    def _check_k(self, k: int) -> None:
        if not isinstance(k, numbers.Integral) or not 1 <= k <= self.largest_k:
            why = "" if self.largest_k == MOST_K else ", the items trained on"
            raise FieldError("k", f"must be from 1 to {self.largest_k:,}{why}, not {k!r}")

    def _read(self, data: Source) -> Stays:
        return read_stays(challenge.file_or_part(data, challenge.TEST), self.workdir.schema)

    def _encode(self, stays: Stays | OneTrip) -> Coded:
        alike = {own.workdir.features: own.vocabularies for own in self._ensembles}
        return {features: features.encode(stays, own) for features, own in alike.items()}

    def _rank(self, codes: Coded, questions: Questions, k: int) -> Lists:
        with Progress("scoring", len(questions)) as progress:
            return self._scorer.rank(codes, questions, k, progress.advance)
