"""Steps a group of folds through an epoch together, on all the devices."""

import collections
import functools
from collections.abc import Callable, Hashable, Iterator, Sequence

import jax
import numpy as np
from jaxtyping import PyTree

from jaxtrip.core.memory import release_memory
from jaxtrip.core.numerics.plan import Plan
from jaxtrip.core.numerics.sampling import Proposal
from jaxtrip.core.progress import phase
from jaxtrip.core.runs.accelerators import is_accelerator
from jaxtrip.core.runs.devices import FoldGrid, compiler_options
from jaxtrip.core.runs.epochs import require_finite
from jaxtrip.core.threads import in_threads
from jaxtrip.trips.config import FOLDS, MAX_CONTEXT, Config, training_sizes
from jaxtrip.trips.inputs.batching import MOST_IN_STACK, Batch, Batcher, BatchShape
from jaxtrip.trips.inputs.dataset import Dataset
from jaxtrip.trips.inputs.features import ITEM
from jaxtrip.trips.inputs.folds import REFIT_FOLD, Refit
from jaxtrip.trips.model.examples import position_weights
from jaxtrip.trips.model.extensions import build_model
from jaxtrip.trips.model.loss import sample_size
from jaxtrip.trips.model.weights import FieldCounts, Params
from jaxtrip.trips.training.device_plan import choose_plan, folds_per_device, is_long, within_memory
from jaxtrip.trips.training.step import FoldConstants, TrainState, TrainStep
from jaxtrip.trips.training.warm_start import WarmStart

_REFIT_RATE_FACTOR = 0.25
"""Of the learning rate, for a refit that goes on from a fold's weights."""
_STACKS_BETWEEN_WAITS = 8
"""An accelerator idles after each wait."""

_BySteps = dict[int | None, jax.stages.Compiled]


