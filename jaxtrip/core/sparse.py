"""Ragged runs and sparse counts."""

import numpy as np
from scipy.sparse import csr_array, diags_array, sparray


def spread(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[2, 0, 3] gives the owners [0, 0, 2, 2, 2] and the places [0, 1, 0, 1, 2]."""
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]


def count_pairs(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> csr_array:
    return csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape=shape)


def shares(counts: csr_array) -> csr_array:
    """Each row divided by its sum."""
    return csr_array(diags_array(1 / np.maximum(counts.sum(axis=1), 1e-9)) @ counts)


def largest(values: sparray, count: int) -> csr_array:
    """Only each row's `count` largest entries. Of equals, those in lower columns stay."""
    matrix = csr_array(values)
    matrix.sort_indices()
    rows, places = spread(np.diff(matrix.indptr))
    # Positive floats order as their bits do, so one integer sort goes by row and then by value.
    keys = (rows << 32) - matrix.data.astype(np.float32).view(np.int32)
    kept = np.argsort(keys, kind="stable")[places < count]
    return csr_array((matrix.data[kept], (rows[kept], matrix.indices[kept])), shape=matrix.shape)
