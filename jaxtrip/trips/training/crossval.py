"""Steps a group of folds through an epoch together, on all the devices."""

from collections.abc import Callable, Sequence

import jax
import numpy as np

from jaxtrip.core.numerics.sampling import Proposal
from jaxtrip.core.runs.devices import FoldGrid
from jaxtrip.core.runs.epochs import require_finite
from jaxtrip.trips.config import FOLDS, MAX_CONTEXT, Config
from jaxtrip.trips.inputs.batching import Batch, Batcher
from jaxtrip.trips.inputs.dataset import Dataset
from jaxtrip.trips.inputs.features import ITEM
from jaxtrip.trips.model.examples import position_weights
from jaxtrip.trips.model.extensions import build_model
from jaxtrip.trips.model.loss import sample_size
from jaxtrip.trips.model.weights import FieldCounts
from jaxtrip.trips.training.device_plan import plan_for
from jaxtrip.trips.training.step import FoldConstants, TrainState, TrainStep
from jaxtrip.trips.training.warm_start import WarmStart


class CrossValidator:
    """Holds the data on the devices and the compiled steps, for each group of folds in turn."""

    def __init__(
        self,
        dataset: Dataset,
        config: Config,
        fold_count: int,
        devices: Sequence[jax.Device],
        shaped_for: Sequence[int] = range(FOLDS),
        warm_start: WarmStart | None = None,
    ) -> None:
        """`fold_count` folds will be trained in all. `shaped_for` is as for `Batcher`."""
        stays = dataset.stays
        self.dataset, self._warm_start = dataset, warm_start
        self.model = build_model(config, dataset.features, dataset.sizes)
        self.batcher = Batcher(stays.starts, stays.lengths - 1, dataset.folds, config, shaped_for)
        self.plan = plan_for(self.model, self.batcher.shapes, devices[0])
        self.grid = FoldGrid.for_folds(fold_count, devices, self.plan.folds_per_device)
        step = TrainStep(self.model, self.plan.blocking, self.batcher.steps_per_epoch)
        self._stays = self.grid.replicate(dataset.codes)
        self._run_steps = self.grid.map(step.run)
        self._initial_state = jax.jit(step.initial_state)

    def counts(self, fold: int) -> FieldCounts:
        """How often the fold has seen each code, in this data or before a warm start."""
        counts = self.dataset.counts(fold)
        return self._warm_start.merged_counts(fold, counts) if self._warm_start else counts

    def start(self, folds: Sequence[int], states: Sequence[TrainState] | None = None) -> None:
        """Puts a group on the devices, afresh or from saved states."""
        self._folds = folds
        self._constants = self.grid.stack([self._constants_of(fold) for fold in folds])
        self._state = self.grid.stack(states or [self._first_state(fold) for fold in folds])

    def run_epoch(self, epoch: int, advance: Callable[[int], None]) -> list[TrainState]:
        """Each fold's state afterwards, on the host, with its mean loss over the epoch."""
        self._state = self._state._replace(loss=self.grid.stack([np.float32(0)]))
        steps_under_way = 0
        for stacks in zip(*(self.batcher.epoch(fold, epoch) for fold in self._folds), strict=True):
            # These batches were made while the device worked on the last ones.
            batches, count = [batch for batch, _ in stacks], stacks[0][1]
            self.wait(epoch)
            advance(steps_under_way)
            self.dispatch(batches, count)
            steps_under_way = count * len(self._folds)
        self.wait(epoch)
        advance(steps_under_way)
        states = self.grid.unstack(self._state, len(self._folds))
        return [state._replace(loss=state.loss / self.batcher.steps_per_epoch) for state in states]

    def dispatch(self, batches: Sequence[Batch], count: int) -> None:
        """Starts on the first `count` of each fold's stack of batches, and does not wait."""
        per_fold = self._constants, self.grid.stack(batches)
        shared = self._stays, self.grid.replicate(np.int32(count))
        self._state = self._run_steps(self._state, per_fold, shared)

    def wait(self, epoch: int) -> None:
        """Waits for the devices, and stops if a fold has diverged."""
        for fold, loss in zip(self._folds, np.ravel(self._state.loss), strict=False):
            require_finite(loss, epoch, f"the loss of fold {fold}")

    def _first_state(self, fold: int) -> TrainState:
        state = self._initial_state(fold)
        if self._warm_start is None:
            return state
        return state._replace(params=self._warm_start.merged_params(fold, state.params))

    def _constants_of(self, fold: int) -> FoldConstants:
        lengths, counts = self.batcher.training_lengths(fold), self.counts(fold)
        # Scaled by the epoch and not by the batch, so a target weighs the same in any batch.
        weights = position_weights(lengths[lengths > 0], MAX_CONTEXT, self.model.config)
        weights *= self.batcher.steps_per_epoch
        negatives = sample_size(self.model)
        proposal = Proposal.of_counts(np.asarray(counts[ITEM]), negatives) if negatives else None
        return FoldConstants(fold, counts, weights, proposal)