class CrossValidator:
    """Holds the data on the devices and the compiled steps, for each group of folds in turn."""

    def __init__(
        self,
        dataset: Dataset,
        config: Config,
        fold_count: int,
        devices: Sequence[jax.Device],
        *,
        refit: Refit | None = None,
        warm_start: WarmStart | None = None,
        keep_plan: Callable[[str, Callable[[], Plan]], Plan] = lambda _, choose: choose(),
    ) -> None:
        """It trains `fold_count` folds in all, or else the `refit`.

        `keep_plan` may give the plan that the run began with, in place of choosing one.
        """
        stays = dataset.stays
        self.dataset, self._warm_start = dataset, warm_start
        self.model = build_model(config, dataset.features, dataset.sizes)
        shaped_for = [REFIT_FOLD] if refit else range(FOLDS)
        repeated_fold = refit.folds[0] if refit and config.refit_epochs else None
        self.batcher = Batcher(
            stays.starts, stays.lengths - 1, dataset.folds, config, shaped_for, repeated_fold
        )
        shapes = self.batcher.shapes
        self._device = device = next(d for d in devices if d.process_index == jax.process_index())
        hardware = f"{device.device_kind}, JAX {jax.__version__}"
        plan = keep_plan(hardware, lambda: choose_plan(self.model, shapes, device))
        self.step = TrainStep(self.model.clone(plan=within_memory(plan, device)))
        self._fold_count, self._devices = fold_count, devices
        self.arrange(folds_per_device(self.step.model, shapes, device))

    def arrange(self, most_per_device: int) -> None:
        """Lays the grid of folds out, and lets go of any group that was on the devices."""
        self._state: PyTree = None
        self._constants: PyTree = None
        self.grid = FoldGrid.for_folds(self._fold_count, self._devices, most_per_device)
        self._stays = self.grid.replicate(self.dataset.codes)
        self._numbers = self.grid.replicate(list(np.arange(MOST_IN_STACK + 1, dtype=np.int32)))

    def counts(self, fold: int) -> FieldCounts:
        """How often the fold has seen each code, in this data or before a warm start."""
        counts = self.dataset.counts(fold)
        return self._warm_start.merged_counts(fold, counts) if self._warm_start else counts

    @phase("compiling")
    def start(
        self,
        folds: Sequence[int],
        states: Sequence[TrainState] | None = None,
        params: Params | None = None,
    ) -> None:
        """Puts a group on the devices, afresh or from saved states, and compiles its steps.

        `params` are a finished fold's, from which a refit goes on for the `refit_epochs`.
        """
        epochs, _, rate = training_sizes(self.model.config)
        if params is not None:
            epochs, rate = self.model.config.refit_epochs, rate * _REFIT_RATE_FACTOR
        self._folds, self._shuffled = folds, dict[int, list[Iterator[tuple[Batch, int]]]]()
        first = self._constants_of(folds[0], epochs, rate)

        def put_group() -> None:
            others = [self._constants_of(fold, epochs, rate) for fold in folds[1:]]
            self._constants = self.grid.stack([first, *others])
            self._state = self.grid.stack(states or [self._first_state(n, params) for n in folds])

        def compile_for(shape: BatchShape, steps: int | None) -> None:
            self._programs[shape.row_length, shape.rows][steps] = self._program(shape, steps, first)

        self._programs = collections.defaultdict[tuple[int, ...], _BySteps](dict)
        tasks: list[Callable[[], None]] = [put_group] + [
            functools.partial(compile_for, shape, steps)
            for shape in self.batcher.shapes
            for steps in self._dispatch_sizes(shape)
        ]
        # XLA's compiler for CPUs has every core busy as it is.
        each = in_threads if is_accelerator(self._device) else map
        list(each(lambda task: task(), tasks))

    def run_epoch(self, epoch: int, advance: Callable[[int], None]) -> list[TrainState]:
        """A copy of each fold's state afterwards, on its device, with its mean loss."""
        self._state = self._state._replace(loss=self.grid.stack([np.float32(0)]))
        between_waits = _STACKS_BETWEEN_WAITS if self.step.model.plan.for_accelerator else 1
        by_fold, steps_under_way = self._shuffled.pop(epoch, None) or self._shuffle(epoch), 0
        for number, stacks in enumerate(zip(*by_fold, strict=True)):
            # These batches were made while the device worked on the last ones.
            batches, count = self.grid.stack([batch for batch, _ in stacks]), stacks[0][1]
            if number % between_waits == 0:
                self.wait(epoch)
            advance(steps_under_way)
            self.dispatch(batches, count)
            steps_under_way = count * len(self._folds)
        del by_fold
        self._shuffled = {epoch + 1: self._shuffle(epoch + 1)}  # While the last steps run.
        self.wait(epoch)
        advance(steps_under_way)
        losses = np.ravel(self._state.loss) / self.batcher.steps_per_epoch
        states = self.grid.unstack(self._state, len(self._folds))
        return [state._replace(loss=loss) for state, loss in zip(states, losses, strict=False)]

    def dispatch(self, batches: Batch, count: int) -> None:
        """Starts on the first `count` of each fold's batches, as the grid has stacked them."""
        programs, done = self._programs[batches.current.shape[-2:]], 0
        while done < count:
            fitting = [steps for steps in programs if steps and done + steps <= count]
            steps = max(fitting, default=None)
            done += steps or count
            shared = self._stays, self._numbers[done]
            self._state = programs[steps](self._state, (self._constants, batches), shared)

    def wait(self, epoch: int) -> None:
        """Waits for the devices, and stops if a fold has diverged."""
        for fold, loss in zip(self._folds, np.ravel(self._state.loss), strict=False):
            require_finite(loss, epoch, f"the loss of fold {fold}")

    def examples(
        self, shape: BatchShape, constants: FoldConstants | None = None
    ) -> tuple[PyTree, PyTree, PyTree]:
        """One fold's arguments of `TrainStep.run`, to compile with."""
        state = _initial_state(TrainStep(self.model), self._device).trace(0).out_info
        per_fold = constants or self._constants_of(0, 1, 1.0), self.batcher.blank_stack(shape)
        return state, per_fold, (self.dataset.codes, np.int32(0))

    def _shuffle(self, epoch: int) -> list[Iterator[tuple[Batch, int]]]:
        return list(in_threads(lambda fold: self.batcher.epoch(fold, epoch), self._folds))

    def _dispatch_sizes(self, shape: BatchShape) -> list[int | None]:
        """The `steps` of `TrainStep.run`. A dispatch takes as long as a short step on a GPU."""
        plan, many = self.step.model.plan, self.batcher.fewest_in_stack(shape)
        if not plan.for_accelerator:
            return [None]
        return [many, 1] if plan.is_unrolled and many > 1 else [1]

    def _program(
        self, shape: BatchShape, steps: int | None, constants: FoldConstants
    ) -> jax.stages.Compiled:
        examples = self.examples(shape, constants)
        programs = _programs_of(self.step, self.grid, self.dataset.codes.shape)
        is_brief = not is_long(self.model, [shape], self._device)
        if (key := (examples[1][1].current.shape, shape.scored, steps, is_brief)) not in programs:
            run = functools.partial(self.step.run, steps=steps)
            programs[key] = self.grid.compile(
                run, examples, compiler_options(self._device, is_brief)
            )
            release_memory()
        return programs[key]

    def _first_state(self, fold: int, params: Params | None) -> TrainState:
        state = _initial_state(TrainStep(self.model), self._device)(fold)
        if params is None and self._warm_start:
            params = self._warm_start.merged_params(fold, state.params)
        return state if params is None else state._replace(params=params)

    def _constants_of(self, fold: int, epochs: int, rate: float) -> FoldConstants:
        lengths, counts = self.batcher.training_lengths(fold), self.counts(fold)
        # Scaled by the epoch and not by the batch, so a target weighs the same in any batch.
        weights = position_weights(lengths[lengths > 0], MAX_CONTEXT, self.model.config)
        weights *= self.batcher.steps_per_epoch
        negatives = sample_size(self.model)
        proposal = Proposal.of_counts(np.asarray(counts[ITEM]), negatives) if negatives else None
        return FoldConstants(
            fold, counts, weights, proposal, epochs * self.batcher.steps_per_epoch, rate
        )


# A refit, or another fold in a notebook, finds its programs here.
@functools.lru_cache(maxsize=4)
def _programs_of(
    step: TrainStep, grid: FoldGrid, stays: tuple[int, ...]
) -> dict[Hashable, jax.stages.Compiled]:
    return {}


@functools.lru_cache(maxsize=4)
def _initial_state(step: TrainStep, device: jax.Device) -> jax.stages.Wrapped:
    return jax.jit(step.initial_state, compiler_options=compiler_options(device, is_brief=True))
