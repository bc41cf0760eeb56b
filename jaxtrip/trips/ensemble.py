"""Which of a workdir's models answer."""

import dataclasses
import functools
from pathlib import Path

import pandas as pd

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.progress import log
from jaxtrip.core.sparse import largest
from jaxtrip.trips.config import FOLDS
from jaxtrip.trips.counts import Tallies
from jaxtrip.trips.features import ITEM, Vocabularies
from jaxtrip.trips.folds import EVERYTHING, name_folds
from jaxtrip.trips.scoring import Member
from jaxtrip.trips.witness import Witness
from jaxtrip.trips.workdir import Workdir


@dataclasses.dataclass(frozen=True, eq=False)
class Ensemble:
    """The refit of the finished folds; else those folds; else the best weights so far."""

    workdir: Workdir
    vocabularies: Vocabularies
    folds: list[int]
    is_refit: bool

    @classmethod
    def of(cls, workdir: Workdir) -> "Ensemble":
        started = [fold for fold in range(FOLDS) if workdir.epochs_done(fold)]
        finished = workdir.finished_folds()
        if not started:
            raise JaxtripError(f"{workdir.path} holds no checkpoint: train into it first")
        if unfinished := sorted(set(started) - set(finished)):
            use = "left out" if finished else "using the best so far"
            log.info("%s unfinished: %s", name_folds(unfinished), use)
        refit = workdir.refit() if finished else None
        is_refit = refit is not None and workdir.epochs_done(refit) == refit.epochs
        return cls(workdir, workdir.vocabularies(), finished or started, is_refit)

    @property
    def holding_out(self) -> list[int]:
        """For each member, the fold whose trips it has not trained on."""
        return [EVERYTHING] if self.is_refit else self.folds

    @functools.cached_property
    def routes(self) -> pd.DataFrame:
        return self.workdir.routes()

    def items(self) -> pd.DataFrame:
        """By id, each item's stays in the data and its commonest region, if it has one."""
        tallies, region = Tallies(self.routes, [EVERYTHING]), self.workdir.features.region
        regions = largest(tallies.by_region[1:].T, 1).tocoo()
        table = pd.DataFrame({"stays": tallies.stays, "region": None}, dtype=object).astype(
            {"stays": int}
        )
        if region:
            table.iloc[regions.row, 1] = self.vocabularies[region].decode(regions.col + 1)
        return table[1:].set_axis(self.vocabularies[ITEM].values.rename("id"))

    def members(self) -> list[Member]:
        run, members = self.workdir, []
        for fold in self.holding_out:
            weights = run.restore(run.refit() if self.is_refit else fold, "model")["model"]
            _require_fit(self.vocabularies, weights["counts"], run.path)
            counted = "prior" in weights
            witness = Witness(Tallies(self.routes, [fold]), run.features) if counted else None
            members.append(Member(run.model(self.vocabularies), weights, witness))
        return members

    def __str__(self) -> str:
        return "the refit after " * self.is_refit + name_folds(self.folds)


def _require_fit(vocabularies: Vocabularies, counts: dict, path: Path) -> None:
    if any(len(own) != len(counts[name]) for name, own in vocabularies.items()):
        raise JaxtripError(f"{path} is damaged: its vocabularies and weights differ")
