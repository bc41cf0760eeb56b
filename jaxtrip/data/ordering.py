"""The one set of rules for sessions, order, ties and repeats: of files, frames and requests."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxtrip.core.dtypes import TEXT
from jaxtrip.core.numerics.hashing import hash_column, mix
from jaxtrip.core.progress import log, report_count
from jaxtrip.data.io.tables import Table

_LARGE_SHARE, _MANY_ROWS = 0.1, 20


class TieBreakers(NamedTuple):
    """Hashes of the rows that share their moment with another."""

    order: np.ndarray
    """Decides their order: `tie_hashes`, as a rule."""
    content: np.ndarray
    """Of all that is used of a row. Rows that agree in it are repeats."""


class Ordering(NamedTuple):
    """The rows in order, without repeats."""

    rows: np.ndarray
    repeats: int
    ties: int
    """How many rows share their moment with the one before."""

    def report(self, table: Table) -> None:
        """Counts the repeats and the ties on screen."""
        table.count_set_aside("repeated", self.repeats, "rows that repeat another")
        report_count(
            self.ties, "%s rows tie with another of their session, so their order is arbitrary"
        )


def order_rows(
    keys: Sequence[pd.Series], break_ties: Callable[[np.ndarray], TieBreakers]
) -> Ordering:
    """Sorts rows by `keys`, the session first. `break_ties` is given the rows that remain tied.

    The result does not depend on the order of the rows, except where `break_ties` ties too.
    """
    moments = _combined(keys)
    rows = np.argsort(moments)
    moments = moments[rows]
    ties_with_previous = np.append(False, moments[1:] == moments[:-1])
    tied = np.flatnonzero(ties_with_previous | np.append(ties_with_previous[1:], False))
    if not len(tied):
        return Ordering(rows, repeats=0, ties=0)
    order, content = break_ties(rows[tied])
    by_content = np.lexsort([rows[tied], content, moments[tied]])
    is_repeat = np.zeros(len(tied), bool)
    is_repeat[by_content[1:]] = ties_with_previous[tied[1:]] & (np.diff(content[by_content]) == 0)
    by_hash = np.lexsort([content, order, moments[tied]])
    rows[tied] = rows[tied[by_hash]]
    repeats = int(is_repeat.sum())
    kept = np.delete(rows, tied[is_repeat[by_hash]])
    return Ordering(kept, repeats, ties=int(ties_with_previous.sum()) - repeats)


def tie_hashes(sessions: pd.Series, items: pd.Series) -> np.ndarray:
    """A hash of each row's session and item, by which tied rows are ordered.

    With the item alone, the same item would come first in every session, and models would learn it.
    """
    return mix(hash_column(sessions), hash_column(items))


def _combined(keys: Sequence[pd.Series]) -> np.ndarray:
    """One integer that sorts as the keys do, which is several times as fast as `np.lexsort`."""
    combined, size = np.zeros(len(keys[0]), np.int64), 1
    for key in keys:
        ranks, count = _ranks(key)
        if size * count >= 1 << 62:
            combined, so_far = pd.factorize(combined, sort=True)
            size = len(so_far)
        combined *= count
        combined += ranks
        size *= count
    return combined


def _ranks(key: pd.Series) -> tuple[np.ndarray, int]:
    """Integers from 0 that sort as the key does, and a bound on them."""
    if isinstance(key.dtype, pd.CategoricalDtype):
        return np.maximum(key.cat.codes.to_numpy(), 0), max(len(key.cat.categories), 1)
    if key.to_numpy().itemsize == 1 and key.min() >= 0:
        return key.to_numpy(), int(key.max()) + 1
    if key.to_numpy().dtype.kind in "iM" and len(key) and not key.hasnans:
        # Steps and times are ranks already, but for their gaps. That spares sorting them.
        numbers = key.to_numpy().astype(np.int64)
        if int(numbers.max()) - int(numbers.min()) < 1 << 62:
            numbers -= numbers.min()
            numbers //= max(np.gcd.reduce(numbers), 1)
            if numbers.max() < 1 << 31:
                return numbers, int(numbers.max()) + 1
    ranks, distinct = pd.factorize(key.to_numpy(), sort=True, use_na_sentinel=False)
    return ranks, len(distinct)


def sessions_by_user(sessions: pd.Series, users: pd.Series, is_guess: bool) -> pd.Series | None:
    """A session belongs to its user: an id that several users have becomes "user/id" for each.

    Rows without a user stay with their session's only user, as those before a login must. The
    result is None if the users' column was only guessed, and would cut most sessions into single
    rows.
    """
    session_codes, user_codes = sessions.cat.codes.to_numpy(), users.cat.codes.to_numpy()
    some_user = np.full(len(sessions.cat.categories), -1, user_codes.dtype)
    np.maximum.at(some_user, session_codes, user_codes)
    is_shared = np.zeros(len(some_user), bool)
    is_shared[session_codes[(user_codes >= 0) & (user_codes != some_user[session_codes])]] = True
    if not is_shared.any():
        return sessions
    rows = is_shared[session_codes]
    names = users[rows].astype(TEXT).fillna("") + "/" + sessions[rows].astype(TEXT)
    if is_guess and rows.mean() > 0.5 and (~names.duplicated(keep=False)).mean() > 0.5:
        return None
    report_count(is_shared.sum(), "%s session ids are used by several users, and become user/id")
    return sessions.astype(TEXT).mask(rows, names).astype("category")


def point_out_busy_user(users: pd.Series) -> None:
    """One id with a large share of the rows is often a bot, or a stand-in for all strangers."""
    counts = np.bincount(users.cat.codes.to_numpy().astype(np.int64) + 1, minlength=2)[1:]
    busiest, rows = int(counts.argmax()), counts.max()
    if rows >= _MANY_ROWS and rows >= _LARGE_SHARE * len(users):
        name, share = users.cat.categories[busiest][:60], f"{rows / len(users):.0%}"
        remedy = "if that id stands for anonymous visitors, leave those cells empty"
        log.warning("the user %r has %s of the rows: %s", name, share, remedy)
