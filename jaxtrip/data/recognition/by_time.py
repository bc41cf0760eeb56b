"""Matches rows by their item and time: under the same session or user, or under another name."""

import dataclasses
import math

import numpy as np
import pandas as pd

from jaxtrip.core.numerics.hashing import hash_runs, mix
from jaxtrip.core.numerics.sparse import ragged_indices
from jaxtrip.data.recognition.chance import NEW, Keys, match_by_content, match_by_id
from jaxtrip.data.recognition.trace import Trace

_DAY, _QUARTER_HOUR = 86_400, 900
_RUN_LENGTHS = (None, 3, 2)
"""Of the runs of rows that mark a renamed session, surest first. None is the whole session."""
_ZONE_SHARE = 0.2
"""Of the rows, the least share that one time zone, or its summer time, must account for."""


@dataclasses.dataclass(frozen=True, eq=False)
class _Timed:
    """The rows of a trace that have a time."""

    rows: np.ndarray
    trace: Trace
    seconds: np.ndarray

    @classmethod
    def of(cls, trace: Trace, times: np.ndarray, is_wanted: np.ndarray) -> "_Timed":
        rows = np.flatnonzero(is_wanted)
        return cls(rows, trace[rows], times[rows].view(np.int64))

    @property
    def resolution(self) -> int:
        """In seconds: 60 if the times were cut to minutes, and a day if they are dates."""
        return int(np.gcd.reduce(self.seconds[:: len(self.seconds) // 10_000 + 1], initial=_DAY))

    def ticks(self, unit: int, shift: int) -> np.ndarray:
        return ((self.seconds + shift) // unit).view(np.uint64)


def match_by_time(trace: Trace, trained: Trace) -> np.ndarray:
    """Each row's training row, or `NEW`. Times are compared as coarsely as either has them."""
    found = np.full(len(trace), NEW)
    if trace.time is None or trained.time is None:
        return found
    day = np.timedelta64(_DAY, "s")
    ours = _Timed.of(trace, trace.time, trace.time <= trained.last_time + day)
    if not len(ours.rows):
        return found
    theirs = _Timed.of(trained, trained.time, trained.time >= trace.time[ours.rows].min() - day)
    if not len(theirs.rows):
        return found
    unit, matched = math.lcm(ours.resolution, theirs.resolution), found[ours.rows]
    # The coarser times were cut, or else rounded. Half a unit changes nothing in them.
    roundings = (0,) if ours.resolution == theirs.resolution else (0, unit // 2)
    for zone in _zone_offsets(ours, theirs, unit):
        for rounding in roundings:
            ticks = ours.ticks(unit, rounding - zone), theirs.ticks(unit, rounding)
            _match_same_name(matched, ours.trace, theirs.trace, *ticks)
            _match_renamed(matched, ours.trace, theirs.trace, *ticks)
    found[ours.rows] = np.append(theirs.rows, NEW)[matched]
    return found


def _owners(trace: Trace, trained: Trace) -> list[tuple[np.ndarray, np.ndarray]]:
    owners = [(trace.session, trained.session)]
    if trace.user is not None and trained.user is not None:
        owners.append((trace.user, trained.user))
    return owners


def _zone_offsets(ours: _Timed, theirs: _Timed, unit: int) -> list[int]:
    """0, and any shift by whole quarter hours that many first visits to an item have in common."""
    offsets = {0}
    for our_owner, their_owner in _owners(ours.trace, theirs.trace) if unit < _DAY else ():
        firsts = [
            pd.Series(timed.seconds // unit * unit)
            .groupby(mix(owner, timed.trace.item), sort=False)
            .min()
            for owner, timed in ((our_owner, ours), (their_owner, theirs))
        ]
        shares = (firsts[0] - firsts[1].reindex(firsts[0].index)).value_counts(normalize=True)
        common = shares.index[shares >= _ZONE_SHARE].astype(int)
        offsets |= {n for n in common if n % _QUARTER_HOUR == 0 and abs(n) < _DAY}
    return sorted(offsets, key=abs)


def _match_same_name(
    found: np.ndarray, trace: Trace, trained: Trace, ticks: np.ndarray, trained_ticks: np.ndarray
) -> None:
    for ours, theirs in _owners(trace, trained):
        if (is_open := found == NEW).any():
            keys = (mix(ours, ticks), trace.item), (mix(theirs, trained_ticks), trained.item)
            found[is_open] = match_by_id(*keys, is_open)[is_open]


def _match_renamed(
    found: np.ndarray, trace: Trace, trained: Trace, ticks: np.ndarray, trained_ticks: np.ndarray
) -> None:
    if (found != NEW).all():
        return
    ours, theirs = _SortedRows(trace, ticks), _SortedRows(trained, trained_ticks)
    for length in _RUN_LENGTHS:
        (starts, ends), (trained_starts, trained_ends) = ours.runs(length), theirs.runs(length)
        new_so_far = np.append(0, np.cumsum(found[ours.rows] == NEW))
        is_open = new_so_far[ends] > new_so_far[starts]
        keys = ours.keys(starts, ends), theirs.keys(trained_starts, trained_ends)
        twins = match_by_content(*keys, is_open)
        copies = np.flatnonzero(twins != NEW)
        runs, offsets = ragged_indices((ends - starts)[copies])
        rows = ours.rows[starts[copies][runs] + offsets]
        trained_rows = theirs.rows[trained_starts[twins[copies]][runs] + offsets]
        found[rows] = np.where(found[rows] == NEW, trained_rows, found[rows])


class _SortedRows:
    """Each session by tick and item, since the reader breaks ties by the session's name."""

    def __init__(self, trace: Trace, ticks: np.ndarray) -> None:
        self._starts, self._ends = trace.starts, trace.starts + trace.lengths
        self._sessions = np.repeat(np.arange(len(trace.starts)), trace.lengths)
        self.rows = np.lexsort([trace.item, ticks, self._sessions])
        self._ticks, self._items = ticks[self.rows], trace.item[self.rows]

    def keys(self, starts: np.ndarray, ends: np.ndarray) -> Keys:
        """The hashes of each run's ticks and of its items."""
        return hash_runs(self._ticks, starts, ends), hash_runs(self._items, starts, ends)

    def runs(self, length: int | None) -> tuple[np.ndarray, np.ndarray]:
        """Where each run of so many rows of one session begins and ends."""
        if length is None:
            has_moves = self._ends - self._starts > 1
            return self._starts[has_moves], self._ends[has_moves]
        starts = np.flatnonzero(self._sessions[: 1 - length] == self._sessions[length - 1 :])
        return starts, starts + length
