"""The files that follow from a fold's checkpoint and the data. Whichever is lacking is written."""

import numpy as np
import pandas as pd

from jaxtrip.core.errors import DamageError
from jaxtrip.core.progress import log
from jaxtrip.core.runs.workdir import is_damaged
from jaxtrip.trips.inputs.dataset import Dataset
from jaxtrip.trips.inputs.folds import REFIT_FOLD, Refit, describe_folds
from jaxtrip.trips.reranking.pruned import PrunedCounts
from jaxtrip.trips.training.validation import Validation, ValidationState
from jaxtrip.trips.workdir import Workdir


def complete_fold(run: Workdir, dataset: Dataset, fold: int) -> None:
    """For a finished fold, whose lock the caller holds."""

    def validation() -> Validation:
        saved = run.restore(fold, "validation")["validation"]
        return Validation(dataset, fold, run.config.k, ValidationState(**saved))

    if _lacks_curve(run, fold):
        _rewrite_curve(run, fold, validation().curve())
    if run.config.count_prior:
        stored_counts(run, fold)
    if is_damaged(lambda: run.out_of_fold(fold)):
        log.info("fold %d: scoring the baselines", fold)
        run.save_out_of_fold(fold, validation().out_of_fold(run.count_tables([fold])))


def complete_refit(run: Workdir, refit: Refit) -> None:
    """For a finished refit, whose lock the caller holds."""
    if _lacks_curve(run, refit):
        _rewrite_curve(run, refit, loss_curve(run.restore(refit, "curve")["curve"]["loss"]))
    if run.config.count_prior:
        stored_counts(run, refit)


def stored_counts(run: Workdir, fold: int | Refit) -> PrunedCounts:
    """What a fold's reranker reads. It is counted and saved only if the workdir lacks it."""
    try:
        return run.pruned_counts(fold)
    except DamageError:
        held_out = REFIT_FOLD if isinstance(fold, Refit) else fold
        counts = PrunedCounts.of(run.count_tables([held_out]))
    run.save_pruned_counts(fold, counts)
    return counts


def loss_curve(losses: np.ndarray) -> pd.DataFrame:
    """The curve of a refit, which has no validation scores."""
    return pd.DataFrame({"epoch": np.arange(len(losses)) + 1, "loss": losses})


def _lacks_curve(run: Workdir, fold: int | Refit) -> bool:
    return is_damaged(lambda: run.curve(fold)) or not run.tensorboard_folder(fold).exists()


def _rewrite_curve(run: Workdir, fold: int | Refit, curve: pd.DataFrame) -> None:
    run.save_curve(fold, curve, 0 if run.tensorboard_folder(fold).exists() else len(curve))
    log.info("%s: wrote its curve again from the checkpoint", describe_folds([fold]))
