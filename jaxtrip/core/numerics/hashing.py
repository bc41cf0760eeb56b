"""64-bit hashes of cells and rows. Workdirs store them, so they must never change."""

import hashlib
from collections.abc import Iterable

import numpy as np
import pandas as pd

from jaxtrip.core.numerics.sparse import ragged_indices

_TEXTS_AT_ONCE = 1 << 16
"""As Python's strings, they take far more memory."""


def hash_rows(frame: pd.DataFrame) -> np.ndarray:
    """One hash for each row, from its cells in column order."""
    hashes = np.zeros(len(frame), np.uint64)
    for _, column in frame.items():
        hashes = mix(hashes, hash_column(column))
    return hashes


def hash_column(column: pd.Series) -> np.ndarray:
    """One hash for each cell. It depends on the value, not on how the column is stored."""
    if column.dtype.kind == "M":
        return column.to_numpy("datetime64[s]").view(np.uint64)
    if column.dtype.kind in "iuf":
        return column.to_numpy(np.float64).view(np.uint64)
    if isinstance(column.dtype, pd.CategoricalDtype) and len(column) > len(column.cat.categories):
        codes, distinct = column.cat.codes.to_numpy(), column.cat.categories
    else:
        codes, distinct = pd.factorize(column)
    hashes = np.zeros(len(distinct) + 1, np.uint64)
    for start in range(0, len(distinct), _TEXTS_AT_ONCE):
        texts = np.asarray(distinct[start : start + _TEXTS_AT_ONCE], dtype=object)
        hashes[start : start + len(texts)] = pd.util.hash_array(texts, categorize=False)
    return hashes[codes]


def hash_runs(hashes: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """One hash for each run of consecutive `hashes`. Their order matters."""
    runs, offsets = ragged_indices(ends - starts)
    placed = mix(hashes[starts[runs] + offsets], offsets.view(np.uint64))
    return np.add.reduceat(placed, np.flatnonzero(offsets == 0))


def mix(hashes: np.ndarray, more: np.ndarray) -> np.ndarray:
    """Combines two arrays of hashes. Their order matters."""
    return pd.util.hash_array(hashes * np.uint64(1_000_003) + more)


def hash_arrays(arrays: Iterable[np.ndarray]) -> str:
    """One short hash of all their values."""
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:16]
