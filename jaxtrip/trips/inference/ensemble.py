"""Which of a workdir's models answer."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np
import pandas as pd

from jaxtrip.core.errors import DamageError, JaxtripError
from jaxtrip.core.numerics.sparse import top_per_row
from jaxtrip.core.progress import log
from jaxtrip.core.vocabulary import UNKNOWN
from jaxtrip.data.one_trip import OneTrip
from jaxtrip.data.places import NAME, REGION, Places
from jaxtrip.data.stays import Stays
from jaxtrip.trips.config import FOLDS
from jaxtrip.trips.inference.decoder import FoldModel
from jaxtrip.trips.inputs.encoding import Vocabularies, encode, set_ends_trip
from jaxtrip.trips.inputs.features import ITEM
from jaxtrip.trips.inputs.folds import REFIT_FOLD, Refit, describe_folds
from jaxtrip.trips.inputs.implied import implied_codes
from jaxtrip.trips.inputs.places import PlaceTable
from jaxtrip.trips.inputs.prefixes import Prefixes
from jaxtrip.trips.model.extensions import build_model
from jaxtrip.trips.reranking.counts import CountTables
from jaxtrip.trips.reranking.features import CountFeaturizer
from jaxtrip.trips.reranking.featurizer import Featurizer, offered_with
from jaxtrip.trips.reranking.pruned import PrunedCounts
from jaxtrip.trips.workdir import Workdir


@dataclasses.dataclass(frozen=True, eq=False)
class Ensemble:
    """The refit of the finished folds if there is one, or else those folds.

    While no fold is finished, it is the best weights so far of those that have started.
    """

    workdir: Workdir
    vocabularies: Vocabularies
    folds: list[int]
    is_refit: bool

    @classmethod
    def of(cls, workdir: Workdir) -> "Ensemble":
        """Looks at what the workdir holds now."""
        started = [fold for fold in range(FOLDS) if workdir.epochs_done(fold)]
        finished = workdir.finished_folds()
        if not started:
            raise JaxtripError(f"{workdir.path} holds no checkpoint: train into it first")
        if unfinished := sorted(set(started) - set(finished)):
            use = "left out" if finished else "using the best so far"
            log.info("%s unfinished: %s", describe_folds(unfinished), use)
        refit = workdir.refit() if finished else None
        is_refit = refit is not None and workdir.epochs_done(refit) == refit.epochs
        is_due = workdir.config.refit_lone_fold and len(finished) == 1
        if refit and not is_refit and workdir.folder(refit).exists():
            progress = f"{workdir.epochs_done(refit)} of {refit.epochs} epochs"
            log.info(
                f"the refit is unfinished ({progress}), so the answers are from "
                f"{describe_folds(finished)}. Run the same training command again to finish it"
            )
        elif is_due and not is_refit:
            log.info("there is no refit, so the answers are from %s", describe_folds(finished))
        return cls(workdir, workdir.vocabularies(), finished or started, is_refit)

    @property
    def held_out_folds(self) -> list[int]:
        """For each model, the fold whose trips it has not trained on."""
        return [REFIT_FOLD] if self.is_refit else self.folds

    @functools.cached_property
    def stay_table(self) -> pd.DataFrame:
        """The workdir's, read once."""
        return self.workdir.stay_table()

    @functools.cached_property
    def places(self) -> Places | None:
        """Likewise."""
        return self.workdir.places()

    @functools.cached_property
    def place_table(self) -> PlaceTable | None:
        """The places by item code."""
        features = self.workdir.features
        return PlaceTable.of(self.places, features, self.vocabularies) if self.places else None

    def count_tables(self, folds: Sequence[int]) -> CountTables:
        """Over the trips that any of `folds` trained on."""
        return CountTables(self.stay_table, folds, len(self.vocabularies[ITEM]))

    def encode(self, stays: Stays | OneTrip, prefixes: Prefixes) -> np.ndarray:
        """The codes of stays whose `prefixes` go on, with what follows from each item filled in."""
        features = self.workdir.features
        of_items = self.place_table.categories if self.place_table else None
        codes = encode(features, stays, self.vocabularies, of_items=of_items)
        if isinstance(stays, Stays) and not stays.schema.is_challenge:
            set_ends_trip(features, codes, self.vocabularies, np.flatnonzero(stays.concealed), None)
        set_ends_trip(
            features, codes, self.vocabularies, prefixes.last[prefixes.lengths > 0], False
        )
        for name in features.implied:
            index = features.index(name)
            rows = np.flatnonzero((codes[:, index] == UNKNOWN) & (codes[:, 0] != UNKNOWN))
            if len(rows):
                cells = np.asarray(stays.frame[features.fields[index].columns[0]], object)
                rows = rows[pd.isna(cells[rows])]
                codes[rows, index] = self._implied_codes[name][codes[rows, 0]]
        return codes

    def set_items(self, codes: np.ndarray, rows: np.ndarray, items: np.ndarray) -> None:
        """Puts items into these rows of the `codes`, with what follows from each."""
        features = self.workdir.features
        codes[rows, 0] = items
        categories = self.place_table.categories if self.place_table else {}
        for name, of_items in (self._implied_codes | categories).items():
            codes[rows, features.index(name)] = of_items[items]

    def items(self) -> pd.DataFrame:
        """By id, each item's stays in the data, its commonest region, and any name."""
        counts, region_field = self.count_tables([REFIT_FOLD]), self.workdir.features.region
        regions = pd.Series([None] * counts.item_count, dtype=object)
        if region_field:
            commonest = top_per_row(counts.by_region[1:].T, 1).tocoo()
            regions.iloc[commonest.row] = self.vocabularies[region_field].decode(commonest.col + 1)
        table = pd.DataFrame({"stays": counts.stays, "region": regions})
        table = table[1:].set_axis(self.vocabularies[ITEM].values.rename("id"))
        listed = self.places.frame.reindex(table.index) if self.places else table[[]]
        if REGION in listed:
            table["region"] = table["region"].fillna(listed[REGION])
        return table.join(listed.filter([NAME]))

    def names(self) -> dict[str, str]:
        """The names that the places have, by id."""
        frame = self.places.frame if self.places else pd.DataFrame()
        return dict(frame[NAME].dropna().reset_index().to_numpy()) if NAME in frame else {}

    def models(self) -> list[FoldModel]:
        """Loads each model's weights."""
        run, models = self.workdir, []
        sizes = {name: len(vocabulary) for name, vocabulary in self.vocabularies.items()}
        module = build_model(run.config, run.features, tuple(sizes.values()))
        for fold in self.held_out_folds:
            member = run.refit() if self.is_refit else fold
            weights, featurizer = run.weights(member), None
            if any(size != len(weights.counts[name]) for name, size in sizes.items()):
                raise JaxtripError(f"{run.path} is damaged: its vocabularies and weights differ")
            if weights.reranker is not None:
                counts = self._pruned_counts(member, fold)
                by_counts = CountFeaturizer(counts, run.features, self.vocabularies)
                is_offered = offered_with(self.place_table, weights.counts[ITEM])
                featurizer = Featurizer(by_counts, is_offered, self.place_table, weights.traveller)
            models.append(FoldModel(module, weights, featurizer))
        return models

    @functools.cached_property
    def _implied_codes(self) -> dict[str, np.ndarray]:
        features, count = self.workdir.features, len(self.vocabularies[ITEM])
        return {n: implied_codes(features, n, self.stay_table, count) for n in features.implied}

    def _pruned_counts(self, member: int | Refit, fold: int) -> PrunedCounts:
        try:
            return self.workdir.pruned_counts(member)
        except DamageError:  # A run of format 1 has none.
            log.info(
                "%s has no stored counts, so it loads slowly until it is trained again",
                describe_folds([member]),
            )
            return PrunedCounts.of(self.count_tables([fold]))

    def __str__(self) -> str:
        folds = describe_folds(self.folds)
        return f"the refit after {folds}" if self.is_refit else folds
