"""One model's side of training: validation, the weights to keep, and what is saved."""

import functools
from collections.abc import Callable

import jax
import numpy as np
import pandas as pd
from jaxtyping import PyTree

from jaxtrip.trips.calibration import fit_prior
from jaxtrip.trips.config import K
from jaxtrip.trips.counts import Tallies
from jaxtrip.trips.crossval import require_finite
from jaxtrip.trips.dataset import Dataset
from jaxtrip.trips.folds import EVERYTHING, Refit
from jaxtrip.trips.scoring import Member, Scorer
from jaxtrip.trips.step import State
from jaxtrip.trips.validation import Validation
from jaxtrip.trips.witness import Witness
from jaxtrip.trips.workdir import Workdir


class FoldRun:
    def __init__(self, run: Workdir, dataset: Dataset, fold: int) -> None:
        self._run, self._dataset, self.fold = run, dataset, fold
        self._model, self._counts = run.model(dataset.vocabularies), dataset.counts(fold)
        parts = "model", "training", "validation"
        saved = run.restore(fold, *parts) if run.epochs_done(fold) else {}
        self._kept: PyTree = saved.get("model")
        keep_last = run.config.keeps_last_epoch
        self._validation = Validation(dataset, fold, saved.get("validation"), keep_last)
        self.saved_state = _saved_state(saved)

    def finish_epoch(self, state: State) -> Callable[[], None]:
        """Validates now, and returns the saving, which may overlap the next epoch."""
        run, dataset, validation = self._run, self._dataset, self._validation
        epoch = validation.epochs + 1
        weights = _weights(state, self._counts, self.fold, epoch)
        tallies = Tallies(run.routes(), [self.fold]) if epoch == run.config.epochs else None
        member = Member(self._model, weights)
        if tallies and run.config.count_prior:
            member = member._replace(witness=Witness(tallies, dataset.features))
            prior, rank = fit_prior(member, dataset, self.fold)
            weights = weights | {"prior": prior}
        else:
            rank = functools.partial(Scorer([member]).rank, dataset.coded)
        if validation.add_epoch(float(state.loss), rank):
            self._kept = weights
        parts = {"model": self._kept, "validation": validation.record}
        if not tallies:
            parts["training"] = {"params": state.params, "moments": state.moments}
        out_of_fold = validation.out_of_fold(tallies) if tallies else None
        return functools.partial(run.save, self.fold, parts, validation.curve(), out_of_fold)

    @property
    def latest(self) -> dict[str, float]:
        loss, accuracy, _ = self._validation.record["curve"][-1]
        return {"loss": loss, f"validation accuracy@{K}": accuracy}


class RefitRun:
    """It holds nothing out, so it takes its epochs from the folds and its prior from the first."""

    fold = EVERYTHING

    def __init__(self, run: Workdir, dataset: Dataset, refit: Refit) -> None:
        self._run, self._counts, self._refit = run, dataset.counts(self.fold), refit
        saved = run.restore(refit, "training", "curve") if run.epochs_done(refit) else {}
        self._losses = saved["curve"]["loss"] if saved else np.zeros(0)
        self.saved_state = _saved_state(saved)

    def finish_epoch(self, state: State) -> Callable[[], None]:
        self._losses = np.append(self._losses, state.loss)
        epoch = len(self._losses)
        weights = _weights(state, self._counts, self.fold, epoch)
        parts = {"model": weights, "curve": {"loss": self._losses}}
        if epoch < self._refit.epochs:
            parts["training"] = {"params": state.params, "moments": state.moments}
        elif self._run.config.count_prior:
            weights["prior"] = self._run.restore(self._refit.folds[0], "model")["model"]["prior"]
        curve = pd.DataFrame({"epoch": np.arange(epoch) + 1, "loss": self._losses})
        return functools.partial(self._run.save, self._refit, parts, curve)

    @property
    def latest(self) -> dict[str, float]:
        return {"loss": self._losses[-1]}


def _saved_state(saved: PyTree) -> State | None:
    return State(**saved["training"], loss=np.float32(0)) if saved else None


def _weights(state: State, counts: PyTree, fold: int, epoch: int) -> PyTree:
    for array in jax.tree.leaves(state.params):
        require_finite(array, fold, epoch)
    return {"params": state.params, "counts": counts}
