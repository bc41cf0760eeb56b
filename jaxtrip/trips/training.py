"""From data and a config to a trained workdir."""

import concurrent.futures
import contextlib
import functools
import re
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import jax
import pandas as pd

from jaxtrip.core import checkpoints
from jaxtrip.core.cluster import Cluster, meeting
from jaxtrip.core.devices import mention_unused_gpu
from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.files import PathLike
from jaxtrip.core.progress import Progress, also_logging_to, log
from jaxtrip.data.schema import Columns
from jaxtrip.data.tables import Source
from jaxtrip.trips.config import Config
from jaxtrip.trips.crossval import CrossValidator
from jaxtrip.trips.dataset import Dataset, load_dataset
from jaxtrip.trips.fold_run import FoldRun, RefitRun
from jaxtrip.trips.folds import EVERYTHING, FoldChoice, name_folds, parse_folds
from jaxtrip.trips.inheritance import going_on, load_with_legacy
from jaxtrip.trips.recommender import Recommender
from jaxtrip.trips.workdir import Workdir, default_path


def train(
    data: Source,
    config: Config | None = None,
    *,
    columns: Columns | None = None,
    fold: FoldChoice = 0,
    refit: bool | None = None,
    init_from: PathLike | None = None,
    workdir: PathLike | None = None,
    label: str | None = None,
    cluster: Cluster | None = None,
) -> Recommender:
    """Trains the chosen folds, or goes on with them, and returns the workdir's ensemble.

    Args:
        data: A frame of stays, a CSV or Parquet file, or a folder of the challenge's files.
        config: The settings; the paper's by default.
        columns: Those of a session log, unless they are session_id, step and item_id.
        fold: 3, [0, 1] or "all".
        refit: Then trains one model on every trip, which answers in the folds' place. By default
            only if the config has `refit_lone_fold` and just one fold is finished.
        init_from: A trained workdir to go on from, which gives the default config and columns.
        workdir: Where the run is kept; by default under runs/, named from the data and config.
        label: The start of that default name.
        cluster: Spreads the folds over several processes that make this same call.
    """
    earlier = None if init_from is None else Workdir.open(Path(init_from).expanduser())
    config = config or (going_on(earlier) if earlier else Config())
    folds, schema = parse_folds(fold), columns.schema() if columns else None
    if config.split == "time" and folds != [0]:
        raise JaxtripError("a split by time has only fold 0")
    if earlier:
        dataset = load_with_legacy(data, config, schema or earlier.schema, earlier)
    else:
        dataset = load_dataset(data, config, schema)
    config = config.sized_for(len(dataset.folds), len(dataset.moves))
    if workdir is None:
        workdir = default_path(label or _label(data), dataset, config)
    run = Workdir.prepare(Path(workdir).expanduser(), dataset, config)
    with contextlib.ExitStack() as stack:
        with meeting(cluster) as (process, processes):
            peers = [fold for place, fold in enumerate(folds) if place % processes != process]
            folds = folds[process::processes]
            stack.enter_context(run.claiming(folds))
        stack.enter_context(also_logging_to(run.log_file))
        log.info(
            f"{run.data['trips']:,} trips, {run.data['stays']:,} stays, "
            f"{dataset.sizes[0] - 1:,} values of %s; workdir %s",
            run.schema.item,
            run.path,
        )
        for number in folds:
            checkpoints.set_aside_damaged(run.folder(number))
            if done := run.epochs_done(number):
                log.info("fold %d: resuming from epoch %d of %d", number, done, config.epochs)
        if unfinished := sorted(set(folds) - set(run.finished_folds())):
            _train_folds(run, dataset, unfinished, peers)
    while _still_training(run, peers):
        time.sleep(1)
    if refit is None:
        refit = config.refit_lone_fold and len(run.finished_folds()) == 1
    if refit and process == 0:
        _refit(run, dataset)
    return Recommender(run)


def _refit(run: Workdir, dataset: Dataset) -> None:
    refit = run.refit()
    with run.claiming([refit]), also_logging_to(run.log_file):
        checkpoints.set_aside_damaged(run.folder(refit))
        if epochs := range(run.epochs_done(refit) + 1, refit.epochs + 1):
            validator = CrossValidator(dataset, run.config, 1, jax.local_devices(), [EVERYTHING])
            with Progress("refitting", len(epochs) * validator.batcher.steps_per_epoch) as progress:
                group = [RefitRun(run, dataset, refit)]
                _train_group(validator, group, name_folds([refit]), epochs, progress, lambda: None)


def _train_folds(
    run: Workdir, dataset: Dataset, folds: Sequence[int], peers: Sequence[int]
) -> None:
    mention_unused_gpu()
    validator = CrossValidator(dataset, run.config, len(folds), jax.local_devices())
    grid, last = validator.grid, run.config.epochs
    log.info(
        "compiling for %d %s, %d fold(s) at a time, decoder in %s",
        *(len(grid.devices), grid.devices[0].platform.upper(), grid.size),
        validator.plan.blocking.dtype,
    )
    done = {fold: run.epochs_done(fold) for fold in folds}
    steps = sum(last - epochs for epochs in done.values()) * validator.batcher.steps_per_epoch
    with Progress("training", steps) as progress:
        # Only folds that have come equally far can go on together.
        for epochs in sorted(set(done.values()), reverse=True):
            level = [fold for fold in folds if done[fold] == epochs]
            for start in range(0, len(level), grid.size):
                together = level[start : start + grid.size]
                group = [FoldRun(run, dataset, fold) for fold in together]
                after_epoch = functools.partial(_still_training, run, peers)
                left = range(epochs + 1, last + 1)
                _train_group(validator, group, name_folds(together), left, progress, after_epoch)


def _train_group(
    validator: CrossValidator,
    group: Sequence[FoldRun | RefitRun],
    name: str,
    epochs: range,
    progress: Progress,
    after_epoch: Callable[[], object],
) -> None:
    folds = [own.fold for own in group]
    validator.start(folds, [own.saved_state for own in group if own.saved_state])
    with concurrent.futures.ThreadPoolExecutor(max_workers=1) as saver:
        saving: list[concurrent.futures.Future] = []
        for epoch in epochs:
            states = validator.run_epoch(epoch, progress.advance)
            saves = [own.finish_epoch(state) for own, state in zip(group, states, strict=True)]
            for earlier in saving:
                earlier.result()
            saving = [saver.submit(save) for save in saves]
            means = pd.DataFrame([own.latest for own in group]).mean()
            figures = ", ".join(f"{figure} {mean:.4f}" for figure, mean in means.items())
            progress.say(f"{name}, epoch {epoch}/{epochs[-1]}: {figures}")
            after_epoch()
        for last in saving:
            last.result()


def _still_training(run: Workdir, peers: Sequence[int]) -> bool:
    """Whether other processes are at work on their folds. One that has died is an error."""
    idle = [fold for fold in peers if not run.is_claimed(fold)]
    if lost := sorted(set(idle) - set(run.finished_folds())):
        raise JaxtripError(
            f"the process for {name_folds(lost)} has stopped, or does not share {run.path}. "
            "Finished epochs are saved: run the same command again to resume"
        )
    return len(idle) < len(peers)


def _label(data: Source) -> str:
    if isinstance(data, pd.DataFrame):
        return "frame"
    return re.sub(r"[^\w-]+", "_", Path(data).resolve().name.split(".")[0])[:40] or "data"
