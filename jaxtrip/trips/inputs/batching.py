"""Training batches. They hold row numbers into the encoded stays, which stay on the device."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jaxtrip.core.numerics.sparse import ragged_indices
from jaxtrip.trips.config import FOLDS, MAX_CONTEXT, Config, training_sizes
from jaxtrip.trips.inputs import packing
from jaxtrip.trips.inputs.encoding import BLANK
from jaxtrip.trips.inputs.packing import EMPTY, PackedRows

MOST_IN_STACK, _FEW_IN_STACK = 32, 4
_FEW_BATCHES, _FEW_SHORT_BATCHES, _SHORT_ROW = 24, 100, 48
"""So few get one shape where they can: a second would take longer to compile than it saves."""
_BATCHES_WORTH_PADDING, _FILL_WORTH_PADDING = 6, 0.8
"""From these on, a shape does not depend on the very trips, so a fold and its refit share it."""


class Batch(NamedTuple):
    """Steps from a stay to the next, [step, row]. A trip begins wherever `position` is 0."""

    current: np.ndarray
    following: np.ndarray
    position: np.ndarray
    slots: np.ndarray
    """Distinct flat indices: of the slots whose targets count, and then of others as padding."""
    is_scored: np.ndarray


@dataclasses.dataclass(frozen=True)
class BatchShape:
    """The batches of one row length. Each such shape is compiled once."""

    row_length: int
    rows: int
    batches: int
    """How many there are in an epoch."""
    scored: int
    """The most targets in one."""


class Batcher:
    """Makes each fold's batches.

    The shapes and the number of steps come from all of `shaped_for`, so a fold gets the same
    batches whichever folds are trained with it.
    """

    def __init__(
        self,
        starts: np.ndarray,
        lengths: np.ndarray,
        folds: np.ndarray,
        config: Config,
        shaped_for: Sequence[int] = range(FOLDS),
        repeated_fold: int | None = None,
    ) -> None:
        """Takes each trip's first row, number of targets (one fewer than its stays) and fold.

        The trips that `repeated_fold` holds out come twice in an epoch.
        """
        starts, lengths, folds = _split_long_trips(starts, lengths, folds, config)
        trips = np.append(np.arange(len(folds)), np.flatnonzero(folds == repeated_fold))
        self._starts, self._lengths = starts[trips].astype(np.int32), lengths[trips]
        self._folds = folds[trips]
        self._config = config
        batch_size, is_sorted = training_sizes(config).batch_size, config.batching == "sorted"
        slots_per_batch = batch_size * lengths.mean()
        few = _FEW_SHORT_BATCHES if lengths.max() <= _SHORT_ROW and not is_sorted else _FEW_BATCHES
        row_lengths = packing.choose_row_lengths(lengths, int(few * slots_per_batch))
        fill_rows = packing.pad if is_sorted else packing.pack
        make_batches = PackedRows.sorted_batches if is_sorted else PackedRows.mixed_batches
        packed = {fold: fill_rows(self.training_lengths(fold), row_lengths) for fold in shaped_for}

        self.shapes: list[BatchShape] = []
        self._batches_by_shape: list[dict[int, PackedRows]] = []
        for index, row_length in enumerate(row_lengths):
            max_rows = max(len(rows[index]) for rows in packed.values())
            wanted_rows = batch_size if is_sorted else max(round(slots_per_batch / row_length), 1)
            count = math.ceil(max_rows / wanted_rows)
            rows = wanted_rows if count >= _BATCHES_WORTH_PADDING else math.ceil(max_rows / count)
            by_fold = {fold: make_batches(packed[fold][index], count, rows) for fold in packed}
            scored = max(self._is_scored(b).sum(axis=(1, 2)).max() for b in by_fold.values())
            if scored > _FILL_WORTH_PADDING * rows * row_length:
                scored = rows * row_length
            self.shapes.append(BatchShape(row_length, rows, count, int(scored)))
            self._batches_by_shape.append(by_fold)

    @property
    def steps_per_epoch(self) -> int:
        """The same for every fold."""
        return sum(shape.batches for shape in self.shapes)

    def blank_stack(self, shape: BatchShape) -> Batch:
        """Arrays of the shapes that `epoch` gives, to compile with."""
        slots = np.zeros((self._stack_size(shape), shape.row_length, shape.rows), np.int32)
        scored = np.zeros((len(slots), shape.scored), np.int32)
        return Batch(slots, slots, slots, scored, scored > 0)

    def fewest_in_stack(self, shape: BatchShape) -> int:
        """Each of its stacks has so many batches in use, or one more."""
        return shape.batches // self._rounds

    def training_lengths(self, fold: int) -> np.ndarray:
        """Each trip's number of targets, or 0 if the fold holds it out."""
        return np.where(self._folds == fold, 0, self._lengths)

    def epoch(self, fold: int, epoch: int) -> Iterator[tuple[Batch, int]]:
        """Stacks of batches of one shape, each with how many of them are in use."""
        fold_rng = np.random.default_rng([self._config.seed, epoch, fold + 1])
        starts = self._starts[packing.shuffle_within_lengths(self.training_lengths(fold), fold_rng)]
        return self._stacks(fold, epoch, starts)

    def _stacks(self, fold: int, epoch: int, starts: np.ndarray) -> Iterator[tuple[Batch, int]]:
        shared_rng = np.random.default_rng([self._config.seed, epoch, 0])
        orders = [shared_rng.permutation(shape.batches) for shape in self.shapes]
        rounds = self._rounds
        for turn in range(rounds):
            # Long trips are spread over the epoch, and come first so that they do not end it.
            for index, order in reversed(list(enumerate(orders))):
                chosen = order[len(order) * turn // rounds : len(order) * (turn + 1) // rounds]
                if len(chosen):
                    stack = np.resize(chosen, self._stack_size(self.shapes[index]))
                    rows = self._batches_by_shape[index][fold][stack]
                    yield self._look_up(rows, starts, self.shapes[index].scored), len(chosen)

    @property
    def _rounds(self) -> int:
        return math.ceil(max(shape.batches for shape in self.shapes) / MOST_IN_STACK)

    def _stack_size(self, shape: BatchShape) -> int:
        """One of two, so that a fold and its refit share their programs."""
        is_rare = shape.batches <= _FEW_IN_STACK * self._rounds and self._rounds > 1
        return _FEW_IN_STACK if is_rare else MOST_IN_STACK

    def _look_up(self, rows: PackedRows, starts: np.ndarray, max_scored: int) -> Batch:
        filled = rows.sequence != EMPTY
        current = starts[rows.sequence] + rows.position
        is_scored = self._is_scored(rows).reshape(len(rows), -1)
        slots = np.argsort(~is_scored, axis=1, kind="stable")[:, :max_scored].astype(np.int32)
        return Batch(
            current=np.where(filled, current, BLANK),
            following=np.where(filled, current + 1, BLANK),
            position=rows.position,
            slots=slots,
            is_scored=np.take_along_axis(is_scored, slots, axis=1),
        )

    def _is_scored(self, rows: PackedRows) -> np.ndarray:
        filled = rows.sequence != EMPTY
        if self._config.mode == "many_to_many":
            return filled
        return filled & (rows.position == self._lengths[rows.sequence] - 1)


def _split_long_trips(
    starts: np.ndarray, lengths: np.ndarray, folds: np.ndarray, config: Config
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cuts trips into pieces of `MAX_CONTEXT`, from the end, that keep every scored target."""
    if config.mode == "many_to_many":
        pieces = np.ceil(lengths / MAX_CONTEXT).astype(int)
    else:
        pieces = np.minimum(lengths, 1)
    trips, from_end = ragged_indices(pieces)
    ends = lengths[trips] - from_end * MAX_CONTEXT
    kept = np.minimum(ends, MAX_CONTEXT)
    return starts[trips] + ends - kept, kept, folds[trips]
