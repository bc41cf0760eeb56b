"""The hashes that format 1 holds in place of a `Trace`, which know only unchanged rows."""

import numpy as np
import pandas as pd

from jaxtrip.core.numerics.hashing import hash_column, hash_rows, mix
from jaxtrip.data.events import Events
from jaxtrip.data.stays import Stays

NOTICE = (
    "this run is of jaxtrip 0.1.0, so it recognises a training row only if nothing in it has "
    "changed. A new run recognises more"
)
_LONG_MATCH = 3


def target_hashes(stays: Stays, rows: np.ndarray, next_items: pd.Series) -> pd.DataFrame:
    """Two hashes of the move from each of `rows` to its next item.

    "id" is of the trip's id and that stay's item and dates, and "content" of the whole trip so
    far. In a session log both hold both.
    """
    schema = stays.schema
    content = hash_rows(stays.frame if schema.order else stays.frame.drop(columns=schema.trip))
    content = mix(content, stays.positions.astype(np.uint64))
    running = np.cumsum(content)
    so_far = running - (running - content)[stays.starts][stays.trip_of_row]
    by_id = so_far
    if not schema.order:
        by_id = hash_rows(stays.frame[[schema.trip, schema.item, *schema.stay_dates]])
    target = hash_column(next_items)
    return pd.DataFrame({"id": mix(by_id[rows], target), "content": mix(so_far[rows], target)})


def is_known_move(
    stays: Stays, rows: np.ndarray, next_items: pd.Series, stored: pd.DataFrame
) -> np.ndarray:
    """Whether each move's `target_hashes` are among the `stored` ones."""
    hashes, trips = target_hashes(stays, rows, next_items), stays.trip_of_row[rows]
    same_id, same_content = (hashes[name].isin(stored[name]).to_numpy() for name in hashes)
    # Strangers' trips often begin alike. Only a long match, or a whole one, marks a trip as a copy.
    lengths = pd.Series(stays.positions[rows] + 1)
    is_telling = lengths >= lengths.groupby(trips).transform("max").clip(upper=_LONG_MATCH)
    return same_id | (same_content & np.isin(trips, trips[same_content & is_telling]))


def is_known_event(events: Events, stored: np.ndarray) -> np.ndarray:
    """Whether the hash of each event's session or user, moment and hotel is a `stored` one."""
    frame = events.frame
    who = "session" if "session" in events.columns or "user" not in frame else "user"
    moment = [name for name in ("time", "order") if name in frame][:1]
    is_known = np.isin(hash_rows(frame[[who, *moment, "item"]]), stored)
    if "time" not in frame:  # An id, a step and a hotel may recur by chance, but not twice.
        rows = np.flatnonzero(frame["item"].notna())
        is_known[rows[1:]] &= is_known[rows[:-1]] | (np.diff(events.session_of_row[rows]) > 0)
    return is_known
