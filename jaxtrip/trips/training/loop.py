"""From data and a config to a trained workdir."""

import contextlib
import os
import re
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import jax
import pandas as pd

from jaxtrip.core.errors import JaxtripError, is_out_of_device_memory
from jaxtrip.core.files import PathLike
from jaxtrip.core.memory import release_memory
from jaxtrip.core.progress import Progress, log, log_to_file, phase
from jaxtrip.core.runs import checkpoints, locks
from jaxtrip.core.runs.accelerators import warn_if_gpu_unused
from jaxtrip.core.runs.cluster import Cluster, distributed_init
from jaxtrip.core.runs.epochs import BackgroundSaver, EpochResult, run_epochs
from jaxtrip.core.runs.outputs import source_marks
from jaxtrip.core.runs.workdir import RUN
from jaxtrip.core.threads import in_threads
from jaxtrip.data import challenge
from jaxtrip.data.io.tables import Source
from jaxtrip.data.schema import Columns
from jaxtrip.trips.config import FOLDS, training_sizes
from jaxtrip.trips.inputs.dataset import Dataset
from jaxtrip.trips.inputs.folds import REFIT_FOLD, FoldChoice, describe_folds, parse_folds
from jaxtrip.trips.model.weights import Params
from jaxtrip.trips.recommender import Recommender
from jaxtrip.trips.training.crossval import CrossValidator
from jaxtrip.trips.training.fold_files import complete_fold, complete_refit
from jaxtrip.trips.training.fold_run import FoldRun, RefitRun
from jaxtrip.trips.training.setup import ConfigChoice, set_up
from jaxtrip.trips.training.warm_start import WarmStart
from jaxtrip.trips.workdir import Workdir, default_path

_OUT_OF_MEMORY = (
    "the device has too little free memory even for one fold; what was saved is kept. Stop other "
    "programs that use it, or try --softmax=sampled or a smaller --batch_size in a new workdir"
)


@phase("preparing")
def train(
    data: Source,
    config: ConfigChoice = None,
    *,
    columns: Columns | None = None,
    places: Source | None = None,
    fold: FoldChoice = 0,
    refit: bool | None = None,
    init_from: PathLike | None = None,
    workdir: PathLike | None = None,
    label: str | None = None,
    cluster: Cluster | None = None,
) -> Recommender:
    """Trains a model of trips. The same call again resumes, or opens the finished run.

    Args:
        data: A frame or file of stays, or a folder of the challenge's files.
        config: The settings, or the name of a preset. By default that is "paper" for the
            challenge's columns and "best" for any others, and a dict changes some of its settings.
        columns: Those that do not have their usual names.
        places: A frame or file with each item's id and any of its name, coordinates, region and
            further categories or numbers.
        fold: Which of the ten folds to train: 3, [0, 1] or "all".
        refit: Whether to then train one model on every trip, which answers in the folds' place.
            By default only if the config has `refit_lone_fold` and just one fold is finished.
        init_from: A trained workdir to start from. Its columns, and any settings that `config`
            does not name, carry over.
        workdir: Where the run is kept. By default it is under runs/, named from data and config.
        label: The start of that default name.
        cluster: Spreads the folds over several processes that make this same call.

    Returns:
        The recommender of all that is finished in the workdir.

    Example:
        >>> world = jaxtrip.generate(scale=0.002)
        >>> config = jaxtrip.Config(width=16, epochs=2)
        >>> model = jaxtrip.train(world.train, config, workdir="runs/mine")
        >>> best = jaxtrip.train("bookings.csv", "best")  # doctest: +SKIP
    """
    earlier = None if init_from is None else Workdir.open(init_from)
    is_stored = workdir is not None and (Path(workdir).expanduser() / RUN).exists()
    stored, folds = Workdir.open(workdir) if workdir and is_stored else None, parse_folds(fold)
    dataset, config, warm_start = set_up(data, config, columns, places, folds, earlier, stored)

    inherited = warm_start.inherited if warm_start else None
    if workdir is None:
        workdir = default_path(label or _label_of(data), dataset, config, inherited)
    marks = source_marks([*challenge.tables_in(data), places])
    run = Workdir.prepare(Path(workdir).expanduser(), dataset, config, inherited, marks)
    with contextlib.ExitStack() as stack:
        with distributed_init(cluster) as process:
            local_folds = folds[process.number :: process.total]
            stack.enter_context(run.lock(local_folds))
        stack.enter_context(log_to_file(run.log_file))
        peer_folds = [fold for fold in folds if fold not in local_folds]
        _train_folds(run, dataset, warm_start, local_folds, peer_folds)
    while _peers_are_training(run, peer_folds):
        time.sleep(1)
    if process.number == 0:
        _complete_other_folds(run, dataset, folds)

    if refit is None:
        refit = config.refit_lone_fold and len(run.finished_folds()) == 1
    if config.refit_epochs and not refit and not config.refit_lone_fold:
        log.info("refit_epochs is not used, since there is no --refit")
    if process.number == 0 and (refit or run.epochs_done(run.refit()) == run.refit().epochs):
        _train_refit(run, dataset, warm_start)
    return Recommender(run.path)


