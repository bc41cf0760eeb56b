"""A trained workdir, ready to answer."""

import functools
import numbers
from pathlib import Path

import numpy as np
import pandas as pd

from jaxtrip.core import metrics
from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.files import PathLike
from jaxtrip.core.progress import Progress
from jaxtrip.data import challenge
from jaxtrip.data.columns import as_in_frame
from jaxtrip.data.stays import Stays, read_stays
from jaxtrip.data.tables import Source
from jaxtrip.trips.baselines import baseline_ranks
from jaxtrip.trips.batching import BLANK
from jaxtrip.trips.config import K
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


class Recommender:
    """The mean of the models of a workdir, or of several that were trained on the same data."""

    def __init__(self, workdir: Workdir, *others: Workdir) -> None:
        for other in others:
            if (other.data["fingerprint"], other.schema) != (
                workdir.data["fingerprint"],
                workdir.schema,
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

    def _check_k(self, k: int) -> None:
        most = self._scorer.offered
        if not isinstance(k, numbers.Integral) or not 1 <= k <= most:
            raise JaxtripError(f"k must be from 1 to {most:,}, the items trained on, not {k!r}")

    def _read(self, data: Source) -> Stays:
        return read_stays(challenge.file_or_part(data, challenge.TEST), self.workdir.schema)

    def _encode(self, stays: Stays) -> Coded:
        alike = {own.workdir.features: own.vocabularies for own in self._ensembles}
        return {features: features.encode(stays, own) for features, own in alike.items()}

    def _rank(self, codes: Coded, questions: Questions, k: int) -> Lists:
        with Progress("scoring", len(questions)) as progress:
            return self._scorer.rank(codes, questions, k, progress.advance)
