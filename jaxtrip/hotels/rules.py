"""Rules that map a user or a listing to a type, as of a moment. types.toml explains them."""

import dataclasses
import itertools
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from jaxtrip.core.errors import JaxtripError
from jaxtrip.data.columns import number_column, text_column
from jaxtrip.data.dates import date_columns
from jaxtrip.data.events import Action, Events
from jaxtrip.data.schema import tidy_header
from jaxtrip.data.tables import Table

SIDES = ("user", "listing")
END_OF_TIME = np.datetime64("9999-01-01", "us")
_HISTORIES = (None, "bookings", "acceptance_rate", "mean")
_UNKNOWN = "?"


@dataclasses.dataclass(frozen=True)
class Rule:
    name: str
    columns: tuple[str, ...]
    history: str | None
    edges: tuple[float, ...]

    def read(self, table: Table | None) -> pd.Series | None:
        """Its column's values, if the table has it."""
        if table is None or not self.columns or not all(table.find([own]) for own in self.columns):
            return None
        if len(self.columns) == 2:
            start, end = date_columns(table, self.columns, required=False).values()
            return (end - start).dt.days.astype(float)
        return (number_column if self.edges else text_column)(table, self.columns[0])

    def label(self, values: pd.Series) -> np.ndarray:
        if not self.edges:
            return values.astype(object).fillna(_UNKNOWN).to_numpy()
        edges = [f"{edge:g}" for edge in self.edges]
        names = [f"<{edges[0]}", *(f"{a}..<{b}" for a, b in itertools.pairwise(edges))]
        places = np.searchsorted(self.edges, values.to_numpy(float), side="right")
        return np.array([*names, f"{edges[-1]}+", _UNKNOWN], object)[
            np.where(values.isna(), -1, places)
        ]


def parse(rules: Mapping[str, Any]) -> dict[str, list[Rule]]:
    if set(rules) != set(SIDES) or not all(isinstance(own, dict) for own in rules.values()):
        raise JaxtripError("the rules need a [user] and a [listing] section, and no other")
    return {side: [_rule(side, *entry) for entry in rules[side].items()] for side in SIDES}


def _rule(side: str, name: str, own: Any) -> Rule:
    def require(holds: object, problem: str) -> None:
        if not holds:
            raise JaxtripError(f"the rule {name} of [{side}] {problem}")

    keys = {"column", "history", "edges"}
    require(isinstance(own, dict) and own.keys() <= keys, "may have column, history and edges")
    columns, history, edges = own.get("column", []), own.get("history"), own.get("edges", [])
    columns = columns if isinstance(columns, list) else [columns]
    require(history in _HISTORIES, f"has a history other than {', '.join(_HISTORIES[1:])}")
    require(
        len(columns) in ((1, 2) if history in (None, "mean") else (0,)), "has the wrong columns"
    )
    are_numbers = isinstance(edges, list) and all(isinstance(n, numbers.Real) for n in edges)
    require(are_numbers and edges == sorted(set(edges)), "needs edges that rise")
    require(edges or not (history or len(columns) == 2), "needs edges")
    return Rule(name, tuple(map(tidy_header, columns)), history, tuple(edges))


def as_of(
    rule: Rule, events: Events, values: pd.Series | None, owners: np.ndarray, asked: pd.DataFrame
) -> pd.Series:
    """A history rule for each `owner` and `time` asked, from rows settled strictly before."""
    booked, rejected = (events.actions == own for own in (Action.BOOKING, Action.REJECTION))
    amounts = np.ones(len(events)) if values is None else values.to_numpy(float)
    counted = (booked | rejected) if rule.history == "acceptance_rate" else booked
    counted = counted & ~np.isnan(amounts)
    times = events.frame[[name for name in ("time", "settled") if name in events.frame]].max(axis=1)
    past = pd.DataFrame(
        {
            "owner": owners,
            "time": times.to_numpy("datetime64[us]"),
            "sum": amounts * booked,
            "count": 1.0,
        }
    )
    past = past[counted].sort_values("time", kind="stable")
    past[["sum", "count"]] = past.groupby("owner")[["sum", "count"]].cumsum()
    ordered = asked.astype(past.dtypes[:2].to_dict()).sort_values("time", kind="stable")
    found = pd.merge_asof(ordered, past, on="time", by="owner", allow_exact_matches=False)
    found = found.set_axis(ordered.index).sort_index()
    return found["count"].fillna(0) if rule.history == "bookings" else found["sum"] / found["count"]
