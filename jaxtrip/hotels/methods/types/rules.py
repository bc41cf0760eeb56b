"""The rules that make a user's or a listing's type. types.toml explains them."""

import copy
import dataclasses
import itertools
import numbers
from collections.abc import Mapping
from typing import Any, Literal, NoReturn, get_args

import numpy as np
import pandas as pd

from jaxtrip.core.errors import JaxtripError
from jaxtrip.data.catalog import Catalog
from jaxtrip.data.io.cells import category_column, number_column
from jaxtrip.data.io.headers import tidy_header
from jaxtrip.data.io.tables import Table
from jaxtrip.data.io.times import date_columns
from jaxtrip.hotels.training.inputs import RulesToml

Side = Literal["user", "listing"]
History = Literal["bookings", "acceptance_rate", "mean"]
SIDES: tuple[Side, ...] = get_args(Side)
_HISTORIES: tuple[History, ...] = get_args(History)
_MISSING_LABEL = "?"


@dataclasses.dataclass(frozen=True)
class Rule:
    """One part of a type, such as a listing's price bucket."""

    side: Side
    name: str
    columns: tuple[str, ...]
    """None, one, or two of dates, which stand for the days between them."""
    history: History | None
    """What it counts of earlier requests. Without one, it reads the request itself."""
    edges: tuple[float, ...]
    """Where a number's buckets begin. Without any, the column is text."""
    buckets: int = 0
    """If the edges are left to the data, how many buckets of equal size it is to have."""

    @property
    def key(self) -> str:
        """The name with its side, such as listing.price."""
        return f"{self.side}.{self.name}"

    def values_in(self, table: Table | None) -> pd.Series | None:
        """The values of its columns, if the table has them."""
        if table is None or not self.columns:
            return None
        if not all(table.find([column]) for column in self.columns):
            return None
        if len(self.columns) == 2:
            start, end = date_columns(table, self.columns).values()
            return (end - start).dt.days.astype(float)
        (column,) = self.columns
        if self.edges:
            return number_column(table, column)
        return category_column(table, column, table.conventions.vocabularies.get(column))

    def values_in_catalog(self, catalog: Catalog) -> pd.Series | None:
        """The values under the column's name in the file, or else under the catalogue's name."""
        values = self.values_in(catalog.cells)
        if values is None and self.columns:
            return catalog.frame.get(self.columns[0])
        return values

    def label(self, values: pd.Series) -> np.ndarray:
        """Each value as it stands in a type's name: its text, its bucket, or "?"."""
        if not self.edges:
            return values.astype(object).fillna(_MISSING_LABEL).to_numpy()
        edges = [f"{edge:g}" for edge in self.edges]
        between = [f"{low}..<{high}" for low, high in itertools.pairwise(edges)]
        labels = np.array([f"<{edges[0]}", *between, f"{edges[-1]}+", _MISSING_LABEL], object)
        buckets = np.searchsorted(self.edges, values.to_numpy(float), side="right")
        return labels[np.where(values.isna(), len(labels) - 1, buckets)]


@dataclasses.dataclass(frozen=True, eq=False)
class TypeRules:
    """A checked file of rules."""

    rules: tuple[Rule, ...]
    toml: RulesToml
    """What they were parsed from, which is what a workdir stores."""

    @classmethod
    def parse(cls, toml: RulesToml) -> "TypeRules":
        """Checks the file's content. An error names the rule at fault."""
        sections = {side: entries for side, entries in toml.items() if isinstance(entries, dict)}
        if not set(toml) == set(sections) == set(SIDES):
            raise JaxtripError("the rules need a [user] and a [listing] section, and no other")
        rules = [
            _parse_rule(side, name, entry)
            for side in SIDES
            for name, entry in sections[side].items()
        ]
        return cls(tuple(rules), toml)

    def with_edges(self, edges: Mapping[Rule, list[float]]) -> "TypeRules":
        """A copy in which these rules have edges in place of their number of buckets."""
        toml: dict[str, Any] = copy.deepcopy(dict(self.toml))
        for rule, found in edges.items():
            del toml[rule.side][rule.name]["buckets"]
            toml[rule.side][rule.name]["edges"] = found
        return TypeRules.parse(toml)

    def of(self, side: Side) -> list[Rule]:
        """One side's rules, in the file's order."""
        return [rule for rule in self.rules if rule.side == side]


def _parse_rule(side: Side, name: str, entry: object) -> Rule:
    def fail(problem: str) -> NoReturn:
        raise JaxtripError(f"the rule {name} of [{side}] {problem}")

    if not isinstance(entry, dict) or not entry.keys() <= {"column", "history", "edges", "buckets"}:
        fail("may have column, history, and edges or buckets")
    if (buckets := entry.get("buckets", 0)) or "buckets" in entry:
        if buckets not in range(2, 101) or "edges" in entry or "column" not in entry:
            fail("may have from 2 to 100 buckets of a column, in place of edges")
        entry = entry | {"edges": [0]}  # Until the data is read, this marks it as a number.
    columns, history, edges = entry.get("column", []), entry.get("history"), entry.get("edges", [])
    if not isinstance(columns, list):
        columns = [columns]
    if history is not None and history not in _HISTORIES:
        fail(f"has a history other than {', '.join(_HISTORIES)}")
    column_counts = (1, 2) if history in (None, "mean") else (0,)
    if len(columns) not in column_counts:
        fail("has the wrong columns")
    are_numbers = isinstance(edges, list) and all(isinstance(edge, numbers.Real) for edge in edges)
    if not are_numbers or edges != sorted(set(edges)):
        fail("needs edges that rise")
    if not edges and (history or len(columns) == 2):
        fail("needs edges")
    return Rule(side, name, tuple(map(tidy_header, columns)), history, tuple(edges), int(buckets))
