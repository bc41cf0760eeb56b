"""A trained workdir, ready to answer in the user's ids."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxtrip.core.errors import FieldError, JaxtripError
from jaxtrip.core.files import PathLike
from jaxtrip.core.numerics import metrics
from jaxtrip.core.progress import Progress
from jaxtrip.core.ranked_lists import MAX_K, check_k
from jaxtrip.core.score_tables import MODEL
from jaxtrip.core.unknown import (
    GivenColumn,
    count_sessions_without_item,
    count_unknown,
    require_known_item,
)
from jaxtrip.core.vocabulary import UNKNOWN
from jaxtrip.data import challenge
from jaxtrip.data.io.cells import as_in_frame
from jaxtrip.data.io.tables import Source
from jaxtrip.data.one_trip import OneTrip, Record, read_trip
from jaxtrip.data.schema import Schema
from jaxtrip.data.stays import Stays, read_stays
from jaxtrip.trips.config import DEFAULT_K, MAX_CONTEXT
from jaxtrip.trips.evaluation.baselines import baseline_ranks
from jaxtrip.trips.evaluation.report import LIVE, TripReport, make_report
from jaxtrip.trips.evaluation.targets import (
    EvalSet,
    TargetChoice,
    make_eval_set,
    without_seen_targets,
)
from jaxtrip.trips.inference.ensemble import Ensemble
from jaxtrip.trips.inference.scoring import Scorer, TopK
from jaxtrip.trips.inputs.encoding import BLANK, EncodedStays, set_ends_trip
from jaxtrip.trips.inputs.features import ENDS_TRIP, ITEM
from jaxtrip.trips.inputs.folds import REFIT_FOLD, describe_folds
from jaxtrip.trips.inputs.prefixes import Prefixes, open_prefixes
from jaxtrip.trips.reranking.counts import CountTables, PrefixStays
from jaxtrip.trips.submission import read_truth
from jaxtrip.trips.workdir import Workdir

PRECOMPILED_K = 100
_PRECOMPILED_ROW_LENGTHS = (8, 32, MAX_CONTEXT)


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

    Example:
        >>> model = jaxtrip.Recommender("runs/mine")
        >>> model.folds
        [0]
    """

    def __init__(self, workdir: PathLike, *others: PathLike) -> None:
        runs = [Workdir.open(path) for path in (workdir, *others)]
        for other in runs[1:]:
            _require_same_data(runs[0], other)
        self._ensembles = [Ensemble.of(run) for run in runs]
        first = self._ensembles[0]
        self.workdir, self.folds, self.is_refit = runs[0], first.folds, first.is_refit
        self.config, self.vocabularies = self.workdir.config, first.vocabularies
        self._conventions = self.workdir.reading_conventions(self.vocabularies)
        self._held_out_folds = [REFIT_FOLD] if others else first.held_out_folds
        self._scorer = Scorer([model for group in self._ensembles for model in group.models()])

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

    def recommend(self, data: Source, k: int = DEFAULT_K) -> pd.DataFrame:
        """Predicts each trip's concealed stay or, if it has none, the stay after its last.

        Args:
            data: A frame or file with the training data's columns, or the challenge's folder.
            k: How many cities to give for each trip.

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
        top = self._rank(self._encode(stays, prefixes), prefixes, k)
        cities = as_in_frame(self.vocabularies[ITEM].values, data, schema.item)
        trip_header, item_header = schema.headers
        table = pd.DataFrame(
            {
                trip_header: as_in_frame(stays.trip_ids, data, schema.trip).repeat(k),
                "rank": np.tile(np.arange(1, k + 1), len(stays.starts)),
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
    ) -> NextItems:
        """Like `recommend`, for one trip and in milliseconds.

        Args:
            stays: The trip so far: its cities' ids, or dicts or a frame with the training data's
                columns. Only the city is required, and what follows from it is filled in.
            following: What is known of the stay to predict, such as its dates.
            k: How many cities to give.
            last: Whether that stay ends the trip. By default, neither is assumed. It may also
                stand in `following`.

        Returns:
            The `items` as text, their `probabilities`, and any `unknown` values and `ignored`
            columns.

        Example:
            >>> answer = model.next([3, {"city_id": 7, "checkin": "2016-08-13"}], k=2)
            >>> len(answer.items)
            2
        """
        k = check_k(k, self.largest_k)
        following, last = _with_last_apart(following, last, self.workdir.schema)
        trip = read_trip(stays, following, self.workdir.schema, self._conventions)
        next_row = np.array([len(trip) - 1])
        prefix = Prefixes(np.array([0]), next_row, next_row)
        codes, ignored = self._encode(trip, prefix), trip.ignored
        for group in self._ensembles:
            features = group.workdir.features
            set_ends_trip(features, codes[features], group.vocabularies, next_row, last)
        if last is not None and not any(ENDS_TRIP in features.following for features in codes):
            ignored = [*ignored, "last"]
        top = self._scorer.rank(
            codes, prefix, max(k, PRECOMPILED_K), row_lengths=_PRECOMPILED_ROW_LENGTHS
        )
        items = self.vocabularies[ITEM].decode(top.items[0, :k]).tolist()
        probabilities = top.probabilities[0, :k].tolist()
        return NextItems(items, probabilities, self._unknown(trip, codes), ignored)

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

    def items(self) -> pd.DataFrame:
        """Lists the cities that the model knows.

        Returns:
            By id as text, each city's `stays` in the training data and its `region`.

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
        stay = {self.workdir.schema.item: self.vocabularies[ITEM].values[0]}
        for length in _PRECOMPILED_ROW_LENGTHS:
            self.next([stay] * length, k=1)

    @property
    def largest_k(self) -> int:
        """The longest list that it gives: 1,000, or the number of cities trained on."""
        return min(self._scorer.offered_count, MAX_K)

    @functools.cached_property
    def _count_tables(self) -> CountTables:
        return CountTables(self._ensembles[0].stay_table, self._held_out_folds)

    def _read(self, data: Source) -> Stays:
        source = challenge.file_or_part(data, challenge.TEST)
        return read_stays(source, self.workdir.schema, self._conventions)

    def _encode(self, stays: Stays | OneTrip, prefixes: Prefixes) -> EncodedStays:
        distinct = {group.workdir.features: group for group in self._ensembles}
        return {features: group.encode(stays, prefixes) for features, group in distinct.items()}

    def _count_unknown(self, stays: Stays, truth: pd.Series | None = None) -> dict[str, int]:
        known, item = self._conventions.vocabularies, stays.schema.item
        columns = {name: GivenColumn(stays.frame[name], known[name]) for name in known}
        require_known_item(item, columns[item])
        if truth is not None:
            columns[f"{item} of the truth"] = GivenColumn(truth, known[item])
        counts = count_unknown(columns)
        return counts | count_sessions_without_item(columns[item], stays.trip_of_row)

    def _rank(self, codes: EncodedStays, prefixes: Prefixes, k: int) -> TopK:
        with Progress("scoring", len(prefixes)) as progress:
            return self._scorer.rank(codes, prefixes, k, progress.advance)

    def _ranks_of_targets(self, stays: Stays, eval_set: EvalSet, k: int) -> dict[str, np.ndarray]:
        features, prefixes = self.workdir.features, eval_set.prefixes
        codes = self._encode(stays, prefixes)
        targets = self.vocabularies[ITEM].encode(eval_set.targets)

        def model_ranks(prefixes: Prefixes) -> np.ndarray:
            return metrics.worst_ranks_in(*self._rank(codes, prefixes, k + 1), targets, k)

        ranks = {MODEL: model_ranks(prefixes)}
        if features.following and (prefixes.following != BLANK).any():
            ranks[LIVE] = model_ranks(prefixes.live())
        prefix_stays = PrefixStays.of(prefixes, codes[features], features)
        return ranks | baseline_ranks(self._count_tables, prefix_stays, targets, k)

    def _unknown(self, trip: OneTrip, codes: EncodedStays) -> dict[str, list[str]]:
        features, unknown = self.workdir.features, {}
        for field, field_codes in zip(features.fields, codes[features][:BLANK].T, strict=True):
            if field.kind == "text":
                cells = zip(trip.frame[field.columns[0]], field_codes, strict=True)
                if values := [value for value, code in cells if value and code == UNKNOWN]:
                    unknown[field.columns[0]] = list(dict.fromkeys(values))
        return unknown


def _with_last_apart(
    following: Record | None, last: object, schema: Schema
) -> tuple[Record, bool | None]:
    """A "last" among what is known of the next stay, unless it is a column, means `last`."""
    following = {} if following is None else following
    if last is None and isinstance(following, Mapping) and "last" not in schema.columns:
        last = following.get("last")
        following = {column: cell for column, cell in following.items() if column != "last"}
    if not isinstance(last, bool | np.bool_ | None):
        raise FieldError("last", "must be true or false")
    return following, None if last is None else bool(last)


def _require_same_data(first: Workdir, other: Workdir) -> None:
    if (
        other.schema != first.schema
        or other.data.fingerprint != first.data.fingerprint
        or other.data.init_from != first.data.init_from
    ):
        raise JaxtripError(
            f"{first.path} and {other.path} were trained on different data or columns, "
            "so they cannot form one ensemble"
        )
