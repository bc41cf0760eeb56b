"""What each stay's user had done before it, in any trip of the same table."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxtrip.core.numerics.sparse import ragged_indices
from jaxtrip.core.vocabulary import UNKNOWN
from jaxtrip.data.schema import Schema
from jaxtrip.data.stays import USER, Stays
from jaxtrip.trips.inputs.encoding import BLANK, instants
from jaxtrip.trips.inputs.prefixes import Prefixes

_RECENT, _SAMPLED = 512, 256
"""So many of the latest stays are read, and so many stand for all the earlier ones."""
_GOLDEN_RATIO = (1 + 5**0.5) / 2


class Past(NamedTuple):
    """The earlier stays of some prefixes, end to end, each prefix's latest first."""

    prefix: np.ndarray
    stay: np.ndarray
    """Its index among the `Histories`' items and hours."""
    steps: np.ndarray
    """How many stays came after it, and `earlier` how many before."""
    earlier: np.ndarray
    weight: np.ndarray
    """How many stays it stands for."""


@dataclasses.dataclass(frozen=True, eq=False)
class Histories:
    """Each user's stays in time order, and where each row of the encoded stays is among them."""

    items: np.ndarray
    hours: np.ndarray
    """Since 1970, or NaN. Both end with a blank entry."""
    first: np.ndarray
    """For each row and `BLANK`, the index of its user's first stay."""
    index: np.ndarray
    """Likewise its own index, or for a concealed row that of the next stay."""
    next_hours: np.ndarray
    """Likewise its time, if a prediction of it may be told that."""
    is_timeless: np.ndarray
    """Likewise whether a prediction from it goes without any times."""

    @classmethod
    def of(cls, stays: Stays, items: np.ndarray) -> "Histories":
        """Without a user or times, a trip is a history by itself."""
        owners, times = stays.trip_of_row.astype(np.int64), instants(stays)
        if USER in stays.frame and stays.instants is not None:
            users = np.maximum.reduceat(stays.frame[USER].cat.codes.to_numpy(), stays.starts)
            owners = np.where(users[owners] < 0, owners, len(users) + users[owners].astype(int))
        order = np.lexsort([times, owners])
        return cls.in_order(stays.schema, order, owners, items, times, stays.concealed)

    @classmethod
    def in_order(
        cls,
        schema: Schema,
        order: np.ndarray,
        owners: np.ndarray,
        items: np.ndarray,
        times: np.ndarray,
        is_concealed: np.ndarray,
    ) -> "Histories":
        """Of rows that `order` sorts by their owner and then by time."""
        hours = (times - np.datetime64(0, "s")) / np.timedelta64(1, "h")
        is_kept, begins = ~is_concealed[order], np.diff(owners[order], prepend=-1) != 0
        index, first = np.zeros((2, len(order) + 1), np.int64)
        index[order] = np.cumsum(is_kept) - is_kept
        first[order] = np.maximum.accumulate(np.where(begins, index[order], 0))
        is_told = schema.is_bookings or schema.order in schema.known_next
        return cls(
            items=np.append(items[order[is_kept]], np.int32(UNKNOWN)),
            hours=np.append(hours[order[is_kept]], np.nan),
            first=first,
            index=index,
            next_hours=np.append(hours if is_told else hours * np.nan, np.nan),
            is_timeless=np.zeros(len(index), bool),
        )

    @classmethod
    def joined(cls, parts: Sequence["Histories"]) -> "Histories":
        """Of several tables, one after the other. No user is in two."""

        def end_to_end(columns: Sequence[np.ndarray]) -> np.ndarray:
            return np.concatenate([*(column[:BLANK] for column in columns), columns[0][BLANK:]])

        starts = np.cumsum([0, *(len(part.items) - 1 for part in parts[:-1])])
        moved = [
            (
                part.items,
                part.hours,
                part.first + start,
                part.index + start,
                part.next_hours,
                part.is_timeless,
            )
            for part, start in zip(parts, starts, strict=True)
        ]
        return cls(*map(end_to_end, zip(*moved, strict=True)))

    def select(self, is_kept: np.ndarray) -> "Histories":
        """For only the marked rows. The others stay in their users' histories."""
        rows = np.append(is_kept, True)
        by_row = self.first, self.index, self.next_hours, self.is_timeless
        return Histories(self.items, self.hours, *(column[rows] for column in by_row))

    def without_row(self, row: int) -> "Histories":
        """As if this stay had not happened. All rows must be of one user."""
        stay = self.index[row]
        by_stay = (np.delete(column, stay) for column in (self.items, self.hours))
        by_row = self.first, self.index - (self.index > stay), self.next_hours, self.is_timeless
        return Histories(*by_stay, *(np.delete(column, row) for column in by_row))

    def bounds(self, prefixes: Prefixes) -> tuple[np.ndarray, np.ndarray]:
        """The indices at which each prefix's past begins and ends. It includes the prefix."""
        is_given = prefixes.lengths > 0
        rows = np.where(is_given, prefixes.last, prefixes.first)
        return self.first[rows], self.index[rows] + is_given

    def latest(self, prefixes: Prefixes, steps: int = 0) -> np.ndarray:
        """The index of the stay so many steps before each prefix's latest, or `BLANK`."""
        begin, end = self.bounds(prefixes)
        return np.where(end - steps > begin, end - steps - 1, BLANK)

    def past(self, prefixes: Prefixes) -> Past:
        """A long history is sampled, so that no prefix costs more than any other."""
        begin, end = self.bounds(prefixes)
        prefix, number = ragged_indices(np.minimum(end - begin, _RECENT + _SAMPLED))
        strides = np.maximum((end - begin - _RECENT) / _SAMPLED, 1)
        weight, steps = np.ones(len(prefix), np.float32), number.copy()
        old = np.flatnonzero(number >= _RECENT)
        weight[old] = stride = strides[prefix[old]]
        # An even stride could meet only one half of a daily round trip.
        steps[old] = _RECENT + stride * (number[old] - _RECENT + number[old] * _GOLDEN_RATIO % 1)
        index = end[prefix] - 1 - steps
        return Past(prefix, index, steps, index - begin[prefix], weight)
