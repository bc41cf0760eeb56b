"""Ragged arrays and sparse counts."""

import numpy as np
from scipy.sparse import csr_array, diags_array, sparray


def ragged_indices(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For rows of these lengths laid end to end, each entry's row and its position within it.

    [2, 0, 3] gives the rows [0, 0, 2, 2, 2] and the positions [0, 1, 0, 1, 2].
    """
    rows = np.repeat(np.arange(len(counts)), counts)
    return rows, np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]


def count_pairs(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> csr_array:
    """A matrix that holds how often each pair of row and column occurs."""
    return csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape=shape)


def normalize_rows(counts: csr_array) -> csr_array:
    """Each row divided by its sum."""
    return csr_array(diags_array(1 / np.maximum(counts.sum(axis=1), 1e-9)) @ counts)


def top_per_row(values: sparray, count: int) -> csr_array:
    """Keeps each row's `count` largest entries. Ties go to the lower column."""
    matrix = csr_array(values)
    matrix.sort_indices()
    rows, positions = ragged_indices(np.diff(matrix.indptr))
    # Positive floats order as their bits do, so one integer sort goes by row and then by value.
    keys = (rows << 32) - matrix.data.astype(np.float32).view(np.int32)
    kept = np.argsort(keys, kind="stable")[positions < count]
    return csr_array((matrix.data[kept], (rows[kept], matrix.indices[kept])), shape=matrix.shape)
