"""Top-k lists as users get them: the limit on k, and the wide form with one row per list."""

import numbers
from typing import TYPE_CHECKING

from jaxtrip.core.errors import FieldError

if TYPE_CHECKING:  # The configs import this module, and --help must not wait for pandas.
    import pandas as pd

MAX_K = 1000


def check_k(k: int, available: int = MAX_K) -> int:
    """Returns k as an int, if it is within `MAX_K` and the number of `available` items."""
    limit = min(available, MAX_K)
    if not isinstance(k, numbers.Integral) or not 1 <= k <= limit:
        reason = ", the items trained on" if limit < MAX_K else ""
        raise FieldError("k", f"must be from 1 to {limit:,}{reason}, not {k!r}")
    return int(k)


def to_wide(recommendations: "pd.DataFrame", item_column: str, k: int) -> "pd.DataFrame":
    """Turns rows of (session, rank, item) into one row per session: id, item_1, ..., item_k.

    The session is the first column. Sessions keep their order, and short lists end in blanks.
    """
    session_column = recommendations.columns[0]
    wide = recommendations.pivot(index=session_column, columns="rank", values=item_column)
    wide = wide.reindex(recommendations[session_column].unique(), columns=range(1, k + 1))
    return wide.add_prefix(f"{item_column}_").rename_axis(columns=None).reset_index()
