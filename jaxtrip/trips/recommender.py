"""A trained workdir, ready to answer."""

import functools
import numbers
from pathlib import Path

import numpy as np
import pandas as pd

from jaxtrip.core import metrics
from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.files import PathLike
from jaxtrip.core.progress import Progress, log
from jaxtrip.data import challenge
from jaxtrip.data.columns import as_in_frame
from jaxtrip.data.stays import Stays, read_stays
from jaxtrip.data.tables import Source
from jaxtrip.trips.baselines import baseline_ranks
from jaxtrip.trips.batching import BLANK
from jaxtrip.trips.config import FOLDS, K
from jaxtrip.trips.counts import History, Tallies
from jaxtrip.trips.evaluation import set_exam, without_known_targets
from jaxtrip.trips.features import ITEM
from jaxtrip.trips.folds import name_folds
from jaxtrip.trips.prior import Witness
from jaxtrip.trips.questions import Questions, next_stays
from jaxtrip.trips.report import LIVE, MODEL, Report
from jaxtrip.trips.scoring import Lists, Scorer
from jaxtrip.trips.submission import read_truth
from jaxtrip.trips.workdir import Workdir


class Recommender:
    """The ensemble of a workdir's finished folds or, while none is, of the best so far."""

    def __init__(self, workdir: Workdir) -> None:
        self.workdir = workdir
        started = [fold for fold in range(FOLDS) if workdir.epochs_done(fold)]
        finished = workdir.finished_folds()
        self.folds = finished or started
        if not self.folds:
            raise JaxtripError(f"{workdir.path} holds no checkpoint: train into it first")
        if unfinished := sorted(set(started) - set(finished)):
            use = "using the best so far" if unfinished == self.folds else "left out"
            log.info("%s unfinished: %s", name_folds(unfinished), use)
        self._vocabularies = workdir.vocabularies()
        weights = [workdir.restore(fold, "model")["model"] for fold in self.folds]
        for name, vocabulary in self._vocabularies.items():
            if len(vocabulary) != len(weights[0]["counts"][name]):
                raise JaxtripError(
                    f"{workdir.path} is damaged: its vocabularies and weights differ"
                )
        witnesses = [
            Witness(Tallies(self._routes, [fold]), workdir.features)
            for fold, own in zip(self.folds, weights, strict=True)
            if "prior" in own
        ]
        self._scorer = Scorer(workdir.model(self._vocabularies), weights, witnesses)

    @classmethod
    def load(cls, workdir: PathLike) -> "Recommender":
        return cls(Workdir.open(Path(workdir).expanduser()))

    def recommend(self, data: Source, k: int = K) -> pd.DataFrame:
        """The k likeliest cities for each trip's concealed stay or, without one, its next.

        Returns k rows per trip, with the trip's id, `rank`, the city's id and `probability`.
        Ids are text, or integers where `data` is a frame that has whole numbers there.
        """
        self._check_k(k)
        stays, schema = self._read(data), self.workdir.schema
        lists = self._rank(self._encode(stays), next_stays(stays), k)
        cities = as_in_frame(self._vocabularies[ITEM].values, data, schema.item)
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
        exam = without_known_targets(exam, stays, self.workdir.targets(), self.folds)
        questions, ranks = exam.questions, {}
        if len(questions):
            codes, answers = self._encode(stays), self._vocabularies[ITEM].encode(exam.answers)
            features, asked = self.workdir.features, {MODEL: questions}
            if features.following and (questions.following != BLANK).any():
                asked[LIVE] = questions.live()
            for name, own in asked.items():
                ranks[name] = metrics.worst_ranks_in(*self._rank(codes, own, k + 1), answers, k)
            ranks |= baseline_ranks(
                self._tallies, History.of(questions, codes, features), answers, k
            )
        title = f"{len(questions):,} targets, scored by {name_folds(self.folds)}"
        return Report.of_ranks(title, k, ranks, questions.history + 1, exam.left_out)

    def out_of_fold(self) -> Report:
        """Scores the final city of each finished fold's held-out trips."""
        folds = self.workdir.finished_folds()
        if not folds:
            raise JaxtripError(f"no fold in {self.workdir.path} has finished training")
        table = pd.concat(self.workdir.out_of_fold_ranks(fold) for fold in folds)
        stays = table.pop("stays").to_numpy()
        ranks = {str(name).removeprefix("rank_"): own.to_numpy() for name, own in table.items()}
        title = f"Out of fold: the last step of {len(table):,} trips, {name_folds(folds)}"
        return Report.of_ranks(title, K, ranks, stays)

    @functools.cached_property
    def _routes(self) -> pd.DataFrame:
        return self.workdir.routes()

    @functools.cached_property
    def _tallies(self) -> Tallies:
        return Tallies(self._routes, self.folds)

    def _check_k(self, k: int) -> None:
        most = self._scorer.offered
        if not isinstance(k, numbers.Integral) or not 1 <= k <= most:
            raise JaxtripError(f"k must be from 1 to {most:,}, the items trained on, not {k!r}")

    def _read(self, data: Source) -> Stays:
        return read_stays(challenge.file_or_part(data, challenge.TEST), self.workdir.schema)

    def _encode(self, stays: Stays) -> np.ndarray:
        return self.workdir.features.encode(stays, self._vocabularies)

    def _rank(self, codes: np.ndarray, questions: Questions, k: int) -> Lists:
        with Progress("scoring", len(questions)) as progress:
            return self._scorer.rank(codes, questions, k, progress.advance)
