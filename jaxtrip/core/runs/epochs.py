"""The epoch loop of trips and hotels: train, save, report."""

import concurrent.futures
import contextlib
import importlib
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.progress import Progress

SECONDS_BETWEEN_SAVES = 30.0
_SHARE_SAVING = 0.1


class EpochResult(NamedTuple):
    """What one epoch of training hands to the loop."""

    metrics: Mapping[str, float]
    save: Callable[[], None] | None
    """Writes the epoch's checkpoint. It is None for a run that is kept only in memory."""
    ends_run: bool = False


class BackgroundSaver(contextlib.AbstractContextManager["BackgroundSaver"]):
    """Saves while the next epochs train: a tenth of the time at most, but every half minute.

    The latest epoch is saved at the end of the block, even after an error or Ctrl-C.
    """

    def __init__(self) -> None:
        self._thread = concurrent.futures.ThreadPoolExecutor(max_workers=1)
        # Slow imports hold the interpreter, so they had better overlap compiling than training.
        self._under_way = self._thread.submit(_import_writers)
        self._unsaved: Callable[[], None] | None = None
        self._due, self._epochs = 0.0, 0

    def __call__(self, save: Callable[[], None]) -> bool:
        """Takes an epoch's `save`, which must not read arrays that the next epoch changes."""
        self._unsaved, self._epochs = save, self._epochs + 1
        if self._epochs == 2:  # From its second line on, a run has an epoch to resume from.
            self._under_way.result()
        if time.monotonic() >= self._due:
            self._under_way.result()
            self._unsaved, self._due = None, time.monotonic() + SECONDS_BETWEEN_SAVES
            self._under_way = self._thread.submit(self._timed, save)
        return True

    def __exit__(self, *_: object) -> None:
        with self._thread:
            self._under_way.result()
        if self._unsaved:
            self._unsaved()

    def _timed(self, save: Callable[[], None]) -> None:
        started = time.monotonic()
        try:
            save()
        except BaseException:
            self._due = 0  # The next epoch's end raises it.
            raise
        self._due = min(self._due, started + (time.monotonic() - started) / _SHARE_SAVING)


def _import_writers() -> None:
    for name in ("orbax.checkpoint", "tensorboardX"):
        importlib.import_module(name)


def run_epochs(
    train_epoch: Callable[[int], EpochResult],
    epochs: range,
    progress: Progress,
    saver: Callable[[Callable[[], None]], bool],
    label: str = "",
) -> None:
    """Calls `train_epoch` with each epoch's number.

    Args:
        train_epoch: Trains for one epoch.
        epochs: The epochs that remain, counted from 1.
        progress: Gets the lines about epochs.
        saver: Calls each epoch's `save` if it is due, and says whether the epoch gets a line.
        label: The start of that line, such as "fold 3".
    """
    prefix = f"{label}, " if label else ""
    for epoch in epochs:
        metrics, save, ends_run = train_epoch(epoch)
        if save and saver(save):
            figures = ", ".join(f"{name} {value:.4f}" for name, value in metrics.items())
            progress.say(f"{prefix}epoch {epoch}/{epochs[-1]}: {figures}")
        if ends_run:
            return


def require_finite(
    values: ArrayLike, epoch: int, what: str = "the loss", setting: str = "learning_rate"
) -> None:
    """Stops a run that has diverged, before its state can be saved, and names the `setting`."""
    if not np.isfinite(values).all():
        raise JaxtripError(
            f"{what} turned NaN in epoch {epoch}; what was saved before is kept. "
            f"The usual cause is a {setting} that is too high"
        )
