"""Trains a workdir's folds and its refit, on this process's devices or on a whole cluster's."""

import enum
import functools
from collections.abc import Callable, Sequence

import jax
import pandas as pd

from jaxtrip.core.errors import JaxtripError, is_out_of_device_memory
from jaxtrip.core.memory import release_memory
from jaxtrip.core.progress import Progress, log, phase
from jaxtrip.core.runs import checkpoints, locks
from jaxtrip.core.runs.accelerators import warn_if_gpu_unused
from jaxtrip.core.runs.cluster import broadcast, holds_everywhere
from jaxtrip.core.runs.epochs import BackgroundSaver, EpochResult, run_epochs
from jaxtrip.core.threads import in_threads
from jaxtrip.trips.config import training_sizes
from jaxtrip.trips.inputs.dataset import Dataset
from jaxtrip.trips.inputs.folds import REFIT_FOLD, Refit, describe_folds
from jaxtrip.trips.training.crossval import CrossValidator
from jaxtrip.trips.training.fold_files import complete_fold, complete_refit
from jaxtrip.trips.training.fold_run import FoldRun, RefitRun
from jaxtrip.trips.training.stopping import OnEpoch, is_out_of_patience
from jaxtrip.trips.training.warm_start import WarmStart
from jaxtrip.trips.workdir import Workdir

_OUT_OF_MEMORY = (
    "the device has too little free memory even for one fold; what was saved is kept. Stop other "
    "programs that use it, or try --softmax=sampled or a smaller --batch_size in a new workdir"
)
_Group = Sequence[FoldRun | RefitRun]


class _Order(enum.IntEnum):
    """What process 0 tells those that share its batches, with the number of a fold or an epoch."""

    START = enum.auto()
    EPOCH = enum.auto()
    FINISH = enum.auto()


