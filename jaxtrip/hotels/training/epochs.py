"""A fit's epochs, which resume from a checkpoint."""

import dataclasses
import functools
import time
from collections.abc import Callable
from pathlib import Path

import jax
import numpy as np
from jaxtyping import PyTree

from jaxtrip.core.progress import Progress, log
from jaxtrip.core.runs import checkpoints
from jaxtrip.core.runs.epochs import SECONDS_BETWEEN_SAVES, EpochResult, require_finite, run_epochs

TrainEpoch = Callable[[PyTree, np.random.Generator], tuple[PyTree, float]]
"""From a state and the epoch's generator to the next state and the mean loss."""


@dataclasses.dataclass(eq=False)
class EpochRunner:
    """Runs a fit's epochs. Given a folder, it saves there every so often and resumes from there."""

    folder: Path | None = None
    seconds_between_saves: float = SECONDS_BETWEEN_SAVES
    losses: list[float] = dataclasses.field(default_factory=list)
    """The loss of each epoch so far."""

    def run(
        self,
        state: PyTree,
        count: int,
        seed: int,
        train_epoch: TrainEpoch,
        diverges_by: str = "learning_rate",
    ) -> PyTree:
        """Trains until `count` epochs are done, and returns the state as NumPy arrays.

        `diverges_by` is the setting to blame if the loss turns NaN.
        """
        state = jax.device_put(self._resumed(state, count))
        remaining, saved_at = range(len(self.losses) + 1, count + 1), time.monotonic()
        with Progress("fitting", len(remaining)) as progress:

            def next_epoch(epoch: int) -> EpochResult:
                nonlocal state
                # A generator for each epoch makes a resumed fit draw what an unbroken one does.
                state, loss = train_epoch(state, np.random.default_rng([seed, epoch]))
                require_finite(loss, epoch, setting=diverges_by)
                self.losses.append(float(loss))
                progress.advance(1)
                save = functools.partial(self._save, self.folder, state) if self.folder else None
                return EpochResult({"loss": loss}, save)

            def save_if_due(save: Callable[[], None]) -> bool:
                nonlocal saved_at
                if is_due := time.monotonic() - saved_at >= self.seconds_between_saves:
                    save()
                    saved_at = time.monotonic()
                return is_due

            run_epochs(next_epoch, remaining, progress, save_if_due)
        return jax.device_get(state)

    def _resumed(self, initial_state: PyTree, count: int) -> PyTree:
        if self.folder is None:
            return initial_state
        checkpoints.quarantine_damaged(self.folder)
        if not checkpoints.saved_epochs(self.folder):
            return initial_state
        saved = checkpoints.restore_latest(self.folder, ["state", "curve"])
        self.losses = saved["curve"]["loss"].tolist()
        log.info("resuming from epoch %d of %d", len(self.losses), count)
        return saved["state"]

    def _save(self, folder: Path, state: PyTree) -> None:
        parts = {"state": state, "curve": {"loss": np.array(self.losses)}}
        checkpoints.save(folder, len(self.losses), parts)
