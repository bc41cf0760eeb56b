"""A trained workdir, ready to answer in the user's ids."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np
import pandas as pd

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.files import PathLike
from jaxtrip.core.numerics import metrics
from jaxtrip.core.progress import Progress, phase
from jaxtrip.core.ranked_lists import check_k
from jaxtrip.core.score_tables import MODEL
from jaxtrip.core.unknown import (
    GivenColumn,
    count_sessions_without_item,
    count_unknown,
    require_known_item,
)
from jaxtrip.data import challenge
from jaxtrip.data.io.cells import as_in_frame
from jaxtrip.data.io.tables import Source
from jaxtrip.data.one_trip import Record
from jaxtrip.data.stays import Stays, read_stays
from jaxtrip.trips.config import DEFAULT_K
from jaxtrip.trips.evaluation.baselines import baseline_ranks, traveller_ranks
from jaxtrip.trips.evaluation.report import LIVE, TripReport, make_report
from jaxtrip.trips.evaluation.targets import (
    EvalSet,
    TargetChoice,
    make_eval_set,
    without_seen_targets,
)
from jaxtrip.trips.evaluation.verdict import verdict
from jaxtrip.trips.inference.answering import Answerer, NextItems
from jaxtrip.trips.inference.ensemble import Ensemble
from jaxtrip.trips.inference.scoring import Scorer
from jaxtrip.trips.inputs.dataset import EncodedStays
from jaxtrip.trips.inputs.encoding import BLANK
from jaxtrip.trips.inputs.features import ITEM
from jaxtrip.trips.inputs.folds import REFIT_FOLD, describe_folds
from jaxtrip.trips.inputs.histories import Histories
from jaxtrip.trips.inputs.prefixes import Prefixes, is_users_latest, open_prefixes
from jaxtrip.trips.reranking.counts import CountTables, PrefixStays
from jaxtrip.trips.submission import read_truth
from jaxtrip.trips.workdir import Workdir


class Recommender:
    """Answers "where next?" with the mean probabilities of a trained workdir's models.

    Args:
        workdir: The folder of a run that `train` made.
        *others: Further runs on the same data, whose models join the mean.

    Attributes:
        config: Its settings.
        workdir: The run on disk, whose `path` is the folder.
        folds: The folds that answer, or that the refit followed.
        is_refit: Whether one model that was trained on every trip answers in their place.
        devices_used: How many devices `train` stepped on just now, or else 0.

    Example:
        >>> model = jaxtrip.Recommender("runs/mine")
        >>> model.folds
        [0]
    """

    @phase("loading")
    def __init__(self, workdir: PathLike, *others: PathLike) -> None:
        runs = [Workdir.open(path) for path in (workdir, *others)]
        for other in runs[1:]:
            _require_same_data(runs[0], other)
        self._ensembles = [Ensemble.of(run) for run in runs]
        first = self._ensembles[0]
        self.workdir, self.folds, self.is_refit = runs[0], first.folds, first.is_refit
        self.devices_used = 0
        self.config, self.vocabularies = self.workdir.config, first.vocabularies
        self._conventions = self.workdir.reading_conventions(self.vocabularies)
        self._held_out_folds = [REFIT_FOLD] if others else first.held_out_folds
        self._scorer = Scorer([model for group in self._ensembles for model in group.models()])
        self.answerer = Answerer(self._ensembles, self._conventions, self._scorer)

    def __repr__(self) -> str:
        return f"Recommender({str(self.workdir.path)!r})"

    @classmethod
    def load(cls, workdir: PathLike, *others: PathLike) -> "Recommender":
        """Opens a trained run, as `Recommender(workdir)` does.

        Args:
            workdir: The folder of a run that `train` made.
            *others: Further runs on the same data, whose models join the mean.

        Returns:
            The recommender.

        Example:
            >>> model = jaxtrip.Recommender.load("runs/mine")
        """
        return cls(workdir, *others)

    @phase("predicting")
    def recommend(self, data: Source, k: int = DEFAULT_K, latest: bool = False) -> pd.DataFrame:
        """Predicts each trip's concealed stay or, if it has none, the stay after its last.

        Args:
            data: A frame or file with the training data's columns, or the challenge's folder.
                If the run has users, each trip draws on their earlier trips in it.
            k: How many cities to give for each trip.
            latest: Whether to answer only each user's last trip.

        Returns:
            k rows per trip, with the trip's id, `rank`, the city's id and `probability`. Ids are
            text, or integers where `data` is a frame that has whole numbers there.
            `attrs["unknown"]` counts, by column, the values that the model does not know. If it
            knows no city at all, that is an error.

        Example:
            >>> list(model.recommend(world.test, k=4).columns)
            ['utrip_id', 'rank', 'city_id', 'probability']
        """
        k = check_k(k, self.largest_k)
        stays, schema = self._read(data), self.workdir.schema
        prefixes, unknown = open_prefixes(stays), self._count_unknown(stays)
        chosen = is_users_latest(stays) if latest else np.s_[:]
        encoded, prefixes = self._encode(stays, prefixes), prefixes[chosen]
        with Progress("scoring", len(prefixes)) as progress:
            top = self._scorer.rank(encoded, prefixes, k, progress.advance)
        trips = stays.trip_ids[chosen]
        cities = as_in_frame(self.vocabularies[ITEM].values, data, schema.item)
        trip_header, item_header = schema.headers
        table = pd.DataFrame(
            {
                trip_header: (
                    trips if schema.gap else as_in_frame(trips, data, schema.trip)
                ).repeat(k),
                "rank": np.tile(np.arange(1, k + 1), len(trips)),
                item_header: cities[top.items.ravel() - 1],
                "probability": top.probabilities.ravel(),
            }
        )
        table.attrs["unknown"] = unknown
        return table

    def next(
        self,
        stays: Sequence[Record | str | int] | pd.DataFrame,
        following: Record | None = None,
        k: int = DEFAULT_K,
        last: bool | None = None,
        history: Sequence[Record | str | int] | pd.DataFrame = (),
    ) -> NextItems:
        """Like `recommend`, for one trip and in milliseconds.

        Args:
            stays: The trip so far: its cities' ids, or dicts or a frame with the training data's
                columns. Only the city is required, and what follows from it is filled in.
            following: What is known of the stay to predict, such as its dates.
            k: How many cities to give.
            last: Whether that stay ends the trip. By default, neither is assumed. It may also
                stand in `following`.
            history: The same user's earlier stays, in the form of `stays`, for a run with users.
                With it, `stays` may be empty, to ask where their next trip begins.

        Returns:
            The `items` as text, their `probabilities`, and any `unknown` values and `ignored`
            columns.

        Example:
            >>> answer = model.next([3, {"city_id": 7, "checkin": "2016-08-13"}], k=2)
            >>> len(answer.items)
            2
        """
        return self.answerer.answer([self.answerer.read(stays, following, k, last, history)])[0]

    @phase("evaluating")
    def evaluate(
        self,
        data: Source,
        truth: Source | None = None,
        k: int = DEFAULT_K,
        targets: TargetChoice = "final",
    ) -> TripReport:
        """Scores the model beside the baselines. Targets that the run has seen are left out.

        Args:
            data: The trips to score, as for `recommend`.
            truth: Each trip's id and the city that followed. By default, its last stay.
            k: The length of the lists.
            targets: "final", or "all" to score every prefix, knowing nothing of the next stay.

        Returns:
            A report to print, with `scores`, `left_out` and `unknown`.

        Example:
            >>> report = model.evaluate(world.test, world.truth)
            >>> report.scores["model"].targets == len(world.truth)
            True
        """
        k = check_k(k, self.largest_k)
        stays = self._read(data)
        truth = challenge.find_part(data, challenge.TRUTH) if truth is None else truth
        right_items = (
            None if truth is None else read_truth(truth, stays.schema, self.vocabularies[ITEM])
        )
        eval_set = make_eval_set(stays, right_items, targets)
        unknown = self._count_unknown(stays, right_items)
        seen = self.workdir.training_rows()
        eval_set, too_early = without_seen_targets(eval_set, stays, seen, self._held_out_folds)
        prefixes = eval_set.prefixes
        ranks = self._ranks_of_targets(stays, eval_set, k) if len(prefixes) else {}
        title = f"{len(prefixes):,} targets, scored by {' and '.join(map(str, self._ensembles))}"
        report = make_report(title, k, ranks, prefixes.lengths + 1, eval_set.left_out)
        return dataclasses.replace(report, unknown=unknown, not_after_training=too_early)

    def out_of_fold(self) -> TripReport:
        """Scores the last city of each finished fold's held-out trips. It needs no data.

        Returns:
            The report that training ends with.

        Example:
            >>> print(model.out_of_fold())
            Out of fold: the last step of ... trips, fold 0
            ...
        """
        run = self.workdir
        folds = [n for n in run.finished_folds() if run.has_out_of_fold(n) or not run.is_locked(n)]
        if not folds:
            raise JaxtripError(f"no fold in {self.workdir.path} has finished training")
        table = pd.concat(self.workdir.out_of_fold(fold) for fold in folds)
        ranks = {
            str(name).removeprefix("rank_"): column.to_numpy()
            for name, column in table.filter(regex="^rank_").items()
        }
        title = f"Out of fold: the last step of {len(table):,} trips, {describe_folds(folds)}"
        return make_report(title, DEFAULT_K, ranks, table["stays"].to_numpy(), left_out={})

    def verdict(self) -> str:
        """Says whether the model beats the best baseline out of fold, and what to try if not.

        Returns:
            The sentence that training ends with.

        Example:
            >>> model.verdict()
            'The model ... the best baseline, ...'
        """
        return verdict(self.out_of_fold(), self.workdir)

    def items(self) -> pd.DataFrame:
        """Lists the cities that the model knows.

        Returns:
            By id as text, each city's `stays` in the training data, its `region`, and its `name`
            if the places have names.

        Example:
            >>> list(model.items().columns)
            ['stays', 'region']
        """
        return self._ensembles[0].items()

    def warm_up(self) -> None:
        """Compiles all that `next` can need for a k up to 100, so that no later call waits.

        Example:
            >>> model.warm_up()
        """
        self.answerer.warm_up(together=False)

    @property
    def largest_k(self) -> int:
        """The longest list that it gives: 1,000, or the number of cities trained on."""
        return self.answerer.largest_k

    @functools.cached_property
    def _count_tables(self) -> CountTables:
        return self._ensembles[0].count_tables(self._held_out_folds)

    def _read(self, data: Source) -> Stays:
        source = challenge.file_or_part(data, challenge.TEST)
        return read_stays(source, self.workdir.schema, self._conventions)

    def _encode(self, stays: Stays, prefixes: Prefixes) -> EncodedStays:
        distinct = {group.workdir.features: group for group in self._ensembles}
        codes = {features: group.encode(stays, prefixes) for features, group in distinct.items()}
        if not any(features.knows_traveller for features in codes):
            return EncodedStays(codes)
        return EncodedStays(codes, Histories.of(stays, codes[self.workdir.features][:BLANK, 0]))

    def _count_unknown(self, stays: Stays, truth: pd.Series | None = None) -> dict[str, int]:
        known, item = self._conventions.vocabularies, stays.schema.item
        columns = {name: GivenColumn(stays.frame[name], known[name]) for name in known}
        require_known_item(item, columns[item])
        if truth is not None:
            columns[f"{item} of the truth"] = GivenColumn(truth, known[item])
        counts = count_unknown(columns)
        return counts | count_sessions_without_item(columns[item], stays.trip_of_row)

    def _ranks_of_targets(self, stays: Stays, eval_set: EvalSet, k: int) -> dict[str, np.ndarray]:
        features, prefixes = self.workdir.features, eval_set.prefixes
        encoded = self._encode(stays, prefixes)
        codes, counts = encoded.codes[features], self._count_tables
        targets = self.vocabularies[ITEM].encode(eval_set.targets)

        with Progress("scoring", len(prefixes)) as progress:
            if features.following and (prefixes.following != BLANK).any():
                both = self._scorer.rank_also_live(encoded, prefixes, k + 1, progress.advance)
                tops = dict(zip((MODEL, LIVE), both, strict=True))
            else:
                tops = {MODEL: self._scorer.rank(encoded, prefixes, k + 1, progress.advance)}
        ranks = {name: metrics.worst_ranks_in(*top, targets, k) for name, top in tops.items()}
        ranks |= baseline_ranks(counts, PrefixStays.of(prefixes, codes, features), targets, k)
        histories = encoded.histories if stays.schema.user else None
        places, items = self._ensembles[0].place_table, codes[:BLANK, 0]
        return ranks | traveller_ranks(counts, histories, places, prefixes, items, targets, k)


def _require_same_data(first: Workdir, other: Workdir) -> None:
    if (
        other.schema != first.schema
        or other.data.fingerprint != first.data.fingerprint
        or other.data.init_from != first.data.init_from
        or other.data.places != first.data.places
    ):
        raise JaxtripError(
            f"{first.path} and {other.path} were trained on different data or columns, "
            "so they cannot form one ensemble"
        )
