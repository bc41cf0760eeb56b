"""Training batches: row numbers into the stays, which never leave the device."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jaxtrip.core.sparse import spread
from jaxtrip.trips import packing
from jaxtrip.trips.config import FOLDS, LONGEST_CONTEXT, Config
from jaxtrip.trips.packing import EMPTY, Rows

BATCHES_PER_DISPATCH = 32
_FEW_BATCHES = 24
BLANK = -1
"""The row of the stay of which nothing is known: the last of `FeatureSet.encode`."""


class Batch(NamedTuple):
    """Steps from a stay to the next, [step, row]. A trip begins wherever `position` is 0."""

    current: np.ndarray
    following: np.ndarray
    position: np.ndarray
    scored: np.ndarray
    """The slots whose targets count, as flat indices, filled up with `EMPTY`."""


@dataclasses.dataclass(frozen=True)
class Shape:
    row_length: int
    rows: int
    batches: int
    scored: int


class Batcher:
    """Every fold gets the same shapes and the same number of steps, whichever run together."""

    def __init__(
        self,
        starts: np.ndarray,
        lengths: np.ndarray,
        folds: np.ndarray,
        config: Config,
        served: Sequence[int] = range(FOLDS),
    ) -> None:
        """`lengths` counts each trip's targets, one fewer than its stays."""
        starts, lengths, folds = _cut_long_trips(starts, lengths, folds, config)
        self._starts, self._lengths, self._folds = starts.astype(np.int32), lengths, folds
        self._config = config
        slots = config.batch_size * lengths.mean()
        ladder = packing.row_lengths(lengths, few_slots=int(_FEW_BATCHES * slots))
        is_sorted = config.batching == "sorted"
        pack, deal = (packing.one_to_a_row, Rows.cut) if is_sorted else (packing.pack, Rows.deal)
        packed = [pack(self.training_lengths(fold), ladder) for fold in served]
        self._dealt: list[dict[int, Rows]] = []
        self.shapes: list[Shape] = []
        for row_length, of_folds in zip(ladder, zip(*packed, strict=True), strict=True):
            most_rows = max(map(len, of_folds))
            wanted_rows = config.batch_size if is_sorted else max(round(slots / row_length), 1)
            batches = math.ceil(most_rows / wanted_rows)
            rows = math.ceil(most_rows / batches)
            dealt = [deal(own, batches, rows) for own in of_folds]
            self._dealt.append(dict(zip(served, dealt, strict=True)))
            scored = max(self._is_scored(own).sum(axis=(1, 2)).max() for own in dealt)
            self.shapes.append(Shape(row_length, rows, batches, int(scored)))

    @property
    def steps_per_epoch(self) -> int:
        return sum(shape.batches for shape in self.shapes)

    def epoch(self, fold: int, epoch: int) -> Iterator[tuple[Batch, int]]:
        """Stacks of `BATCHES_PER_DISPATCH` batches, each with how many of them are in use."""
        seed = self._config.seed
        rng = np.random.default_rng([seed, epoch, fold + 1])
        starts = self._starts[packing.swap_equals(self.training_lengths(fold), rng)]
        common = np.random.default_rng([seed, epoch, 0])
        rounds = math.ceil(max(shape.batches for shape in self.shapes) / BATCHES_PER_DISPATCH)
        orders = [common.permutation(shape.batches) for shape in self.shapes]
        for turn in range(rounds):
            # Long trips are spread over the epoch, and come first so as not to end it.
            for rung, order in reversed(list(enumerate(orders))):
                chosen = order[len(order) * turn // rounds : len(order) * (turn + 1) // rounds]
                if len(chosen):
                    rows = self._dealt[rung][fold][np.resize(chosen, BATCHES_PER_DISPATCH)]
                    yield self._batches(rows, starts, self.shapes[rung].scored), len(chosen)

    def _batches(self, rows: Rows, starts: np.ndarray, most_scored: int) -> Batch:
        filled = rows.sequence != EMPTY
        current = starts[rows.sequence] + rows.position
        is_scored = self._is_scored(rows).reshape(len(rows), -1)
        scored = np.argsort(~is_scored, axis=1, kind="stable")[:, :most_scored].astype(np.int32)
        return Batch(
            current=np.where(filled, current, BLANK),
            following=np.where(filled, current + 1, BLANK),
            position=rows.position,
            scored=np.where(np.take_along_axis(is_scored, scored, axis=1), scored, EMPTY),
        )

    def _is_scored(self, rows: Rows) -> np.ndarray:
        filled = rows.sequence != EMPTY
        if self._config.mode == "many_to_many":
            return filled
        return filled & (rows.position == self._lengths[rows.sequence] - 1)

    def training_lengths(self, fold: int) -> np.ndarray:
        """Each trip's targets, or 0 if the fold holds it out."""
        return np.where(self._folds == fold, 0, self._lengths)


def _cut_long_trips(
    starts: np.ndarray, lengths: np.ndarray, folds: np.ndarray, config: Config
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Into pieces counted from the end, which between them keep every scored target."""
    pieces = -(-lengths // LONGEST_CONTEXT) if config.mode == "many_to_many" else np.sign(lengths)
    trips, places = spread(pieces)
    ends = lengths[trips] - places * LONGEST_CONTEXT
    kept = np.minimum(ends, LONGEST_CONTEXT)
    return starts[trips] + ends - kept, kept, folds[trips]
