"""Packs sequences end to end into rows of a few fixed lengths, with next to no padding.

A packing depends only on how many sequences there are of each length. So it is made once, and
an epoch is shuffled by letting sequences of equal length swap places.
"""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

_ROW_LENGTHS = (4, 8, 12, 16, 24, 32, 48, 64)
_SHARE_IN_SHORTEST_ROWS = 0.95
_GROWTH = 4
EMPTY = -1


@dataclasses.dataclass(frozen=True, eq=False)
class PackedRows:
    """For each slot of each row, its sequence (or `EMPTY`) and its position in that sequence."""

    sequence: np.ndarray
    position: np.ndarray

    def __len__(self) -> int:
        return len(self.sequence)

    def __getitem__(self, index: int | slice | np.ndarray) -> "PackedRows":
        return PackedRows(self.sequence[index], self.position[index])

    def mixed_batches(self, batches: int, rows: int) -> "PackedRows":
        """[row, step] to [batch, step, row], round robin, so every batch has the same mix."""
        return self._batched(np.arange(batches * rows).reshape(rows, batches).T)

    def sorted_batches(self, batches: int, rows: int) -> "PackedRows":
        """Like `mixed_batches`, but neighbouring rows share a batch."""
        return self._batched(np.arange(batches * rows).reshape(batches, rows))

    def _batched(self, row_numbers: np.ndarray) -> "PackedRows":
        def arrange(slots: np.ndarray, fill: int) -> np.ndarray:
            padding = (0, row_numbers.size - len(slots)), (0, 0)
            padded = np.pad(slots, padding, constant_values=fill)
            return np.ascontiguousarray(padded[row_numbers].transpose(0, 2, 1))

        return PackedRows(arrange(self.sequence, EMPTY), arrange(self.position, 0))


def choose_row_lengths(lengths: np.ndarray, few_slots: int) -> list[int]:
    """One row length for nearly all sequences, and longer ones for the tail.

    Each costs a compilation, so data of at most `few_slots` gets a single one where it can.
    """
    longest, total = lengths.max(), lengths.sum()
    share = 1.0 if total <= few_slots else _SHARE_IN_SHORTEST_ROWS
    long_enough = (row for row in _ROW_LENGTHS if lengths[lengths <= row].sum() >= share * total)
    row_lengths = [next(long_enough, _ROW_LENGTHS[-1])]
    while row_lengths[-1] < longest:
        row_lengths.append(min(row_lengths[-1] * _GROWTH, 16 * math.ceil(longest / 16)))
    return row_lengths_in_use(row_lengths, lengths)


def row_lengths_in_use(row_lengths: Sequence[int], lengths: np.ndarray) -> list[int]:
    """Those that are the shortest to fit some sequence."""
    return [row_lengths[index] for index in np.unique(np.searchsorted(row_lengths, lengths))]


def pack(lengths: np.ndarray, row_lengths: list[int]) -> list[PackedRows]:
    """For each row length, rows of the sequences that fit no shorter one. Length 0 is left out."""
    by_length = np.argsort(lengths, kind="stable").astype(np.int32)
    counts = np.bincount(lengths)
    next_unplaced = np.cumsum(counts) - counts
    packed = []
    for shorter, row_length in itertools.pairwise([0, *row_lengths]):
        supply = {
            int(n): int(counts[n]) for n in np.flatnonzero(counts) if shorter < n <= row_length
        }
        patterns = list(_patterns(supply, row_length))
        shape = sum(repeats for _, repeats in patterns), row_length
        rows, top = PackedRows(np.full(shape, EMPTY, np.int32), np.zeros(shape, np.int32)), 0
        for pattern, repeats in patterns:
            for length, end in zip(pattern, np.cumsum(pattern), strict=True):
                slots = np.s_[top : top + repeats, end - length : end]
                rows.sequence[slots] = by_length[next_unplaced[length] :][:repeats, None]
                rows.position[slots] = np.arange(length)
                next_unplaced[length] += repeats
            top += repeats
        packed.append(rows)
    return packed


def pad(lengths: np.ndarray, row_lengths: list[int]) -> list[PackedRows]:
    """Like `pack`, but with one sequence to a row, sorted by length."""
    by_length = np.argsort(lengths, kind="stable").astype(np.int32)
    padded = []
    for shorter, row_length in itertools.pairwise([0, *row_lengths]):
        fits = (lengths[by_length] > shorter) & (lengths[by_length] <= row_length)
        sequences, positions = by_length[fits, None], np.arange(row_length, dtype=np.int32)
        filled = positions < lengths[sequences]
        padded.append(PackedRows(np.where(filled, sequences, EMPTY), positions * filled))
    return padded


def shuffle_within_lengths(lengths: np.ndarray, rng: np.random.Generator) -> np.ndarray:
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
        while fitting := [n for n in supply if n <= room and supply[n] > pattern.count(n)]:
            # Prefer a length that leaves no room, or room that another sequence can use.
            shortest = min(fitting)
            without_waste = [n for n in fitting if n == room or room - n >= shortest]
            pattern.append(max(without_waste or fitting))
            room -= pattern[-1]
        repeats = min(supply[length] // pattern.count(length) for length in pattern)
        for length in pattern:
            supply[length] -= repeats
        yield pattern, repeats
