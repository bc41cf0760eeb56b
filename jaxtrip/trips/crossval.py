"""Steps a group of folds through an epoch together, on all the devices."""

from collections.abc import Callable, Sequence

import jax
import numpy as np

from jaxtrip.core.devices import Grid
from jaxtrip.core.errors import JaxtripError
from jaxtrip.trips.batching import Batcher
from jaxtrip.trips.dataset import Dataset
from jaxtrip.trips.loss import position_weights
from jaxtrip.trips.step import Fold, State, Stepper


class CrossValidator:
    """Holds the data on the devices and the compiled steps, for one group after another."""

    def __init__(self, dataset: Dataset, batcher: Batcher, stepper: Stepper, grid: Grid) -> None:
        self._dataset, self._batcher, self._grid = dataset, batcher, grid
        self._config = stepper.model.config
        self._stays = grid.share(dataset.codes)
        self._run = grid.map(stepper.run)
        self._initial_state = jax.jit(stepper.initial_state)

    def start(self, folds: Sequence[int], states: Sequence[State] | None = None) -> None:
        """Puts a group on the devices, afresh or from saved states."""
        self._folds = folds
        self._constants = self._grid.stack([self._describe(fold) for fold in folds])
        self._state = self._grid.stack(states or [self._initial_state(fold) for fold in folds])

    def run_epoch(self, epoch: int, advance: Callable[[int], None]) -> list[State]:
        """Each fold's state afterwards, on the host, with its mean loss over the epoch."""
        grid, folds = self._grid, self._folds
        self._state = self._state._replace(loss=grid.stack([np.float32(0)]))
        for stacks in zip(*(self._batcher.epoch(fold, epoch) for fold in folds), strict=True):
            count = stacks[0][1]
            own = self._constants, grid.stack([batches for batches, _ in stacks])
            shared = self._stays, grid.share(np.int32(count))
            # The next batches are ready before this waits for the last ones.
            self._check_loss(epoch)
            self._state = self._run(self._state, own, shared)
            advance(count * len(folds))
        self._check_loss(epoch)
        steps = self._batcher.steps_per_epoch
        return [
            own._replace(loss=own.loss / steps) for own in grid.unstack(self._state, len(folds))
        ]

    def _describe(self, fold: int) -> Fold:
        targets = self._dataset.stays.lengths - 1
        trained = targets[self._dataset.folds != fold]
        # Scaled by the epoch and not by the batch, so a target weighs the same in any batch.
        weights = position_weights(trained, targets.max(), self._config)
        return Fold(
            np.int32(fold), self._dataset.counts(fold), weights * self._batcher.steps_per_epoch
        )

    def _check_loss(self, epoch: int) -> None:
        losses = np.ravel(self._state.loss)
        for fold, loss in zip(self._folds, losses, strict=False):
            require_finite(loss, fold, epoch)


def require_finite(values: np.ndarray, fold: int, epoch: int) -> None:
    if not np.isfinite(values).all():
        raise JaxtripError(
            f"the loss of fold {fold} turned NaN in epoch {epoch}; any earlier epochs are saved. "
            "The usual cause is a learning_rate that is too high"
        )
