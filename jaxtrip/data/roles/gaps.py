"""Sessions for a table that has only users: one ends wherever its user pauses for long enough."""

import re

import numpy as np
import pandas as pd

from jaxtrip.core.dtypes import TEXT
from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.progress import report_count

NEVER = "none"
STRANGER = "anonymous/"
"""How the made-up ids of users without one begin."""
_UNITS = {"s": 1, "min": 60, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def parse_gap(text: str) -> np.timedelta64:
    """Such as "3d", "6h" or "30min"; or "none", which no pause exceeds."""
    if text == NEVER:
        return np.timedelta64(100_000, "D")
    found = re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?(min|[smhdw])", text.strip().lower())
    if not found:
        raise JaxtripError(f"gap must be a number with a unit, as in 3d, 6h or 30min, not {text!r}")
    return np.timedelta64(round(float(found[1]) * _UNITS[found[2]]), "s")


def cut_at_gaps(
    users: pd.Series, starts: pd.Series, gap: np.timedelta64, ends: pd.Series | None = None
) -> pd.Series:
    """Each row's session, named user/1, user/2, ... A pause lasts from all `ends` so far."""
    rows = np.lexsort([starts.to_numpy(), users.cat.codes.to_numpy()])
    owners, times = users.cat.codes.to_numpy()[rows], starts.to_numpy()[rows]
    busy_until = times
    if ends is not None:
        busy_until = ends.fillna(starts).iloc[rows].groupby(owners).cummax().to_numpy()
    begins_user = np.diff(owners, prepend=-1) != 0
    begins = begins_user | np.append(False, times[1:] - busy_until[:-1] > gap)
    names = users.iloc[rows[begins]].astype(TEXT)
    numbers = pd.Series(np.cumsum(begins_user)[begins], names.index)
    names += "/" + (numbers.groupby(numbers).cumcount() + 1).astype(TEXT)
    codes = np.empty(len(rows), np.int32)
    codes[rows] = np.cumsum(begins) - 1
    return pd.Series(pd.Categorical.from_codes(codes, pd.Index(names)), users.index)


def with_strangers(users: pd.Series, keys: pd.DataFrame) -> pd.Series:
    """Anonymous rows must not pass for one very busy user. Those with equal `keys` are one."""
    is_anonymous = users.isna().to_numpy()
    if not is_anonymous.any():
        return users
    message = "%s rows have no user (empty, NULL, NA or -1), and count as strangers'"
    report_count(is_anonymous.sum(), message)
    numbers = keys[is_anonymous].groupby(list(keys), observed=True, dropna=False).ngroup()
    names = users.astype(TEXT).mask(is_anonymous, STRANGER + numbers.astype(TEXT))
    return names.astype("category")


def without_anonymous(users: pd.Series) -> pd.Series:
    """Logs often write -1 for a visitor who is not signed in."""
    return users.mask(users == "-1")
