"""Scores a trained model: on a table, or on its folds' held-out trips."""

import dataclasses
import functools

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.numerics import metrics
from jaxtrip.core.progress import Progress
from jaxtrip.core.score_tables import MODEL
from jaxtrip.data import challenge
from jaxtrip.data.io.tables import Source
from jaxtrip.data.stays import Stays
from jaxtrip.trips.evaluation.baselines import baseline_ranks, traveller_ranks
from jaxtrip.trips.evaluation.report import LIVE, TripReport, make_report
from jaxtrip.trips.evaluation.targets import (
    EvalSet,
    TargetChoice,
    make_eval_set,
    without_seen_targets,
)
from jaxtrip.trips.inference.tables import TableScorer
from jaxtrip.trips.inputs.encoding import BLANK
from jaxtrip.trips.inputs.features import ITEM
from jaxtrip.trips.inputs.folds import REFIT_FOLD, describe_folds
from jaxtrip.trips.reranking.counts import CountTables, PrefixStays
from jaxtrip.trips.submission import read_truth
from jaxtrip.trips.workdir import Workdir


class Evaluator:
    """What is behind `Recommender.evaluate`."""

    def __init__(self, tables: TableScorer) -> None:
        self._tables, (self._first, *others) = tables, tables.ensembles
        self._held_out_folds = [REFIT_FOLD] if others else self._first.held_out_folds

    def evaluate(
        self,
        data: Source,
        truth: Source | None,
        k: int,
        choice: TargetChoice,
        only_model: bool = False,
    ) -> TripReport:
        """With `only_model`, there is no live score and no baseline."""
        stays, known = self._tables.read(data), self._first.vocabularies[ITEM]
        truth = challenge.find_part(data, challenge.TRUTH) if truth is None else truth
        right_items = None if truth is None else read_truth(truth, stays.schema, known)
        eval_set = make_eval_set(stays, right_items, choice)
        unknown = self._tables.count_unknown(stays, right_items)
        seen = self._first.workdir.training_rows()
        eval_set, too_early = without_seen_targets(eval_set, stays, seen, self._held_out_folds)
        prefixes = eval_set.prefixes
        ranks = self._ranks(stays, eval_set, k, only_model) if len(prefixes) else {}
        models = " and ".join(map(str, self._tables.ensembles))
        trips = stays.trip_ids[stays.trip_of_row[prefixes.first]]
        targets = _targets(trips, prefixes.lengths + 1, eval_set.targets)
        title = f"{len(prefixes):,} targets, scored by {models}"
        report = make_report(title, k, ranks, targets, eval_set.left_out)
        return dataclasses.replace(report, unknown=unknown, not_after_training=too_early)

    @functools.cached_property
    def _count_tables(self) -> CountTables:
        return self._first.count_tables(self._held_out_folds)

    def _ranks(
        self, stays: Stays, eval_set: EvalSet, k: int, only_model: bool
    ) -> dict[str, np.ndarray]:
        features, prefixes = self._first.workdir.features, eval_set.prefixes
        encoded, scorer = self._tables.encode(stays, prefixes), self._tables.scorer
        targets = self._first.vocabularies[ITEM].encode(eval_set.targets)
        with Progress("scoring", len(prefixes)) as progress:
            if features.following and (prefixes.following != BLANK).any() and not only_model:
                both = scorer.rank_also_live(encoded, prefixes, k + 1, progress.advance)
                tops = dict(zip((MODEL, LIVE), both, strict=True))
            else:
                tops = {MODEL: scorer.rank(encoded, prefixes, k + 1, progress.advance)}
        ranks = {name: metrics.worst_ranks_in(*top, targets, k) for name, top in tops.items()}
        if only_model:
            return ranks
        codes, counts = encoded.codes[features], self._count_tables
        ranks |= baseline_ranks(counts, PrefixStays.of(prefixes, codes, features), targets, k)
        histories = encoded.histories if stays.schema.user else None
        places, items = self._first.place_table, codes[:BLANK, 0]
        return ranks | traveller_ranks(counts, histories, places, prefixes, items, targets, k)


def out_of_fold(run: Workdir) -> TripReport:
    """From what each finished fold has stored."""
    folds = [n for n in run.finished_folds() if run.has_out_of_fold(n) or not run.is_locked(n)]
    if not folds:
        raise JaxtripError(f"no fold in {run.path} has finished training")
    # A fold that 0.1.0 trained may lack a baseline.
    table = pd.concat((run.out_of_fold(fold) for fold in folds), join="inner")
    ranks = {
        str(name).removeprefix("rank_"): column.to_numpy()
        for name, column in table.filter(regex="^rank_").items()
    }
    title = f"Out of fold: the last step of {len(table):,} trips, {describe_folds(folds)}"
    targets = _targets(table[run.schema.trip], table["stays"], table[run.schema.item])
    return make_report(title, run.config.k, ranks, targets, left_out={})


def _targets(trips: ArrayLike, lengths: ArrayLike, items: ArrayLike) -> pd.DataFrame:
    columns = {"trip": trips, "length": lengths, "item": items}
    return pd.DataFrame({name: np.asarray(column) for name, column in columns.items()})
