"""What identifies each row of a log: whose it is, its item, and its time or step."""

import dataclasses
import functools
from collections.abc import Mapping

import numpy as np
import pandas as pd

from jaxtrip.core.numerics.hashing import hash_column
from jaxtrip.data.events import Events
from jaxtrip.data.io.times import as_instants
from jaxtrip.data.stays import ORDER, USER, Stays

_BLANKS = {
    "session": np.uint32(0),
    "item": np.uint32(0),
    "user": np.uint32(0),
    "time": np.datetime64("NaT", "s"),
    "step": np.float64("nan"),
}


@dataclasses.dataclass(frozen=True, eq=False)
class Trace:
    """Each session's rows are together and in order. Ids are 32-bit hashes, and 0 is none.

    It holds no feature, so that a change to one cannot disguise a row.
    """

    session: np.ndarray
    item: np.ndarray
    user: np.ndarray | None = None
    time: np.ndarray | None = None
    step: np.ndarray | None = None

    @classmethod
    def of_stays(cls, stays: Stays) -> "Trace":
        """A row for each stay. A concealed one has no item."""
        return cls(
            hash_ids(stays.frame[stays.schema.trip]),
            hash_ids(stays.items),
            user=hash_ids(stays.frame[USER]) if USER in stays.frame else None,
            time=_seconds(stays.times),
            step=np.asarray(stays.frame[ORDER], float) if stays.instants is None else None,
        )

    @classmethod
    def of_events(cls, events: Events) -> "Trace":
        """A row for each event. A search has no item."""
        frame, order = events.frame, events.frame.get("order")
        order_times = None if order is None else as_instants(order)
        return cls(
            hash_ids(frame["session"]),
            hash_ids(frame["item"]),
            user=hash_ids(frame["user"]) if "user" in frame else None,
            time=_seconds(frame.get("time", order_times)),
            step=np.asarray(order, float) if order is not None and order_times is None else None,
        )

    @classmethod
    def blank(cls, rows: int) -> "Trace":
        """Rows of which nothing is known."""
        return cls(np.zeros(rows, np.uint32), np.zeros(rows, np.uint32))

    @classmethod
    def from_stored(cls, stored: Mapping[str, np.ndarray]) -> "Trace":
        """The inverse of `to_stored`."""
        return cls(**stored)

    def to_stored(self) -> dict[str, np.ndarray]:
        """The columns that it has."""
        return {name: column for name in _BLANKS if (column := getattr(self, name)) is not None}

    def __len__(self) -> int:
        return len(self.session)

    def __getitem__(self, rows: np.ndarray) -> "Trace":
        return Trace(**{name: column[rows] for name, column in self.to_stored().items()})

    def followed_by(self, other: "Trace") -> "Trace":
        """These rows and then the other ones. A column that one of them lacks is blank there."""
        names = self.to_stored().keys() | other.to_stored().keys()
        return Trace(**{n: np.append(self._column(n), other._column(n)) for n in names})

    @functools.cached_property
    def starts(self) -> np.ndarray:
        """The first row of each session."""
        return np.flatnonzero(np.append(True, self.session[1:] != self.session[:-1])[: len(self)])

    @property
    def lengths(self) -> np.ndarray:
        """The number of rows in each session."""
        return np.diff(self.starts, append=len(self))

    @property
    def last_time(self) -> np.datetime64:
        """The latest time, or NaT if there is none."""
        return np.fmax.reduce(self._column("time"), initial=_BLANKS["time"])

    def count_not_after(self, earlier: "Trace") -> int:
        """How many of its rows are no later than the last of the `earlier` ones."""
        return int(np.count_nonzero(self._column("time") <= earlier.last_time))

    def _column(self, name: str) -> np.ndarray:
        column = getattr(self, name)
        return np.full(len(self), _BLANKS[name]) if column is None else column


def hash_ids(ids: pd.Series) -> np.ndarray:
    """As a `Trace` holds them."""
    return hash_column(ids).astype(np.uint32)


def _seconds(times: pd.Series | None) -> np.ndarray | None:
    return None if times is None else times.to_numpy("datetime64[s]")
