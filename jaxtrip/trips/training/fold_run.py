"""What follows each epoch of one model: validation, choosing the weights to keep, and saving."""

import functools
import shutil

import jax
import numpy as np
import optax

from jaxtrip.core.memory import release_memory
from jaxtrip.core.progress import log
from jaxtrip.core.runs import checkpoints
from jaxtrip.core.runs.epochs import EpochResult, require_finite
from jaxtrip.trips.config import keeps_last_epoch
from jaxtrip.trips.inference.decoder import FoldModel
from jaxtrip.trips.inference.scoring import Scorer
from jaxtrip.trips.inputs.features import ITEM
from jaxtrip.trips.inputs.folds import REFIT_FOLD, Refit
from jaxtrip.trips.model.weights import FieldCounts, Weights
from jaxtrip.trips.reranking.features import CountFeaturizer
from jaxtrip.trips.reranking.featurizer import Featurizer, offered_with
from jaxtrip.trips.training.crossval import CrossValidator
from jaxtrip.trips.training.fold_files import loss_curve, stored_counts
from jaxtrip.trips.training.reranker_fit import fit_reranker, fit_traveller
from jaxtrip.trips.training.step import TrainState
from jaxtrip.trips.training.stopping import OnEpoch, reason_to_stop
from jaxtrip.trips.training.validation import Validation, ValidationState
from jaxtrip.trips.workdir import Workdir

_UNSCORED = "unscored"
"""The folder that holds a fold's last epoch while its reranker is fitted."""


class FoldRun:
    """A fold in training, which resumes from its checkpoint if it has one."""

    first_params = None

    def __init__(self, run: Workdir, validator: CrossValidator, fold: int) -> None:
        self.fold, self._run, self._dataset = fold, run, validator.dataset
        self._module, self._counts = validator.model, validator.counts(fold)
        self.saved_state, self._best_weights, validated = None, None, None
        if run.epochs_done(fold):
            saved = run.restore(fold, "model", "training", "validation")
            self.saved_state = TrainState.from_stored(saved["training"])
            self._best_weights = Weights.from_stored(saved["model"])
            validated = ValidationState(**saved["validation"])
        self._validation = Validation(
            self._dataset, fold, run.config.k, validated, keeps_last_epoch(run.config)
        )
        self._unscored = run.folder(fold) / _UNSCORED

    def unscored_state(self, epoch: int) -> TrainState | None:
        """The state after this epoch, if an earlier command trained it and then failed."""
        checkpoints.quarantine_damaged(self._unscored)
        if epoch != self._run.config.epochs or epoch not in checkpoints.saved_epochs(
            self._unscored
        ):
            return None
        saved = checkpoints.restore(self._unscored, epoch)
        return TrainState.from_stored(saved["training"])._replace(loss=saved["curve"]["loss"][0])

    def validate(self, state: TrainState, epoch: int) -> None:
        """Scores the epoch, and keeps its weights if they are the best so far."""
        weights = _finite_weights(state, self._counts, self.fold, epoch)
        # Validation may keep `rank`, which must not keep a scorer's copy of the table.
        model, stays = FoldModel(self._module, weights), self._dataset.encoded
        is_best = self._validation.add_epoch(
            float(state.loss), lambda prefixes, k: Scorer([model]).rank(stays, prefixes, k)
        )
        if is_best or self._best_weights is None:
            self._best_weights = weights

    def ends_with(self, epoch: int, on_epoch: OnEpoch | None) -> bool:
        """Whether the epoch that was just validated is its last."""
        config = self._run.config
        reason = reason_to_stop(self.fold, self._validation.curve(), config.patience, on_epoch)
        if reason and epoch != config.epochs:
            log.info("fold %d ends with epoch %d: %s", self.fold, epoch, reason)
        return bool(reason) or epoch == config.epochs

    def finish_epoch(self, state: TrainState, epoch: int, is_last: bool) -> EpochResult:
        """The saving that it returns may overlap the next epoch."""
        run, curve, weights = self._run, self._validation.curve(), self._best_weights
        assert weights is not None
        loss, accuracy = curve[["loss", "accuracy"]].iloc[-1]
        figures = {"loss": loss, f"validation accuracy@{run.config.k}": accuracy}
        if is_last and run.config.count_prior:
            if epoch == run.config.epochs and epoch not in checkpoints.saved_epochs(self._unscored):
                unscored = {"training": state.to_stored(), "curve": {"loss": np.ravel(state.loss)}}
                checkpoints.save(self._unscored, epoch, unscored)
            weights, figures["with the reranker"] = self._with_reranker(weights)
        # The last epoch keeps its state too, for a later command with more epochs.
        parts = {"model": weights.to_stored(), "training": state.to_stored()}
        validated = self._validation.snapshot(is_last)

        def save() -> None:
            run.save_fold(self.fold, parts | {"validation": vars(validated())}, curve, is_last)
            if is_last:
                shutil.rmtree(self._unscored, ignore_errors=True)

        return EpochResult(figures, save, is_last)

    def _with_reranker(self, weights: Weights) -> tuple[Weights, float]:
        """Also the validation accuracy with it."""
        dataset, weights = self._dataset, Weights(weights.params, weights.counts)
        log.info("fold %d: fitting the reranker", self.fold)
        counts = stored_counts(self._run, self.fold)
        release_memory()
        is_offered = offered_with(dataset.place_table, weights.counts[ITEM])
        traveller = fit_traveller(dataset, self.fold, is_offered, self._run.config.seed)
        by_counts = CountFeaturizer(counts, dataset.features, dataset.vocabularies)
        featurizer = Featurizer(by_counts, is_offered, dataset.place_table, traveller)
        params, rank = fit_reranker(
            FoldModel(self._module, weights, featurizer), dataset, self.fold
        )
        release_memory()
        accuracy = self._validation.use_reranked(rank)
        release_memory()
        return weights._replace(reranker=params, traveller=traveller), accuracy


