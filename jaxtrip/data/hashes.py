"""Hashes that recognise data again without keeping it."""

import hashlib

import numpy as np
import pandas as pd

from jaxtrip.core.hashing import hash_column, hash_rows, mix
from jaxtrip.data.stays import Stays


def fingerprint(stays: Stays, *extras: np.ndarray) -> str:
    digest = hashlib.sha256(hash_rows(stays.frame).tobytes())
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
    by_id = hash_rows(stays.frame[[schema.trip, schema.item, *stays.order_columns]])
    # Different people click the same items in the same order, unless real times tell them apart.
    is_dated = stays.frame[stays.order_columns[0]].dtype.kind == "M"
    content = hash_rows(stays.frame.drop(columns=[schema.trip] if is_dated else []))
    content = mix(content, stays.positions.astype(np.uint64))
    running = np.cumsum(content)
    so_far = running - (running - content)[stays.starts][stays.trip_of_row]
    target = hash_column(next_items)
    return np.stack([mix(by_id[rows], target), mix(so_far[rows], target)], axis=1)
