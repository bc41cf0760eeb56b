"""64-bit hashes of cells and rows. Workdirs store them, so they must never change."""

import numpy as np
import pandas as pd

from jaxtrip.core.numerics.sparse import ragged_indices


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
    codes, distinct = pd.factorize(column)
    hashes = pd.util.hash_array(np.asarray(distinct, dtype=object), categorize=False)
    return np.append(hashes, np.uint64(0))[codes]


def hash_runs(hashes: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """One hash for each run of consecutive `hashes`. Their order matters."""
    runs, offsets = ragged_indices(ends - starts)
    placed = mix(hashes[starts[runs] + offsets], offsets.view(np.uint64))
    return np.add.reduceat(placed, np.flatnonzero(offsets == 0))


def mix(hashes: np.ndarray, more: np.ndarray) -> np.ndarray:
    """Combines two arrays of hashes. Their order matters."""
    return pd.util.hash_array(hashes * np.uint64(1_000_003) + more)
