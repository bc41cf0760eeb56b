"""Which of a workdir's models answer."""

import dataclasses
import functools

import pandas as pd

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.numerics.sparse import top_per_row
from jaxtrip.core.progress import log
from jaxtrip.trips.config import FOLDS
from jaxtrip.trips.inference.scoring import FoldModel
from jaxtrip.trips.inputs.encoding import Vocabularies
from jaxtrip.trips.inputs.features import ITEM
from jaxtrip.trips.inputs.folds import REFIT_FOLD, describe_folds
from jaxtrip.trips.model.extensions import build_model
from jaxtrip.trips.reranking.counts import CountTables
from jaxtrip.trips.reranking.features import CountFeaturizer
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
        return cls(workdir, workdir.vocabularies(), finished or started, is_refit)

    @property
    def held_out_folds(self) -> list[int]:
        """For each model, the fold whose trips it has not trained on."""
        return [REFIT_FOLD] if self.is_refit else self.folds

    @functools.cached_property
    def stay_table(self) -> pd.DataFrame:
        """The workdir's, read once."""
        return self.workdir.stay_table()

    def items(self) -> pd.DataFrame:
        """By id, each item's stays in the data and its commonest region, if it has one."""
        counts, region_field = (
            CountTables(self.stay_table, [REFIT_FOLD]),
            self.workdir.features.region,
        )
        regions = pd.Series([None] * counts.item_count, dtype=object)
        if region_field:
            commonest = top_per_row(counts.by_region[1:].T, 1).tocoo()
            regions.iloc[commonest.row] = self.vocabularies[region_field].decode(commonest.col + 1)
        table = pd.DataFrame({"stays": counts.stays, "region": regions})
        return table[1:].set_axis(self.vocabularies[ITEM].values.rename("id"))

    def models(self) -> list[FoldModel]:
        """Loads each model's weights."""
        run, models = self.workdir, []
        sizes = {name: len(vocabulary) for name, vocabulary in self.vocabularies.items()}
        module = build_model(run.config, run.features, tuple(sizes.values()))
        for fold in self.held_out_folds:
            weights, featurizer = run.weights(run.refit() if self.is_refit else fold), None
            if any(size != len(weights.counts[name]) for name, size in sizes.items()):
                raise JaxtripError(f"{run.path} is damaged: its vocabularies and weights differ")
            if weights.reranker is not None:
                counts = CountTables(self.stay_table, [fold])
                featurizer = CountFeaturizer(counts, run.features, self.vocabularies)
            models.append(FoldModel(module, weights, featurizer))
        return models

    def __str__(self) -> str:
        folds = describe_folds(self.folds)
        return f"the refit after {folds}" if self.is_refit else folds
