"""Matches the rows of sessions with the same id by their items, where no time matches exactly."""

import difflib
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxtrip.core.numerics.hashing import mix
from jaxtrip.core.numerics.sparse import ragged_indices
from jaxtrip.data.recognition.chance import (
    NEW,
    first_index,
    is_beyond_chance,
    match_by_id,
    numbered,
)
from jaxtrip.data.recognition.trace import Trace

_MIN_STRANGERS = 1000
"""The fewest pairs of unrelated sessions from which the chance of a match is estimated."""
_LARGEST_MOVE = np.timedelta64(38, "h")
"""A time may be taken to another zone, and then cut to its day."""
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
        _match_whole(found, trace, trained)
        _match_edited(found, trace, trained)
        _match_users_steps(found, trace, trained)
    return found


def match_moved(trace: Trace, trained: Trace) -> np.ndarray:
    """Like `match_by_order`, for whole sessions whose times have moved by up to about a day."""
    found = np.full(len(trace), NEW)
    if len(trace) and len(trained):
        _match_whole(found, trace, trained, by_time=True)
    return found


def _match_whole(found: np.ndarray, trace: Trace, trained: Trace, by_time: bool = False) -> None:
    """Sessions with the same id and the same items, in any order."""
    sessions = _same_ids(trace, trained)
    ours, theirs = sessions[:, trace.lengths[sessions[0]] > 1]
    if by_time:
        is_near = (abs(_spans(trace)[ours] - _spans(trained)[theirs]) <= _LARGEST_MOVE).all(axis=1)
        ours, theirs = ours[is_near], theirs[is_near]
    if not len(ours):
        return
    # Cutting times may merge two visits to an item, so then only the distinct items must agree.
    our_items, their_items = (_hash_items(t, distinct=by_time) for t in (trace, trained))
    is_same = our_items[ours] == their_items[theirs]
    others = pd.Series(their_items).value_counts().reindex(our_items[ours], fill_value=0) - is_same
    expected = others.sum() / max(len(their_items) - 1, 1)
    if len(their_items) > 1:  # Exports are often numbered in the order of their routes.
        expected = max(expected, (our_items[ours] == their_items[theirs - 1]).sum())
    if is_same.all() or is_beyond_chance(int(is_same.sum()), len(ours), expected):
        copies, offsets = ragged_indices(trace.lengths[ours] * is_same)
        rows = trace.starts[ours][copies] + offsets
        visits = (numbered(mix(t.session, t.item)) for t in (trace[rows], trained))
        found[rows] = first_index(*visits)


def _same_ids(trace: Trace, trained: Trace) -> np.ndarray:
    """[2, pair]: the numbers of the sessions that have one id in both."""
    ids = [pd.DataFrame({"id": t.session[t.starts]}).reset_index() for t in (trace, trained)]
    return ids[0].merge(ids[1], on="id")[["index_x", "index_y"]].to_numpy().T


def _spans(trace: Trace) -> np.ndarray:
    times = np.asarray(trace.time)
    return np.stack([end.reduceat(times, trace.starts) for end in (np.fmin, np.fmax)], axis=1)


def _hash_items(trace: Trace, distinct: bool) -> np.ndarray:
    hashes = pd.util.hash_array(trace.item)
    if distinct:
        hashes[pd.Index(mix(trace.session, trace.item)).duplicated()] = 0
    return np.add.reduceat(hashes, trace.starts)


def _match_edited(found: np.ndarray, trace: Trace, trained: Trace) -> None:
    is_open, pairs = (found[trace.starts] == NEW) & (trace.lengths > 1), _same_ids(trace, trained)
    ours, theirs = pairs[:, is_open[pairs[0]]]
    if not len(ours):
        return
    alignments = _align_pairs(trace, trained, ours, theirs)
    sizes = np.array([len(alignment) for alignment in alignments])
    if not sizes.any():
        return

    # The same sessions again, each beside a random training session and beside the previous one.
    drawn = np.resize(np.arange(len(ours)), max(len(ours), _MIN_STRANGERS))
    by_chance, others = np.zeros((2, len(drawn)), int), len(trained.starts) - 1
    if others:
        shifts = np.random.default_rng(0).integers(1, others + 1, len(drawn)), others
        for sizes_by_chance, shift in zip(by_chance, shifts, strict=True):
            strangers = (theirs[drawn] + shift) % (others + 1)
            sizes_by_chance[:] = list(
                map(len, _align_pairs(trace, trained, ours[drawn], strangers))
            )

    is_copy = np.full(len(ours), sizes.all() and (by_chance > 0).mean(axis=1).max() < 0.5)
    for least in _ROWS_IN_COMMON:
        is_match, is_judged = ~is_copy & (sizes >= least), ~is_copy[drawn]
        rate = ((by_chance[:, is_judged] >= least).sum(axis=1).max() + 1) / (is_judged.sum() + 1)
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
