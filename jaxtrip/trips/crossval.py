"""Steps a group of folds through an epoch together, on all the devices."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from jaxtrip.core.devices import Grid
from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.sampling import Proposal
from jaxtrip.trips.batching import Batch, Batcher
from jaxtrip.trips.config import FOLDS, LONGEST_CONTEXT, Config
from jaxtrip.trips.dataset import Dataset
from jaxtrip.trips.features import ITEM
from jaxtrip.trips.loss import position_weights, sample_size
from jaxtrip.trips.model import TripModel
from jaxtrip.trips.plan import plan_for
from jaxtrip.trips.step import Fold, State, Stepper


class CrossValidator:
    """Holds the data on the devices and the compiled steps, for one group after another."""

    def __init__(
        self,
        dataset: Dataset,
        config: Config,
        fold_count: int,
        devices: Sequence[Any],
        served: Sequence[int] = range(FOLDS),
    ) -> None:
        stays, model = dataset.stays, TripModel(config, dataset.features, dataset.sizes)
        self.batcher = Batcher(stays.starts, stays.lengths - 1, dataset.folds, config, served)
        self.plan = plan_for(model, self.batcher.shapes, devices[0])
        self.grid = Grid.for_folds(fold_count, devices, self.plan.folds_per_device)
        self._dataset = dataset
        self._stepper = Stepper(model, self.plan.blocking, self.batcher.steps_per_epoch)
        self._stays = self.grid.share(dataset.codes)
        self._run = self.grid.map(self._stepper.run)
        self._initial_state = jax.jit(self._stepper.initial_state)

    def start(self, folds: Sequence[int], states: Sequence[State] | None = None) -> None:
        """Puts a group on the devices, afresh or from saved states."""
        self._folds = folds
        self._constants = self.grid.stack([self._describe(fold) for fold in folds])
        self._state = self.grid.stack(states or [self._first_state(fold) for fold in folds])

    def run_epoch(self, epoch: int, advance: Callable[[int], None]) -> list[State]:
        """Each fold's state afterwards, on the host, with its mean loss over the epoch."""
        self._state = self._state._replace(loss=self.grid.stack([np.float32(0)]))
        running = 0
        for stacks in zip(*(self.batcher.epoch(fold, epoch) for fold in self._folds), strict=True):
            # The next batches are made while the device works on the last ones.
            batches, count = [batch for batch, _ in stacks], stacks[0][1]
            self.wait(epoch)
            advance(running)
            self.dispatch(batches, count)
            running = count * len(self._folds)
        self.wait(epoch)
        advance(running)
        states = self.grid.unstack(self._state, len(self._folds))
        return [own._replace(loss=own.loss / self.batcher.steps_per_epoch) for own in states]

    def dispatch(self, batches: Sequence[Batch], count: int) -> None:
        """Starts on the first `count` of each fold's stack of batches."""
        own = self._constants, self.grid.stack(batches)
        self._state = self._run(self._state, own, (self._stays, self.grid.share(np.int32(count))))

    def wait(self, epoch: int) -> None:
        for fold, loss in zip(self._folds, np.ravel(self._state.loss), strict=False):
            require_finite(loss, fold, epoch)

    def _first_state(self, fold: int) -> State:
        state, legacy = self._initial_state(fold), self._dataset.legacy
        return state._replace(params=legacy.start(fold, state.params)) if legacy else state

    def _describe(self, fold: int) -> Fold:
        lengths = self.batcher.training_lengths(fold)
        # Scaled by the epoch and not by the batch, so a target weighs the same in any batch.
        weights = position_weights(
            lengths[lengths > 0], LONGEST_CONTEXT, self._stepper.model.config
        )
        counts = self._dataset.counts(fold)
        negatives = sample_size(self._stepper.model)
        proposal = Proposal.of_counts(counts[ITEM], negatives) if negatives else None
        weights *= self.batcher.steps_per_epoch
        return Fold(np.int32(fold), counts, weights, proposal)


def require_finite(values: np.ndarray, fold: int, epoch: int) -> None:
    if not np.isfinite(values).all():
        raise JaxtripError(
            f"the loss of fold {fold} turned NaN in epoch {epoch}; any earlier epochs are saved. "
            "The usual cause is a learning_rate that is too high"
        )
