"""Counts the values of a table that a model does not know, and stops if it knows no item."""

import difflib
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.progress import log, report_count
from jaxtrip.core.text import normalize_text
from jaxtrip.core.vocabulary import UNKNOWN, Vocabulary

WITHOUT_KNOWN_ITEM = "sessions_without_known_item"
_COMPARED = 100_000
"""The most known values among which one is sought that looks like an unknown one."""


class GivenColumn(NamedTuple):
    """A table's cells, which may be missing, and the values that the model knows there."""

    cells: pd.Series
    known: Vocabulary

    @property
    def is_known(self) -> np.ndarray:
        """Whether each cell holds a known value."""
        return self.known.encode(self.cells) != UNKNOWN

    @property
    def unknown(self) -> pd.Series:
        """The cells that hold any other value."""
        return self.cells[~self.is_known].dropna()


def count_unknown(columns: Mapping[str, GivenColumn]) -> dict[str, int]:
    """The unknown cells of each column that has any. They are also reported."""
    counts = {}
    for name, column in columns.items():
        if count := len(column.unknown):
            counts[name], given = count, column.cells.count()
            example = _example(column) if count == given else f"such as {_first(column)!r:.60}"
            log.info("%s", f"{name}: {count:,} of {given:,} values are unknown, {example}")
    return counts


def count_sessions_without_item(items: GivenColumn, sessions: np.ndarray) -> dict[str, int]:
    """How many sessions have no known item, if any have none. `sessions` has each cell's number."""
    count = int(np.count_nonzero(np.bincount(sessions, items.is_known) == 0))
    report_count(count, "sessions without any known item: %s")
    return {WITHOUT_KNOWN_ITEM: count} if count else {}


def require_known_item(name: str, items: GivenColumn, of: str = "this table") -> None:
    """Stops if items are given and none is known, since every answer would be the same."""
    if items.cells.notna().any() and not items.is_known.any():
        raise JaxtripError(
            f"the model knows no {name} of {of}, {_example(items)}. Ids must be spelled as "
            "in training: were leading zeros or letter case lost?"
        )


def _first(column: GivenColumn) -> str:
    return str(column.unknown.iloc[0])


def _example(column: GivenColumn) -> str:
    """An unknown value beside a known one: if possible, the one that it was before some damage."""
    given, known = list(column.unknown.unique()[:100]), column.known.values[:_COMPARED].tolist()
    if not known:
        return f"such as {given[0]!r:.60}"
    by_skeleton = {_skeleton(value): value for value in known}
    lookalikes = ((v, by_skeleton[_skeleton(v)]) for v in given if _skeleton(v) in by_skeleton)
    value, twin = next(lookalikes, (given[0], None))
    twin = twin or difflib.get_close_matches(value[:60], known[:1000], n=1, cutoff=0)[0]
    return f"such as {value!r:.60} where training had {twin!r:.60}"


def _skeleton(value: str) -> str:
    return normalize_text(value).replace(" ", "").lstrip("0")
