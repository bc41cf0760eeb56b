"""The epoch loop of trips and hotels: train, save, report."""

import concurrent.futures
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.progress import Progress


class EpochResult(NamedTuple):
    """What one epoch of training hands to the loop."""

    metrics: Mapping[str, float]
    save: Callable[[], None] | None
    """Writes the epoch's checkpoint. It is None for a run that is kept only in memory."""


def run_epochs(
    train_epoch: Callable[[int], EpochResult],
    epochs: range,
    progress: Progress,
    *,
    label: str = "",
    seconds_between_saves: float = 0,
    save_in_background: bool = False,
) -> None:
    """Calls `train_epoch` with each epoch's number, and saves and logs its result when due.

    Args:
        train_epoch: Trains for one epoch.
        epochs: The epochs that remain, counted from 1.
        progress: Gets one line for each epoch that is saved.
        label: The start of that line, such as "fold 3".
        seconds_between_saves: Epochs that end sooner after the last save are not saved.
        save_in_background: Lets a save overlap the next epoch, so `save` must not read arrays
            that the next epoch changes. Every save has ended when this function does.
    """
    prefix, saved_at = f"{label}, " if label else "", time.monotonic()
    with concurrent.futures.ThreadPoolExecutor(max_workers=1) as background:
        pending: concurrent.futures.Future[None] | None = None
        for epoch in epochs:
            metrics, save = train_epoch(epoch)
            if save is None or time.monotonic() - saved_at < seconds_between_saves:
                continue
            if pending:
                pending.result()
            if save_in_background:
                pending = background.submit(save)
            else:
                save()
            figures = ", ".join(f"{name} {value:.4f}" for name, value in metrics.items())
            progress.say(f"{prefix}epoch {epoch}/{epochs[-1]}: {figures}")
            saved_at = time.monotonic()
        if pending:
            pending.result()


def require_finite(
    values: ArrayLike, epoch: int, what: str = "the loss", setting: str = "learning_rate"
) -> None:
    """Stops a run that has diverged, before its state can be saved, and names the `setting`."""
    if not np.isfinite(values).all():
        raise JaxtripError(
            f"{what} turned NaN in epoch {epoch}; what was saved before is kept. "
            f"The usual cause is a {setting} that is too high"
        )
