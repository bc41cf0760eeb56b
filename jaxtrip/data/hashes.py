"""Hashes that recognise data again without keeping it."""

import hashlib

import numpy as np
import pandas as pd

from jaxtrip.core.numerics.hashing import hash_column, hash_rows, mix
from jaxtrip.data.stays import Stays


def fingerprint(stays: Stays) -> str:
    """One hash of all the stays, whatever their format, path and row order."""
    return hashlib.sha256(hash_rows(stays.frame).tobytes()).hexdigest()


def target_hashes(stays: Stays, rows: np.ndarray, next_items: pd.Series) -> np.ndarray:
    """Two hashes, [target, 2], of the move from each of `rows` to its next item.

    The first is by id: the trip's id and that stay's item and dates. The second is by content:
    the whole trip so far. So a booking is recognised in a trip that was renamed, or edited
    elsewhere, but not in a new trip that only reuses an id. In a session log neither says enough
    alone, since ids restart and different people click alike, so both hashes hold both.
    """
    schema = stays.schema
    content = hash_rows(stays.frame if schema.order else stays.frame.drop(columns=schema.trip))
    content = mix(content, stays.positions.astype(np.uint64))
    running = np.cumsum(content)
    so_far = running - (running - content)[stays.starts][stays.trip_of_row]
    by_id = (
        so_far
        if schema.order
        else hash_rows(stays.frame[[schema.trip, schema.item, *schema.dates]])
    )
    target = hash_column(next_items)
    return np.stack([mix(by_id[rows], target), mix(so_far[rows], target)], axis=1)
