"""Ragged arrays and sparse counts."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator

import numpy as np
from scipy.sparse import csr_array, diags_array, sparray, vstack

BLOCK_ENTRIES = 1 << 21
"""About the most entries of a sparse product that are in memory at once."""
_LONG_ROW = 200


def ragged_indices(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For rows of these lengths laid end to end, each entry's row and its position within it.

    [2, 0, 3] gives the rows [0, 0, 2, 2, 2] and the positions [0, 1, 0, 1, 2].
    """
    rows = np.repeat(np.arange(len(counts)), counts)
    return rows, np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]


def count_pairs(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> csr_array:
    """A matrix that holds how often each pair of row and column occurs."""
    return csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape=shape)


def padded_rows(matrix: csr_array, width: int) -> np.ndarray:
    """[row, width]: the columns of each row's entries, and then zeros."""
    padded = np.zeros((matrix.shape[0], width), np.int32)
    padded[ragged_indices(np.diff(matrix.indptr))] = matrix.indices
    return padded


def values_at(matrix: csr_array, columns: np.ndarray) -> np.ndarray:
    """[row, listed]: each row's entries in its own `columns`."""
    matrix.sum_duplicates()  # Then SciPy searches each row, and does not scan it.
    rows = np.arange(len(columns)).repeat(columns.shape[1])
    return matrix[rows, columns.ravel()].reshape(columns.shape)


def without_diagonal(block: csr_array, rows: slice) -> csr_array:
    """Of a block of a square matrix's `rows`, which it changes."""
    block.data[block.indices == np.repeat(np.r_[rows], np.diff(block.indptr))] = 0
    block.eliminate_zeros()
    return block


def normalize_rows(counts: csr_array) -> csr_array:
    """Each row divided by its sum."""
    return csr_array(diags_array(1 / np.maximum(counts.sum(axis=1), 1e-9)) @ counts)


def product_sizes(left: csr_array, right_sizes: np.ndarray, width: int) -> np.ndarray:
    """At most how many entries each row of left @ right has, given those of right's rows."""
    sizes = np.append(0, np.cumsum(right_sizes[left.indices]))
    return np.minimum(np.diff(sizes[left.indptr]), width)


def row_blocks(sizes: np.ndarray) -> Iterator[slice]:
    """Consecutive rows whose `sizes` sum to about `BLOCK_ENTRIES`, however uneven they are."""
    blocks = (np.cumsum(sizes + 1) - sizes) // BLOCK_ENTRIES
    edges = [*np.flatnonzero(np.diff(blocks, prepend=-1)), len(sizes)]
    return itertools.starmap(slice, itertools.pairwise(edges))


def pruned_product(
    left: csr_array, right: csr_array, prune: Callable[[csr_array, slice], csr_array]
) -> csr_array:
    """left @ right in bounded memory: `prune` thins each block of rows before the next is made."""
    sizes = product_sizes(left, np.diff(right.indptr), right.shape[1])
    blocks = [prune(left[rows] @ right, rows) for rows in row_blocks(sizes)]
    return csr_array(vstack(blocks)) if blocks else left @ right


def top_per_row(values: sparray, count: int) -> csr_array:
    """Keeps each row's `count` largest entries. Ties go to the lower column."""
    matrix = _without_hopeless(csr_array(values), count)
    matrix.sort_indices()
    rows, positions = ragged_indices(np.diff(matrix.indptr))
    # Positive floats order as their bits do, so one integer sort goes by row and then by value.
    keys = (rows << 32) - matrix.data.astype(np.float32).view(np.int32)
    kept = np.argsort(keys, kind="stable")[positions < count]
    return csr_array((matrix.data[kept], (rows[kept], matrix.indices[kept])), shape=matrix.shape)


def _without_hopeless(matrix: csr_array, count: int) -> csr_array:
    """Drops what is below the `count` largest of a long row. That is far faster than sorting it."""
    lengths = np.diff(matrix.indptr)
    long_rows = np.flatnonzero(lengths > max(2 * count, _LONG_ROW))
    if not len(long_rows):
        return matrix
    data, least = matrix.data.astype(np.float32), np.zeros(len(lengths), np.float32)
    for row in long_rows:
        least[row] = np.partition(data[matrix.indptr[row] : matrix.indptr[row + 1]], -count)[-count]
    is_kept = data >= np.repeat(least, lengths)
    ends = np.append(0, np.cumsum(is_kept))[matrix.indptr]
    return csr_array((matrix.data[is_kept], matrix.indices[is_kept], ends), shape=matrix.shape)


@dataclasses.dataclass(frozen=True, eq=False)
class Runs:
    """Lists of items, each a run of one array. They may overlap, so choosing some copies none."""

    items: np.ndarray
    first: np.ndarray
    lengths: np.ndarray

    @classmethod
    def of_rows(cls, rows: np.ndarray) -> "Runs":
        """A list for each row of a matrix."""
        count, length = rows.shape
        return cls(rows.ravel(), length * np.arange(count), np.full(count, length))

    def __len__(self) -> int:
        return len(self.first)

    def __getitem__(self, lists: np.ndarray | slice) -> "Runs":
        return Runs(self.items, self.first[lists], self.lengths[lists])

    def last_ones(self) -> "Runs":
        """With only the last item of each list."""
        lengths = np.minimum(self.lengths, 1)
        return Runs(self.items, self.first + self.lengths - lengths, lengths)

    def cells(self) -> tuple[np.ndarray, np.ndarray]:
        """All the lists end to end: each entry's list, and its item."""
        lists, places = ragged_indices(self.lengths)
        return lists, self.items[self.first[lists] + places]