def _train_folds(
    run: Workdir,
    dataset: Dataset,
    warm_start: WarmStart | None,
    folds: Sequence[int],
    peer_folds: Sequence[int],
) -> None:
    last = training_sizes(run.config).epochs
    size = f"{run.data.trips:,} trips, {run.data.stays:,} stays, {dataset.sizes[0] - 1:,} values"
    log.info("%s of %s; workdir %s", size, run.schema.item, run.path)
    for fold in folds:
        checkpoints.quarantine_damaged(run.folder(fold))
        if done := run.epochs_done(fold):
            log.info("fold %d: resuming from epoch %d of %d", fold, done, last)
        if done == last:
            complete_fold(run, dataset, fold)
    if not (unfinished := [fold for fold in folds if run.epochs_done(fold) < last]):
        return

    warn_if_gpu_unused()
    devices = jax.local_devices()
    validator = CrossValidator(
        dataset, run.config, len(unfinished), devices, range(FOLDS), warm_start, run.keep_plan
    )
    while True:
        try:
            return _train_in_groups(run, validator, unfinished, peer_folds)
        except Exception as error:
            if not is_out_of_device_memory(error):
                raise
            if validator.grid.per_device == 1:
                raise JaxtripError(_OUT_OF_MEMORY) from error
        # Outside the handler, whose traceback would keep the failed group's arrays alive.
        log.info("the device ran out of memory: going on with fewer folds at a time")
        validator.arrange(validator.grid.per_device // 2)


def _train_in_groups(
    run: Workdir, validator: CrossValidator, folds: Sequence[int], peer_folds: Sequence[int]
) -> None:
    grid, last = validator.grid, training_sizes(run.config).epochs
    log.info(
        f"compiling for {len(grid.devices)} {grid.devices[0].platform.upper()}, "
        f"{grid.size} fold(s) at a time, products in {validator.step.model.plan.dtype}"
    )
    epochs_done = {fold: done for fold in folds if (done := run.epochs_done(fold)) < last}
    steps = sum(last - done for done in epochs_done.values()) * validator.batcher.steps_per_epoch
    with Progress("training", steps) as progress:
        # Only folds that have come equally far can be stepped together.
        for done in sorted(set(epochs_done.values()), reverse=True):
            level = [fold for fold in epochs_done if epochs_done[fold] == done]
            for start in range(0, len(level), grid.size):
                together = level[start : start + grid.size]
                _train_group(
                    validator,
                    [FoldRun(run, validator, fold) for fold in together],
                    range(done + 1, last + 1),
                    progress,
                    describe_folds(together),
                    check_peers=lambda: _peers_are_training(run, peer_folds),
                )
                list(in_threads(lambda fold: complete_fold(run, validator.dataset, fold), together))


def _complete_other_folds(run: Workdir, dataset: Dataset, folds: Sequence[int]) -> None:
    """Mends the files of folds that earlier commands finished, since the report reads them too."""
    for fold in set(run.finished_folds()) - set(folds):
        if not run.is_locked(fold):
            with locks.lock(run.folder(fold), None):
                complete_fold(run, dataset, fold)


def _train_refit(run: Workdir, dataset: Dataset, warm_start: WarmStart | None) -> None:
    refit = run.refit()
    release_memory()
    with run.lock([refit]), log_to_file(run.log_file):
        checkpoints.quarantine_damaged(run.folder(refit))
        if epochs := range(run.epochs_done(refit) + 1, refit.epochs + 1):
            devices = jax.local_devices()
            validator = CrossValidator(
                dataset,
                run.config,
                1,
                devices,
                [REFIT_FOLD],
                warm_start,
                run.keep_plan,
                refit.folds[0] if run.config.refit_epochs else None,
            )
            params = run.weights(refit.folds[0]).params if run.config.refit_epochs else None
            with Progress("refitting", len(epochs) * validator.batcher.steps_per_epoch) as progress:
                group = [RefitRun(run, validator, refit)]
                _train_group(validator, group, epochs, progress, describe_folds([refit]), params)
        complete_refit(run, refit)


def _train_group(
    validator: CrossValidator,
    group: Sequence[FoldRun | RefitRun],
    epochs: range,
    progress: Progress,
    label: str,
    params: Params | None = None,
    check_peers: Callable[[], object] = lambda: None,
) -> None:
    saved_states = [member.saved_state for member in group if member.saved_state]
    validator.start([member.fold for member in group], saved_states, params)

    def train_epoch(epoch: int) -> EpochResult:
        check_peers()
        states = [state for member in group if (state := member.unscored_state(epoch))]
        if len(states) < len(group):
            states = validator.run_epoch(epoch, progress.advance)
        with phase("validating"):
            pairs = list(zip(group, states, strict=True))
            results = list(in_threads(lambda pair: pair[0].finish_epoch(pair[1], epoch), pairs))

        def save_all() -> None:
            list(in_threads(lambda result: result.save and result.save(), results))

        means = pd.DataFrame([result.metrics for result in results]).mean()
        return EpochResult({str(name): mean for name, mean in means.items()}, save_all)

    with BackgroundSaver() as saver:
        run_epochs(train_epoch, epochs, progress, saver, label)


def _peers_are_training(run: Workdir, peer_folds: Sequence[int]) -> bool:
    """Whether other processes are at work on their folds. One that has died is an error."""
    idle = [fold for fold in peer_folds if not run.is_locked(fold)]
    if lost := sorted(set(idle) - set(run.finished_folds())):
        raise JaxtripError(
            f"the process for {describe_folds(lost)} has stopped, or does not share {run.path}. "
            "Finished epochs are saved: run the same command again to resume"
        )
    return len(idle) < len(peer_folds)


def _label_of(data: Source) -> str:
    if not isinstance(data, str | os.PathLike):
        return "frame"
    stem = Path(data).resolve().name.split(".")[0]
    return re.sub(r"[^\w-]+", "_", stem)[:40] or "data"
