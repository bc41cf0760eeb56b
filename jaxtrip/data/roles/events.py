"""Which column of hotel events takes which role. A name wins, and a guess must fit the data."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from jaxtrip.core.dtypes import TEXT
from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.numerics.sparse import count_pairs
from jaxtrip.core.progress import log
from jaxtrip.data.io.tables import Table
from jaxtrip.data.io.times import SPREADSHEET_DAYS, find_time
from jaxtrip.data.schema import NO_COLUMN, SPELLINGS

_SMALLEST_TIME = 19_000_101
"""As a number, whether it is a compact date or an epoch."""
_FEWEST_RETURNS = 5


@dataclasses.dataclass(eq=False)
class EventRoles:
    """The roles of one table. A guess is withdrawn as soon as the cells contradict it."""

    columns: dict[str, str]
    """The column of each role that has one."""
    named: frozenset[str]
    """The roles whose column the user named."""
    guessed: frozenset[str]
    """The roles whose column was neither named nor used in training."""
    ignored: list[str]
    """Columns that have a usual name, but must not be taken for that role."""
    for_training: bool

    @classmethod
    def of(
        cls, table: Table, named: Mapping[str, str], for_training: bool, needs_order: bool = True
    ) -> "EventRoles":
        """Takes the named columns, then those of the training data, and then the usual names.

        Unless it is `for_training`, a named column may be absent.
        """
        given = {role: name for role, name in named.items() if name != NO_COLUMN}
        if for_training:
            table.require([part for name in given.values() for part in _parts(table, name)])
            turned_off = (SPELLINGS[role] for role in named.keys() - given.keys())
            ignored = sorted(name for names in turned_off for name in names if name in table.frame)
            trained = {}
        else:
            ignored, trained = list(table.conventions.ignored), dict(table.conventions.roles)
        settled = {
            role: name
            for role, name in (trained | given).items()
            if set(_parts(table, name)) <= set(table.frame)
        }
        used = [part for name in settled.values() for part in _parts(table, name)]
        table.require(used)
        columns = {}
        for role, spellings in SPELLINGS.items():
            if role == "market" and trained and role not in trained:
                spellings = spellings[:1]  # A few rows cannot show whose city a column holds.
            free = [name for name in spellings if name not in (*ignored, *used)]
            if name := settled.get(role) or table.find(free):
                columns[role] = find_time(table, name) if role in ("time", "order") else name
        guessed = frozenset(columns.keys() - settled.keys())
        roles = cls(columns, frozenset(given.keys() & settled), guessed, ignored, for_training)
        if "time" in guessed and not table.conventions.as_format_1:
            roles._check_time(table)
        for needed in (("item",), ("session", "user"), *[("order", "time")] * needs_order):
            if not columns.keys() & set(needed):
                flags = " or ".join(f"--{role}_column" for role in needed)
                hint = f": name yours with {flags} (in Python, hotels.EventColumns)"
                hint += ". --method=als and bpr need neither" if "time" in needed else ""
                expected = " or ".join(trained.get(role, SPELLINGS[role][0]) for role in needed)
                table.lacks(expected, hint if for_training else "")
        return roles

    def withdraw(self, role: str, reason: str) -> None:
        """Gives up a guess, and says why."""
        column = self.columns.pop(role)
        self.ignored.append(column)
        remedy = f". --{role}_column overrides this" if self.for_training else ""
        log.info("%s is not taken for the %s: %s%s", column, role, reason, remedy)

    @contextlib.contextmanager
    def explaining(self, role: str) -> Iterator[str]:
        """Yields the role's column. An error in one that was guessed says how to undo that."""
        try:
            yield self.columns[role]
        except JaxtripError as error:
            if role not in self.guessed or role == "item" or not self.for_training:
                raise
            advice = f"If that column is not the {role}, name another with --{role}_column, or none"
            raise JaxtripError(f"{error}. {advice}") from None

    def _check_time(self, table: Table) -> None:
        """Small numbers, such as the seconds into a session or 235900, can only give an order."""
        column = self.columns["time"]
        cells = table.frame.get(column, pd.Series(dtype=object))
        if cells.dtype.kind == "M":
            return
        numbers = pd.to_numeric(cells.dropna()[:1000].astype(TEXT), errors="coerce")
        if not len(numbers) or not (numbers < _SMALLEST_TIME).all():
            return
        other = table.find([n for n in SPELLINGS["time"] if n not in (column, *self.ignored)])
        if "order" in self.columns:
            self.withdraw("time", "its numbers are too small for times")
        elif (other or "session" in self.columns) and not numbers.between(*SPREADSHEET_DAYS).all():
            self.columns["order"] = self.columns.pop("time")
        if other and "time" not in self.columns:
            self.columns["time"] = other


def _parts(table: Table, name: str) -> list[str]:
    """The one column of this name, or the two of a pair such as day,clock."""
    return [name] if name in table.frame else name.split(",")


def hotels_keep_to_markets(sessions: pd.Series, hotels: pd.Series, markets: pd.Series) -> bool:
    """Whether two sessions with one hotel agree on its market far more than any two rows do.

    They do not if the column is, say, the visitor's home town.
    """
    visits = pd.DataFrame({"s": sessions.cat.codes, "h": hotels.cat.codes, "m": markets.cat.codes})
    visits = visits[(visits["h"] >= 0) & (visits["m"] >= 0)][:1_000_000].drop_duplicates()
    shape = len(hotels.cat.categories), len(markets.cat.categories)
    counts = count_pairs(visits["h"].to_numpy(), visits["m"].to_numpy(), shape).astype(float)
    per_hotel = counts.sum(axis=1)
    returns = np.maximum(per_hotel - 1, 0)
    disagreeing_pairs = per_hotel**2 - (counts**2).sum(axis=1)
    disagreements = (disagreeing_pairs / np.maximum(per_hotel, 1)).sum()
    by_chance = 1 - np.square(counts.sum(axis=0) / max(len(visits), 1)).sum()
    return returns.sum() < _FEWEST_RETURNS or disagreements <= 0.5 * by_chance * returns.sum()
