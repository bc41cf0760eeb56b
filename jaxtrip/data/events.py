"""Hotel events in order, grouped into sessions."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxtrip.core.dtypes import TEXT
from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.numerics.sparse import ragged_indices
from jaxtrip.data.actions import Action
from jaxtrip.data.io.tables import Table
from jaxtrip.data.read_report import ReadReport


class Shown(NamedTuple):
    """The lists shown, one entry after another."""

    rows: np.ndarray
    positions: np.ndarray
    items: pd.Series
    prices: np.ndarray
    """NaN where the log has none."""


@dataclasses.dataclass(frozen=True, eq=False)
class Events:
    """A log of clicks, bookings or searches. Each session's rows are together and in order."""

    frame: pd.DataFrame
    """Session, item and action, and whichever of user, market, time, dwell, weight and so on exist.

    A row without an item is a search. The index holds each row's position in `table`.
    """
    table: Table
    """The raw cells of any further columns."""
    reading: ReadReport
    lists: tuple[np.ndarray, pd.Series] | None = None
    """The length of the list shown in each row of `table`, and all their entries."""
    prices: np.ndarray | None = None
    """Of each of those entries."""
    min_rating: float | None = None
    """Below it, a row `is_poor`."""

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def columns(self) -> dict[str, str]:
        """The table's column for each role that has one."""
        return {role: name for role, name in self.reading.roles.items() if isinstance(name, str)}

    @functools.cached_property
    def starts(self) -> np.ndarray:
        """The first row of each session."""
        return np.flatnonzero(np.diff(self.frame["session"].cat.codes, prepend=-1))

    @property
    def lasts(self) -> np.ndarray:
        """The last row of each session."""
        return np.append(self.starts[1:], len(self)) - 1

    @functools.cached_property
    def session_of_row(self) -> np.ndarray:
        """Each row's session, numbered from 0."""
        lengths = np.diff(self.starts, append=len(self))
        return np.repeat(np.arange(len(self.starts), dtype=np.int32), lengths)

    @property
    def session_ids(self) -> pd.Index:
        """Each session's id."""
        return pd.Index(self.frame["session"].iloc[self.starts], dtype=TEXT)

    @property
    def id_header(self) -> str:
        """The name of those ids in results: user_id where users replace the table's sessions."""
        return "user_id" if "visit" in self.frame else "session_id"

    @property
    def id_column(self) -> str:
        """The table's column that those ids come from."""
        is_of_sessions = "session" in self.columns and "visit" not in self.frame
        return self.columns["session" if is_of_sessions else "user"]

    @property
    def actions(self) -> np.ndarray:
        """Each row's `Action`."""
        return self.frame["action"].to_numpy()

    @property
    def is_interest(self) -> np.ndarray:
        """Whether a row shows interest in its item, as a request does even if it is rejected."""
        is_passive = np.isin(self.actions, (Action.SKIP, Action.TEXT))
        return ~is_passive & self.frame["item"].notna().to_numpy()

    @property
    def is_poor(self) -> np.ndarray:
        """Whether a row gives its hotel a poor rating."""
        return np.asarray(self.frame.get("is_poor", np.zeros(len(self), bool)))

    def is_after(self, moment: pd.Timestamp) -> np.ndarray:
        """Whether each row is later."""
        if "time" not in self.frame:
            raise JaxtripError("test_after needs a column of times: name it with --time_column")
        return (self.frame["time"] > moment).to_numpy()

    @property
    def cells(self) -> Table:
        """The raw cells of these rows."""
        return self.table.select(self.frame.index.to_numpy())

    @functools.cached_property
    def shown(self) -> Shown:
        """The lists shown at these rows."""
        lengths, entries = self.lists or (np.zeros(len(self.table.frame), int), self.frame["item"])
        table_rows = self.frame.index.to_numpy()
        rows, positions = ragged_indices(lengths[table_rows])
        first_entries = (np.cumsum(lengths) - lengths)[table_rows]
        taken = first_entries[rows] + positions
        prices = np.full(len(rows), np.nan) if self.prices is None else self.prices[taken]
        return Shown(rows, positions, entries.iloc[taken], prices)

    def first_interests(self) -> np.ndarray:
        """The rows in which a session first shows interest in an item."""
        rows, items = np.flatnonzero(self.is_interest), self.frame["item"].cat
        keys = self.session_of_row.astype(np.int64) * len(items.categories) + items.codes.to_numpy()
        return rows[~pd.Index(keys[rows]).duplicated()]

    def latest(self, rows: np.ndarray, count: int) -> np.ndarray:
        """Marks the last `count` of each session among `rows`, which are in order."""
        sessions = self.session_of_row[rows]
        return np.searchsorted(sessions, sessions, side="right") - np.arange(len(rows)) <= count

    def up_to(self, rows: np.ndarray, longest: int, searches: np.ndarray | None = None) -> "Events":
        """A session for each of `rows`: at most `longest` events before it, and then a search.

        The search is the row itself, or the one of `searches`, with its item concealed.
        """
        before = np.minimum(rows - self.starts[self.session_of_row[rows]], longest)
        sessions, positions = ragged_indices(before + 1)
        taken, is_search = (rows - before)[sessions] + positions, positions == before[sessions]
        taken[is_search] = rows if searches is None else searches
        frame = self.frame.iloc[taken]
        frame = frame.assign(
            session=pd.Categorical(sessions),
            item=frame["item"].mask(is_search),
            action=np.where(is_search, Action.CLICK, frame["action"]),
        )
        return dataclasses.replace(self, frame=frame)

    def select(self, rows: np.ndarray) -> "Events":
        """Only some rows, given by position or as a mask."""
        return dataclasses.replace(self, frame=self.frame.iloc[rows])
