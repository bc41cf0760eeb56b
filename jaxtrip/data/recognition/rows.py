"""Which training row each row of a table is. docs/accuracy.md states the rules."""

import numpy as np

from jaxtrip.data.recognition.by_order import match_by_order, match_moved
from jaxtrip.data.recognition.by_time import match_by_time
from jaxtrip.data.recognition.chance import NEW
from jaxtrip.data.recognition.trace import Trace


def recognise(trace: Trace, trained: Trace) -> np.ndarray:
    """For each row of `trace`, its row in `trained`, or `NEW`. Rows without an item are new."""
    rows, trained_rows = np.flatnonzero(trace.item), np.flatnonzero(trained.item)
    found = np.full(len(trace), NEW)
    trace = trace if len(rows) == len(trace) else trace[rows]
    trained = trained if len(trained_rows) == len(trained) else trained[trained_rows]
    found[rows] = np.append(trained_rows, NEW)[_recognise(trace, trained)]
    return found


def _recognise(trace: Trace, trained: Trace) -> np.ndarray:
    found = match_by_time(trace, trained)
    is_open = np.ones(len(trace), bool)
    if trace.time is not None and trained.time is not None:
        if (found == NEW).any():
            found = np.where(found == NEW, match_moved(trace, trained), found)
        # An answer from a file of truths has no time, but follows a row that has.
        rows = np.flatnonzero(np.isnat(trace.time[1:]) & (found[:-1] != NEW)) + 1
        after = np.minimum(found[rows - 1] + 1, len(trained) - 1)
        is_next = (trace.item[rows] == trained.item[after]) & (after > found[rows - 1])
        is_next &= (trace.session[rows] == trace.session[rows - 1]) & (found[rows] == NEW)
        is_next &= trained.session[after] == trained.session[after - 1]
        found[rows[is_next]] = after[is_next]
        if trace.step is None or trained.step is None or not len(trace):
            return found
        # Beside steps, a date may be a mere feature, and may have been edited.
        is_settled = (found != NEW) | (trace.time > trained.last_time)
        is_open = np.repeat(~np.logical_or.reduceat(is_settled, trace.starts), trace.lengths)
    found[is_open] = match_by_order(trace[is_open], trained)
    return found
