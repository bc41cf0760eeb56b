"""What follows each epoch of one model: validation, choosing the weights to keep, and saving."""

import functools

import jax
import numpy as np
import pandas as pd

from jaxtrip.core.runs.epochs import EpochResult, require_finite
from jaxtrip.trips.config import DEFAULT_K, keeps_last_epoch
from jaxtrip.trips.inference.scoring import FoldModel, Scorer
from jaxtrip.trips.inputs.folds import REFIT_FOLD, Refit
from jaxtrip.trips.model.weights import FieldCounts, Weights
from jaxtrip.trips.reranking.counts import CountTables
from jaxtrip.trips.reranking.features import CountFeaturizer
from jaxtrip.trips.training.crossval import CrossValidator
from jaxtrip.trips.training.reranker_fit import fit_reranker
from jaxtrip.trips.training.step import TrainState
from jaxtrip.trips.training.validation import RankFunction, Validation, ValidationState
from jaxtrip.trips.workdir import Workdir


class FoldRun:
    """A fold in training, which resumes from its checkpoint if it has one."""

    def __init__(self, run: Workdir, validator: CrossValidator, fold: int) -> None:
        self.fold, self._run, self._dataset = fold, run, validator.dataset
        self._module, self._counts = validator.model, validator.counts(fold)
        self.saved_state, self._best_weights, validated = None, None, None
        if run.epochs_done(fold):
            saved = run.restore(fold, "model", "training", "validation")
            self.saved_state = TrainState.from_stored(saved["training"])
            self._best_weights = Weights.from_stored(saved["model"])
            validated = ValidationState(**saved["validation"])
        self._validation = Validation(self._dataset, fold, validated, keeps_last_epoch(run.config))

    def finish_epoch(self, state: TrainState, epoch: int) -> EpochResult:
        """Validates now. The saving that it returns may overlap the next epoch."""
        run, validation, is_last = self._run, self._validation, epoch == self._run.config.epochs
        weights = _finite_weights(state, self._counts, self.fold, epoch)
        count_tables = CountTables(run.stay_table(), [self.fold]) if is_last else None
        weights, rank = self._ranking(weights, count_tables if run.config.count_prior else None)
        if validation.add_epoch(float(state.loss), rank) or self._best_weights is None:
            self._best_weights = weights

        parts = {"model": self._best_weights.to_stored(), "validation": vars(validation.state)}
        if not is_last:
            parts["training"] = state.to_stored()
        out_of_fold = validation.out_of_fold(count_tables) if count_tables else None
        loss, accuracy, _ = validation.state.curve[-1]
        return EpochResult(
            metrics={"loss": loss, f"validation accuracy@{DEFAULT_K}": accuracy},
            save=functools.partial(run.save, self.fold, parts, validation.curve(), out_of_fold),
        )

    def _ranking(
        self, weights: Weights, rerank_by: CountTables | None
    ) -> tuple[Weights, RankFunction]:
        """The weights, with a new reranker if it is given counts, and how to validate them."""
        dataset = self._dataset
        if rerank_by is None:
            scorer = Scorer([FoldModel(self._module, weights)])
            return weights, functools.partial(scorer.rank, dataset.encoded)
        featurizer = CountFeaturizer(rerank_by, dataset.features, dataset.vocabularies)
        params, rank = fit_reranker(
            FoldModel(self._module, weights, featurizer), dataset, self.fold
        )
        return weights._replace(reranker=params), rank


class RefitRun:
    """The refit in training. It holds nothing out, so it borrows the first fold's reranker."""

    fold = REFIT_FOLD

    def __init__(self, run: Workdir, validator: CrossValidator, refit: Refit) -> None:
        self._run, self._counts, self._refit = run, validator.counts(self.fold), refit
        self.saved_state, self._losses = None, np.zeros(0)
        if run.epochs_done(refit):
            saved = run.restore(refit, "training", "curve")
            self.saved_state = TrainState.from_stored(saved["training"])
            self._losses = saved["curve"]["loss"]

    def finish_epoch(self, state: TrainState, epoch: int) -> EpochResult:
        """Returns the saving, which may overlap the next epoch."""
        run, is_last = self._run, epoch == self._refit.epochs
        self._losses = np.append(self._losses, state.loss)
        weights = _finite_weights(state, self._counts, self.fold, epoch)
        if is_last and run.config.count_prior:
            weights = weights._replace(reranker=run.weights(self._refit.folds[0]).reranker)
        parts = {"model": weights.to_stored(), "curve": {"loss": self._losses}}
        if not is_last:
            parts["training"] = state.to_stored()
        curve = pd.DataFrame({"epoch": np.arange(epoch) + 1, "loss": self._losses})
        save = functools.partial(run.save, self._refit, parts, curve)
        return EpochResult({"loss": self._losses[-1]}, save)


def _finite_weights(state: TrainState, counts: FieldCounts, fold: int, epoch: int) -> Weights:
    for array in jax.tree.leaves(state.params):
        require_finite(array, epoch, f"the loss of fold {fold}")
    return Weights(state.params, counts)
