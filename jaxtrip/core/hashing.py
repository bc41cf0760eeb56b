"""64-bit hashes of cells and rows. Workdirs store them, so they must never change."""

import numpy as np
import pandas as pd


def hash_rows(frame: pd.DataFrame) -> np.ndarray:
    hashes = np.zeros(len(frame), np.uint64)
    for _, column in frame.items():
        hashes = mix(hashes, hash_column(column))
    return hashes


def hash_column(column: pd.Series) -> np.ndarray:
    if column.dtype.kind == "M":
        return column.to_numpy("datetime64[s]").view(np.uint64)
    if column.dtype.kind in "iuf":
        return column.to_numpy(np.float64).view(np.uint64)
    codes, distinct = pd.factorize(column)
    hashes = pd.util.hash_array(np.asarray(distinct, dtype=object), categorize=False)
    return np.append(hashes, np.uint64(0))[codes]


def mix(hashes: np.ndarray, more: np.ndarray) -> np.ndarray:
    return pd.util.hash_array(hashes * np.uint64(1_000_003) + more)