class RefitRun:
    """The refit in training. It holds nothing out, so it borrows the first fold's reranker."""

    fold = REFIT_FOLD

    def __init__(self, run: Workdir, validator: CrossValidator, refit: Refit) -> None:
        self._run, self._counts, self._refit = run, validator.counts(self.fold), refit
        self.saved_state, self._losses = None, np.zeros(0)
        self.first_params = run.weights(refit.folds[0]).params if run.config.refit_epochs else None
        if run.epochs_done(refit):
            saved = run.restore(refit, "training", "curve")
            self.saved_state = TrainState.from_stored(saved["training"])
            self._losses = saved["curve"]["loss"]

    def unscored_state(self, epoch: int) -> None:
        """There is none, since nothing comes between its epochs and their saving."""

    def validate(self, state: TrainState, epoch: int) -> None:
        """It has no trips to score."""

    def ends_with(self, epoch: int, on_epoch: OnEpoch | None) -> bool:
        """It runs for as long as the folds have chosen."""
        return epoch == self._refit.epochs

    def finish_epoch(self, state: TrainState, epoch: int, is_last: bool) -> EpochResult:
        """Returns the saving, which may overlap the next epoch."""
        run = self._run
        self._losses = np.append(self._losses, state.loss)
        weights = _finite_weights(state, self._counts, self.fold, epoch)
        if is_last and run.config.count_prior:
            weights = run.weights(self._refit.folds[0])._replace(
                params=weights.params, counts=weights.counts
            )
        parts = {"model": weights.to_stored(), "curve": {"loss": self._losses}}
        if not is_last:
            parts["training"] = state.to_stored()
        save = functools.partial(run.save, self._refit, parts, loss_curve(self._losses))
        return EpochResult({"loss": self._losses[-1]}, save, is_last)


def _finite_weights(state: TrainState, counts: FieldCounts, fold: int, epoch: int) -> Weights:
    require_finite(_sum(state.params), epoch, f"the loss of fold {fold}")
    return Weights(state.params, counts)


_sum = jax.jit(optax.tree.sum)
