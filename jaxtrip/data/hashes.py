"""Hashes that recognise data again without keeping it. Workdirs store them, so they are fixed."""

import hashlib
from collections.abc import Iterable

import numpy as np
import pandas as pd

from jaxtrip.data.stays import Stays


def fingerprint(stays: Stays, *extras: np.ndarray) -> str:
    digest = hashlib.sha256(_hash_rows(stays, stays.schema.columns).tobytes())
    for extra in extras:
        digest.update(extra.tobytes())
    return digest.hexdigest()


def target_hashes(stays: Stays, rows: np.ndarray, next_items: pd.Series) -> np.ndarray:
    """Two hashes, [target, 2], of the move from each of `rows` to its next item.

    The first is by id: the trip's id, that stay's item and dates. The second is by content: the
    whole trip so far without its id. So a target is recognised in a trip that was renamed, or
    one that was edited elsewhere, but not in a new trip that only reuses an id.
    """
    schema = stays.schema
    by_id = _hash_rows(stays, (schema.trip, schema.item, *schema.order))
    content = _hash_rows(stays, [name for name in schema.columns if name != schema.trip])
    content = _mix(content, stays.positions.astype(np.uint64))
    running = np.cumsum(content)
    so_far = running - (running - content)[stays.starts][stays.trip_of_row]
    target = _hash_column(next_items)
    return np.stack([_mix(by_id[rows], target), _mix(so_far[rows], target)], axis=1)


def _hash_rows(stays: Stays, columns: Iterable[str]) -> np.ndarray:
    hashes = np.zeros(len(stays), np.uint64)
    for name in columns:
        hashes = _mix(hashes, _hash_column(stays.frame[name]))
    return hashes


def _hash_column(column: pd.Series) -> np.ndarray:
    if column.dtype.kind == "M":
        return column.to_numpy("datetime64[s]").view(np.uint64)
    codes, distinct = pd.factorize(column)
    hashes = pd.util.hash_array(np.asarray(distinct, dtype=object), categorize=False)
    return np.append(hashes, np.uint64(0))[codes]


def _mix(hashes: np.ndarray, more: np.ndarray) -> np.ndarray:
    return pd.util.hash_array(hashes * np.uint64(1_000_003) + more)
