"""Packs sequences end to end into rows of a few fixed lengths, with next to no padding.

A packing depends only on how many sequences there are of each length. So it is made once, and
an epoch is shuffled by letting sequences of equal length swap places.
"""

import dataclasses
import math
from collections.abc import Iterator

import numpy as np

_ROW_LENGTHS = (4, 8, 12, 16, 24, 32, 48, 64)
_SHARE_IN_SHORTEST_ROWS = 0.95
_GROWTH = 4
EMPTY = -1


@dataclasses.dataclass(frozen=True, eq=False)
class Rows:
    """For each slot, the sequence in it (or `EMPTY`) and the place within that sequence."""

    sequence: np.ndarray
    position: np.ndarray

    def __len__(self) -> int:
        return len(self.sequence)

    def __getitem__(self, index: int | slice | np.ndarray) -> "Rows":
        return Rows(self.sequence[index], self.position[index])

    def deal(self, batches: int, rows: int) -> "Rows":
        """[row, step] to [batch, step, row], round robin, so every batch has the same mix."""

        def dealt(slots: np.ndarray, fill: int) -> np.ndarray:
            padded = np.pad(slots, ((0, batches * rows - len(slots)), (0, 0)), constant_values=fill)
            return np.ascontiguousarray(padded.reshape(rows, batches, -1).transpose(1, 2, 0))

        return Rows(dealt(self.sequence, EMPTY), dealt(self.position, 0))

    def cut(self, batches: int, rows: int) -> "Rows":
        """Like `deal`, but neighbours share a batch."""
        places = np.arange(batches * rows).reshape(batches, rows).T.ravel()
        padded = self.deal(1, batches * rows)[0]
        return Rows(padded.sequence.T[places], padded.position.T[places]).deal(batches, rows)


def row_lengths(lengths: np.ndarray, few_slots: int) -> list[int]:
    """One length for nearly all sequences, and longer ones for the tail.

    Each costs a compilation, so data of at most `few_slots` gets a single one where it can.
    """
    longest, total = lengths.max(), lengths.sum()
    wanted = 1.0 if total <= few_slots else _SHARE_IN_SHORTEST_ROWS
    enough = (row for row in _ROW_LENGTHS if lengths[lengths <= row].sum() >= wanted * total)
    ladder = [next(enough, _ROW_LENGTHS[-1])]
    while ladder[-1] < longest:
        ladder.append(min(ladder[-1] * _GROWTH, 16 * math.ceil(longest / 16)))
    return [ladder[rung] for rung in np.unique(np.searchsorted(ladder, lengths))]


def pack(lengths: np.ndarray, ladder: list[int]) -> list[Rows]:
    """For each row length, the rows of the sequences that fit no shorter. Length 0 is left out."""
    by_length = np.argsort(lengths, kind="stable").astype(np.int32)
    counts = np.bincount(lengths)
    unplaced = np.cumsum(counts) - counts
    packed = []
    for shorter, row_length in zip([0, *ladder], ladder, strict=False):
        supply = {
            int(n): int(counts[n]) for n in np.flatnonzero(counts) if shorter < n <= row_length
        }
        patterns = list(_patterns(supply, row_length))
        shape = sum(repeats for _, repeats in patterns), row_length
        rows, top = Rows(np.full(shape, EMPTY, np.int32), np.zeros(shape, np.int32)), 0
        for pattern, repeats in patterns:
            for length, end in zip(pattern, np.cumsum(pattern), strict=True):
                slots = np.s_[top : top + repeats, end - length : end]
                rows.sequence[slots] = by_length[unplaced[length] :][:repeats, None]
                rows.position[slots] = np.arange(length)
                unplaced[length] += repeats
            top += repeats
        packed.append(rows)
    return packed


def one_to_a_row(lengths: np.ndarray, ladder: list[int]) -> list[Rows]:
    """Like `pack`, but padded instead, and sorted by length."""
    by_length = np.argsort(lengths, kind="stable").astype(np.int32)
    padded = []
    for shorter, row_length in zip([0, *ladder], ladder, strict=False):
        own = by_length[(lengths[by_length] > shorter) & (lengths[by_length] <= row_length), None]
        places = np.arange(row_length, dtype=np.int32)
        filled = places < lengths[own]
        padded.append(Rows(np.where(filled, own, EMPTY), places * filled))
    return padded


def swap_equals(lengths: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A random permutation that sends each sequence to one of the same length."""
    keys = lengths.astype(np.min_scalar_type(lengths.max()))  # Small keys get a radix sort.
    shuffled = rng.permutation(len(keys))
    swaps = np.empty(len(keys), np.int32)
    swaps[np.argsort(keys, kind="stable")] = shuffled[np.argsort(keys[shuffled], kind="stable")]
    return swaps


def _patterns(supply: dict[int, int], row_length: int) -> Iterator[tuple[list[int], int]]:
    """Ways to fill a row, each with how often it can be repeated, until the supply is gone."""
    while supply := {length: count for length, count in supply.items() if count}:
        pattern: list[int] = []
        room = row_length
        while fits := [n for n in supply if n <= room and supply[n] > pattern.count(n)]:
            shortest = min(fits)
            # The longest that leaves no room, or room that another can use.
            pattern.append(max([n for n in fits if not 0 < room - n < shortest] or fits))
            room -= pattern[-1]
        repeats = min(supply[length] // pattern.count(length) for length in pattern)
        for length in pattern:
            supply[length] -= repeats
        yield pattern, repeats