class Trainer:
    """The caller holds the lock of whatever it is asked to train."""

    def __init__(
        self,
        run: Workdir,
        dataset: Dataset,
        warm_start: WarmStart | None,
        is_joint: bool,
        on_epoch: OnEpoch | None = None,
    ) -> None:
        """If it `is_joint`, each batch is split over a cluster, whose other processes `follow`."""
        self._run, self._dataset, self._warm_start = run, dataset, warm_start
        self._is_joint, self._on_epoch = is_joint, on_epoch
        self._ended: set[int] = set()
        """The folds that need no more epochs of this call."""
        self.devices_used = 0

    def train_folds(self, folds: Sequence[int], check_peers: Callable[[], object]) -> None:
        """Goes on from their checkpoints. `check_peers` is called before each epoch."""
        run, last = self._run, training_sizes(self._run.config).epochs
        for fold in folds:
            checkpoints.quarantine_damaged(run.folder(fold))
            done, is_finished = run.epochs_done(fold), run.is_finished(fold)
            if is_finished:
                complete_fold(run, self._dataset, fold)
            is_spent = is_finished and is_out_of_patience(run.curve(fold), run.config.patience)
            if is_spent and done < last:
                log.info("fold %d: out of patience at epoch %d; --patience=0 goes on", fold, done)
            elif done:
                log.info("fold %d: resuming from epoch %d of %d", fold, done, last)
            if is_spent or (is_finished and done == last):
                self._ended.add(fold)
            elif is_finished:
                self._prepare_to_go_on(fold)
        if unfinished := [fold for fold in folds if fold not in self._ended]:
            warn_if_gpu_unused()
            validator = self._validator(len(unfinished))
            _within_memory(
                validator, lambda: self._train_groups(validator, unfinished, check_peers)
            )

    def train_refit(self, refit: Refit) -> None:
        """Goes on from its checkpoint."""
        run = self._run
        release_memory()
        checkpoints.quarantine_damaged(run.folder(refit))
        if epochs := range(run.epochs_done(refit) + 1, refit.epochs + 1):
            validator = self._validator(1, refit)
            group, label = [RefitRun(run, validator, refit)], describe_folds([refit])
            with Progress("refitting", len(epochs) * validator.batcher.steps_per_epoch) as progress:
                _within_memory(
                    validator, lambda: self._train_group(validator, group, epochs, progress, label)
                )
        complete_refit(run, refit)

    def dismiss_followers(self) -> None:
        """Lets them return from `follow`."""
        self._tell(_Order.FINISH)

    @phase("training with process 0")
    def follow(self) -> None:
        """Takes its part of each step that process 0 takes. That one alone validates and saves."""
        while (message := broadcast(0, 0))[0] != _Order.FINISH:
            order, number = message
            if order == _Order.START:
                self._require_shared_workdir(number)
                run, refit = self._run, self._run.refit() if number == REFIT_FOLD else None
                validator = self._validator(1, refit)
                member = (
                    RefitRun(run, validator, refit) if refit else FoldRun(run, validator, number)
                )
                self._start(validator, [member])
            else:
                validator.run_epoch(number, lambda steps: None)

    def _prepare_to_go_on(self, fold: int) -> None:
        """Format 1 kept no state with the last epoch, which is therefore trained again."""
        run, done = self._run, self._run.epochs_done(fold)
        if "training" not in checkpoints.restore(run.folder(fold), done):
            run.reopen(fold)
            checkpoints.discard_after(run.folder(fold), done - 1)

    def _tell(self, order: _Order, number: int = 0) -> None:
        if self._is_joint:
            broadcast(order, number)
            if order == _Order.START:
                self._require_shared_workdir(number)

    def _require_shared_workdir(self, fold: int) -> None:
        """Whoever sees process 0's lock has the same data, settings and checkpoint."""
        run = self._run
        is_refit = fold == REFIT_FOLD and run.finished_folds()
        if not holds_everywhere(locks.is_locked(run.folder(run.refit() if is_refit else fold))):
            raise JaxtripError(
                f"the processes do not all share {run.path}. Give each the same data and "
                "settings, and a workdir on a file system that they share"
            )

    def _validator(self, fold_count: int, refit: Refit | None = None) -> CrossValidator:
        """A cluster takes one fold at a time, so that process 0 has all of its weights."""
        return CrossValidator(
            self._dataset,
            self._run.config,
            1 if self._is_joint else fold_count,
            jax.devices() if self._is_joint else jax.local_devices(),
            refit=refit,
            warm_start=self._warm_start,
            keep_plan=self._run.keep_plan,
        )

    def _train_groups(
        self, validator: CrossValidator, folds: Sequence[int], check_peers: Callable[[], object]
    ) -> None:
        run, grid, last = self._run, validator.grid, training_sizes(self._run.config).epochs
        split = f", each batch split over {grid.split}" if grid.split > 1 else ""
        log.info(
            f"compiling for {len(grid.devices)} {grid.devices[0].platform.upper()}, {grid.size} "
            f"fold(s) at a time{split}, products in {validator.step.model.plan.dtype}"
        )
        epochs_done = {fold: run.epochs_done(fold) for fold in folds}
        # Some may have ended early, before the device ran out of memory.
        epochs_done |= {n: last for n in folds if n in self._ended and run.is_finished(n)}
        epochs_left = sum(last - done for done in epochs_done.values())
        with Progress("training", epochs_left * validator.batcher.steps_per_epoch) as progress:
            # Only folds that have come equally far can be stepped together.
            for done in sorted(set(epochs_done.values()), reverse=True):
                level = [fold for fold in folds if epochs_done[fold] == done]
                for start in range(0, len(level), grid.size):
                    together = level[start : start + grid.size]
                    if epochs := range(done + 1, last + 1):
                        group = list(in_threads(lambda n: FoldRun(run, validator, n), together))
                        label = describe_folds(together)
                        self._train_group(validator, group, epochs, progress, label, check_peers)
                        del group
                    list(in_threads(lambda n: complete_fold(run, self._dataset, n), together))

    def _start(self, validator: CrossValidator, group: _Group) -> None:
        saved_states = [member.saved_state for member in group if member.saved_state]
        validator.start([member.fold for member in group], saved_states, group[0].first_params)
        self.devices_used = max(self.devices_used, len(validator.grid.devices))

    def _train_group(
        self,
        validator: CrossValidator,
        group: _Group,
        epochs: range,
        progress: Progress,
        label: str,
        check_peers: Callable[[], object] = lambda: None,
    ) -> None:
        latest: dict[int, EpochResult] = {}

        def train_epoch(epoch: int) -> EpochResult:
            check_peers()
            states = [state for member in group if (state := member.unscored_state(epoch))]
            if len(states) < len(group):
                self._tell(_Order.EPOCH, epoch)
                states = validator.run_epoch(epoch, progress.advance)
            # A fold that has ended is still stepped with its group, but no longer looked at.
            going = [n for n in range(len(group)) if n not in latest or not latest[n].ends_run]
            with phase("validating"):
                list(in_threads(lambda n: group[n].validate(states[n], epoch), going))
                ends = {n: group[n].ends_with(epoch, self._on_epoch) for n in going}
                results = in_threads(
                    lambda n: group[n].finish_epoch(states[n], epoch, ends[n]), going
                )
                for n, result in zip(going, results, strict=True):
                    latest[n] = result._replace(save=result.save and functools.cache(result.save))
            self._ended |= {group[n].fold for n in going if ends[n]}
            # The saver may skip this epoch, so each later one also saves the folds that have ended.
            saves = [result.save for result in latest.values() if result.save]

            def save_all() -> None:
                list(in_threads(lambda save: save(), saves))

            means = pd.DataFrame([latest[n].metrics for n in going]).mean()
            figures = {str(name): mean for name, mean in means.items()}
            return EpochResult(figures, save_all, all(ends.values()))

        with BackgroundSaver() as saver:
            self._tell(_Order.START, group[0].fold)
            self._start(validator, group)
            run_epochs(train_epoch, epochs, progress, saver, label)


def _within_memory(validator: CrossValidator, train: Callable[[], None]) -> None:
    """Each time that a device runs out of memory, goes on with half as many folds on it."""
    while True:
        try:
            return train()
        except Exception as error:
            if not is_out_of_device_memory(error):
                raise
            if validator.grid.per_device == 1:
                raise JaxtripError(_OUT_OF_MEMORY) from error
        # Outside the handler, whose traceback would keep the failed group's arrays alive.
        log.info("the device ran out of memory: going on with fewer folds at a time")
        validator.arrange(validator.grid.per_device // 2)
