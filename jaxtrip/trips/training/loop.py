"""From data and a config to a trained workdir."""

import contextlib
import os
import re
import time
from collections.abc import Sequence
from pathlib import Path

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.files import PathLike
from jaxtrip.core.progress import log, log_to_file, phase
from jaxtrip.core.runs import locks
from jaxtrip.core.runs.cluster import Cluster, connected, distributed_init
from jaxtrip.core.runs.outputs import source_marks
from jaxtrip.core.runs.workdir import RUN
from jaxtrip.data import challenge
from jaxtrip.data.io.tables import Source
from jaxtrip.data.schema import Columns
from jaxtrip.trips.config import Config
from jaxtrip.trips.inputs.dataset import Dataset
from jaxtrip.trips.inputs.folds import FoldChoice, describe_folds, parse_folds
from jaxtrip.trips.recommender import Recommender
from jaxtrip.trips.training.fold_files import complete_fold
from jaxtrip.trips.training.setup import ConfigChoice, Setup, set_up
from jaxtrip.trips.training.stopping import OnEpoch
from jaxtrip.trips.training.trainer import Trainer
from jaxtrip.trips.workdir import Workdir, default_path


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
    on_epoch: OnEpoch | None = None,
) -> Recommender:
    """Trains a model of trips. The same call again resumes, or opens the finished run.

    With more `epochs`, it goes on training in the same workdir.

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
        cluster: Spreads the folds, or a fold's batches, over processes that make this same call.
        on_epoch: Is given the `EpochScores` of each epoch of each fold. If it returns True, that
            fold ends there, ready to answer. If it raises an exception, so does `train`.

    Returns:
        The recommender of all that is finished in the workdir.

    Example:
        >>> world = jaxtrip.generate(scale=0.002)
        >>> config = jaxtrip.Config(width=16, epochs=2)
        >>> model = jaxtrip.train(world.train, config, workdir="runs/mine")
        >>> best = jaxtrip.train("bookings.csv", "best")  # doctest: +SKIP
    """
    folds = parse_folds(fold)
    if on_epoch is not None and not callable(on_epoch):
        raise JaxtripError(f"on_epoch must be a function, not {on_epoch!r:.60}")
    with contextlib.ExitStack() as connection, contextlib.ExitStack() as held:
        with contextlib.ExitStack() as joining:
            process = joining.enter_context(distributed_init(cluster))
            is_joint = len(folds) < process.total
            if cluster and is_joint:
                joining.close()
                connection.enter_context(connected(cluster, process))
            earlier = None if init_from is None else Workdir.open(init_from)
            is_stored = workdir is not None and (Path(workdir).expanduser() / RUN).exists()
            stored = Workdir.open(workdir) if workdir and is_stored else None
            setup = set_up(data, config, columns, places, folds, earlier, stored)
            run = _prepare(setup, workdir, label or _label_of(data), data, places)
            trainer = Trainer(run, setup.dataset, setup.warm_start, is_joint, on_epoch)
            if is_joint and process.number:
                trainer.follow()
                connection.close()
                return _recommender(run, trainer.devices_used)
            local_folds = folds if is_joint else folds[process.number :: process.total]
            held.enter_context(run.lock(local_folds))  # Before any peer can look for the locks.

        peer_folds = [fold for fold in folds if fold not in local_folds]
        with log_to_file(run.log_file):
            size = f"{run.data.trips:,} trips, {run.data.stays:,} stays"
            items = f"{setup.dataset.sizes[0] - 1:,} values of {run.schema.item}"
            log.info("%s, %s; workdir %s", size, items, run.path)
            if stored:
                _say_if_lengthened(stored.config, run.config)
            trainer.train_folds(local_folds, lambda: _peers_are_training(run, peer_folds))
        held.close()
        while _peers_are_training(run, peer_folds):
            time.sleep(1)
        if process.number == 0:
            _complete_other_folds(run, setup.dataset, folds)
            _refit_if_due(run, trainer, refit)
            trainer.dismiss_followers()
    # Processes with folds of their own are taken to have as many devices as this one.
    return _recommender(run, trainer.devices_used * (1 if is_joint else process.total))


def _say_if_lengthened(before: Config, now: Config) -> None:
    if before.epochs == now.epochs:
        return
    rate = "The rate is constant, so it ends as one run of that length would"
    if now.schedule != "constant":
        rate = (
            f"The rate is annealed: it returns to where a run of {now.epochs} epochs has it by "
            "now, and falls to 0 again, so the result differs from such a run's"
        )
    log.info("the run had %s epochs, and now has %s. %s", before.epochs, now.epochs, rate)


def _recommender(run: Workdir, devices_used: int) -> Recommender:
    model = Recommender(run.path)
    model.devices_used = devices_used
    return model


def _prepare(
    setup: Setup, workdir: PathLike | None, label: str, data: Source, places: Source | None
) -> Workdir:
    dataset, config, warm_start = setup
    inherited = warm_start.inherited if warm_start else None
    if workdir is None:
        workdir = default_path(label, dataset, config, inherited)
    marks = source_marks([*challenge.tables_in(data), places])
    return Workdir.prepare(Path(workdir).expanduser(), dataset, config, inherited, marks)


def _refit_if_due(run: Workdir, trainer: Trainer, is_wanted: bool | None) -> None:
    config, refit = run.config, run.refit()
    if is_wanted is None:
        is_wanted = config.refit_lone_fold and len(refit.folds) == 1
    if config.refit_epochs and not is_wanted and not config.refit_lone_fold:
        log.info("refit_epochs is not used, since there is no --refit")
    if is_wanted or run.epochs_done(refit) == refit.epochs:
        with run.lock([refit]), log_to_file(run.log_file):
            trainer.train_refit(refit)


def _complete_other_folds(run: Workdir, dataset: Dataset, folds: Sequence[int]) -> None:
    """Mends the files of folds that earlier commands finished, since the report reads them too."""
    for fold in set(run.finished_folds()) - set(folds):
        if not run.is_locked(fold):
            with locks.lock(run.folder(fold), None):
                complete_fold(run, dataset, fold)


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
