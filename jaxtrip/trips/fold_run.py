"""One fold's side of training: validation, the weights to keep, and what is saved."""

import functools
from collections.abc import Callable

import jax
import numpy as np
from jaxtyping import PyTree

from jaxtrip.trips.calibration import fit_prior
from jaxtrip.trips.counts import Tallies
from jaxtrip.trips.crossval import require_finite
from jaxtrip.trips.dataset import Dataset
from jaxtrip.trips.prior import Witness
from jaxtrip.trips.scoring import Scorer
from jaxtrip.trips.step import State
from jaxtrip.trips.validation import Validation
from jaxtrip.trips.workdir import Workdir


class FoldRun:
    def __init__(self, run: Workdir, dataset: Dataset, fold: int) -> None:
        self._run, self._dataset, self.fold = run, dataset, fold
        self._model, self._counts = run.model(dataset.vocabularies), dataset.counts(fold)
        parts = "model", "training", "validation"
        saved = run.restore(fold, *parts) if run.epochs_done(fold) else {}
        self._kept: PyTree = saved.get("model")
        # A prior is fitted once, on the last epoch's weights.
        keep_last = run.config.schedule == "one_cycle" or run.config.count_prior
        self._validation = Validation(dataset, fold, saved.get("validation"), keep_last)
        self.saved_state = State(**saved["training"], loss=np.float32(0)) if saved else None

    def finish_epoch(self, state: State) -> Callable[[], None]:
        """Validates now, and returns the saving, which may overlap the next epoch."""
        run, dataset, validation = self._run, self._dataset, self._validation
        weights, epoch = {"params": state.params, "counts": self._counts}, validation.epochs + 1
        for array in jax.tree.leaves(state.params):
            require_finite(array, self.fold, epoch)
        tallies = Tallies(run.routes(), [self.fold]) if epoch == run.config.epochs else None
        if tallies and run.config.count_prior:
            witness = Witness(tallies, dataset.features)
            prior, rank = fit_prior(self._model, weights, witness, dataset, self.fold)
            weights = weights | {"prior": prior}
        else:
            rank = functools.partial(Scorer(self._model, [weights]).rank, dataset.codes)
        if validation.add_epoch(float(state.loss), rank):
            self._kept = weights
        parts = {"model": self._kept, "validation": validation.record}
        if not tallies:
            parts["training"] = {"params": state.params, "moments": state.moments}
        out_of_fold = validation.out_of_fold(tallies) if tallies else None
        return functools.partial(run.save, self.fold, parts, validation.curve(), out_of_fold)

    @property
    def latest(self) -> np.ndarray:
        """The last epoch's loss, accuracy and MRR."""
        return self._validation.record["curve"][-1]
