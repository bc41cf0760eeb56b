"""Hotel events in order, grouped into sessions."""

import dataclasses
import enum
import functools
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxtrip.core.sparse import spread
from jaxtrip.data.tables import Table


class Action(enum.IntEnum):
    """Events at the same moment come in this order."""

    TEXT = 0
    PLACE = 1
    SKIP = 2
    CLICK = 3
    REJECTION = 4
    BOOKING = 5
    OTHER = 6


HOTEL_ACTIONS = (Action.CLICK, Action.BOOKING, Action.SKIP, Action.REJECTION)
SEARCH_ACTIONS = (Action.PLACE, Action.TEXT)


class Shown(NamedTuple):
    """The lists shown, one entry after another."""

    rows: np.ndarray
    positions: np.ndarray
    items: pd.Series


@dataclasses.dataclass(frozen=True, eq=False)
class Events:
    frame: pd.DataFrame
    """Session, item and action, and whichever of user, market, time, settled and dwell exist.

    Each session's rows are together and in order. A row without an item is a search.
    """
    table: Table
    """The cells that the frame was read from. Its index is their place there."""
    columns: dict[str, str]
    """The table's column for each role that has one."""
    lists: tuple[np.ndarray, pd.Series] | None = None
    """The table's lists shown, as `list_column` gives them."""

    def __len__(self) -> int:
        return len(self.frame)

    @functools.cached_property
    def starts(self) -> np.ndarray:
        return np.flatnonzero(np.diff(self.frame["session"].cat.codes, prepend=-1))

    @functools.cached_property
    def session_of_row(self) -> np.ndarray:
        lengths = np.diff(self.starts, append=len(self))
        return np.repeat(np.arange(len(self.starts), dtype=np.int32), lengths)

    @property
    def session_ids(self) -> pd.Index:
        return pd.Index(self.frame["session"].iloc[self.starts], dtype="str")

    @property
    def id_header(self) -> str:
        """user_id where users' histories stand in for the sessions that the table has too."""
        return "user_id" if "visit" in self.frame else "session_id"

    @property
    def actions(self) -> np.ndarray:
        return self.frame["action"].to_numpy()

    @property
    def is_interest(self) -> np.ndarray:
        """Whether a row shows interest in its item, as a request does even if it is rejected."""
        passive = np.isin(self.actions, (Action.SKIP, Action.TEXT))
        return ~passive & self.frame["item"].notna().to_numpy()

    @property
    def cells(self) -> Table:
        return self.table.select(self.frame.index.to_numpy())

    @property
    def lasts(self) -> np.ndarray:
        return np.append(self.starts[1:], len(self)) - 1

    @functools.cached_property
    def shown(self) -> Shown:
        lengths, entries = self.lists or (np.zeros(len(self.table.frame), int), self.frame["item"])
        own = self.frame.index.to_numpy()
        rows, positions = spread(lengths[own])
        return Shown(
            rows, positions, entries.iloc[(np.cumsum(lengths) - lengths)[own][rows] + positions]
        )

    def latest(self, rows: np.ndarray, count: int) -> np.ndarray:
        """Marks the last `count` of each session among `rows`, which are in order."""
        sessions = self.session_of_row[rows]
        return np.searchsorted(sessions, sessions, side="right") - np.arange(len(rows)) <= count

    def up_to(self, rows: np.ndarray, longest: int, searches: np.ndarray | None = None) -> "Events":
        """A session for each of `rows`: at most `longest` events before it, and then a search.

        The search is the row itself, or the one of `searches`, with its item concealed.
        """
        before = np.minimum(rows - self.starts[self.session_of_row[rows]], longest)
        sessions, places = spread(before + 1)
        taken, is_search = (rows - before)[sessions] + places, places == before[sessions]
        taken[is_search] = rows if searches is None else searches
        frame = self.frame.iloc[taken]
        frame = frame.assign(
            session=pd.Categorical(sessions),
            item=frame["item"].mask(is_search),
            action=np.where(is_search, Action.CLICK, frame["action"]),
        )
        return dataclasses.replace(self, frame=frame)

    def select(self, rows: np.ndarray) -> "Events":
        return dataclasses.replace(self, frame=self.frame.iloc[rows])
