"""Matches the rows of sessions with the same id by the order of their items, without times."""

import difflib
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxtrip.core.numerics.hashing import hash_runs, mix
from jaxtrip.core.numerics.sparse import ragged_indices
from jaxtrip.data.recognition.chance import NEW, is_beyond_chance, match_by_id
from jaxtrip.data.recognition.trace import Trace

_MIN_STRANGERS = 1000
"""The fewest pairs of unrelated sessions from which the chance of a match is estimated."""
_ROWS_IN_COMMON = (4, 3, 2)
"""Longer matches are judged first, since chance gives fewer of them."""


class _Session(NamedTuple):
    start: int
    items: list[int]
    steps: list[float] | None


def match_by_order(trace: Trace, trained: Trace) -> np.ndarray:
    """Each row's training row, or `NEW`. Rows may have been dropped, added or renumbered."""
    found = np.full(len(trace), NEW)
    if len(trace) and len(trained):
        _match_unchanged(found, trace, trained)
        _match_edited(found, trace, trained)
        _match_users_steps(found, trace, trained)
    return found


def _match_unchanged(found: np.ndarray, trace: Trace, trained: Trace) -> None:
    keys = [
        (t.session[t.starts], hash_runs(t.item, t.starts, t.starts + t.lengths))
        for t in (trace, trained)
    ]
    twins = match_by_id(keys[0], keys[1], is_open=trace.lengths > 1)
    sessions, offsets = ragged_indices(np.where(twins == NEW, 0, trace.lengths))
    found[trace.starts[sessions] + offsets] = trained.starts[twins[sessions]] + offsets


def _match_edited(found: np.ndarray, trace: Trace, trained: Trace) -> None:
    ids = [pd.DataFrame({"id": t.session[t.starts]}).reset_index() for t in (trace, trained)]
    is_open = (found[trace.starts] == NEW) & (trace.lengths > 1)
    pairs = ids[0][is_open].merge(ids[1], on="id")
    if pairs.empty:
        return
    ours, theirs = pairs["index_x"].to_numpy(), pairs["index_y"].to_numpy()
    alignments = _align_pairs(trace, trained, ours, theirs)
    sizes = np.array([len(alignment) for alignment in alignments])
    if not sizes.any():
        return

    # The same sessions again, each beside a training session of another id.
    drawn, others = np.resize(np.arange(len(ours)), max(len(ours), _MIN_STRANGERS)), len(ids[1]) - 1
    by_chance = np.zeros(len(drawn), int)
    if others:
        shifts = np.random.default_rng(0).integers(1, others + 1, len(drawn))
        strangers = (theirs[drawn] + shifts) % (others + 1)
        by_chance[:] = list(map(len, _align_pairs(trace, trained, ours[drawn], strangers)))

    is_copy = np.full(len(ours), sizes.all())
    for least in _ROWS_IN_COMMON:
        is_match, is_judged = ~is_copy & (sizes >= least), ~is_copy[drawn]
        rate = (np.count_nonzero(by_chance[is_judged] >= least) + 1) / (is_judged.sum() + 1)
        trials = int(np.count_nonzero(~is_copy))
        if is_beyond_chance(int(is_match.sum()), trials, rate * trials):
            is_copy |= is_match
    if copied := [rows for pair in np.flatnonzero(is_copy) for rows in alignments[pair]]:
        rows, trained_rows = np.array(copied).T
        found[rows] = trained_rows


def _align_pairs(
    trace: Trace, trained: Trace, ours: np.ndarray, theirs: np.ndarray
) -> list[list[tuple[int, int]]]:
    """For each pair of sessions, the pairs of rows that are the same."""

    def sessions(of: Trace, numbers: np.ndarray) -> list[_Session]:
        starts = of.starts[numbers]
        bounds = zip(starts.tolist(), (starts + of.lengths[numbers]).tolist(), strict=True)
        return [
            _Session(a, of.item[a:b].tolist(), None if of.step is None else of.step[a:b].tolist())
            for a, b in bounds
        ]

    pairs = zip(sessions(trace, ours), sessions(trained, theirs), strict=True)
    return [[(new.start + a, old.start + b) for a, b in _align(new, old)] for new, old in pairs]


def _align(new: _Session, old: _Session) -> list[tuple[int, int]]:
    """The positions in both of the rows that they share, if one could be an edit of the other."""
    if set(new.items).isdisjoint(old.items):
        return []
    if new.steps and old.steps:
        positions = {row: n for n, row in enumerate(zip(old.steps, old.items, strict=True))}
        rows = zip(new.steps, new.items, strict=True)
        earlier = [positions.get(row, NEW) for row in rows if row[0] <= old.steps[-1]]
        # The session went on under the same numbering, so its later rows are new, however alike.
        if not earlier or (NEW not in earlier and earlier[-1] == len(old.items) - 1):
            return list(enumerate(earlier)) if len(earlier) > 1 else []
    blocks = difflib.SequenceMatcher(None, new.items, old.items, autojunk=False)
    shared = [(a + n, b + n) for a, b, size in blocks.get_matching_blocks() for n in range(size)]
    is_most = 2 * len(shared) >= min(len(new.items), len(old.items))
    goes_on = shared[0] == (0, len(old.items) - len(shared))
    return shared if len(shared) > 1 and (is_most or goes_on) else []


def _match_users_steps(found: np.ndarray, trace: Trace, trained: Trace) -> None:
    """Where only one of the tables has sessions, the other has each user as one."""
    if trace.user is None or trained.user is None or trace.step is None or trained.step is None:
        return
    if np.array_equal(trace.user, trace.session) != np.array_equal(trained.user, trained.session):
        ours = mix(trace.user, trace.step.view(np.uint64)), trace.item
        theirs = mix(trained.user, trained.step.view(np.uint64)), trained.item
        is_open = found == NEW
        found[is_open] = match_by_id(ours, theirs, is_open)[is_open]
