"""Gives users and listings their types as of a moment, from what was settled before it."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from jaxtrip.core.dtypes import TEXT
from jaxtrip.data.actions import Action
from jaxtrip.data.catalog import Catalog
from jaxtrip.data.events import Events
from jaxtrip.hotels.methods.types.rules import Rule, Side, TypeRules
from jaxtrip.hotels.model.inventory import Inventory

END_OF_TIME = np.datetime64("9999-01-01", "us")

CatalogValues = Mapping[str, np.ndarray | list[str]]
"""By `Rule.key`, each hotel's number or label in the catalogue."""


@dataclasses.dataclass(frozen=True, eq=False)
class TypeAssigner:
    """Applies rules to events in which each session is one user's history."""

    events: Events
    hotels: np.ndarray
    """The hotel of each event."""
    catalog_values: CatalogValues

    def values(self, rule: Rule) -> pd.Series | None:
        """What the rule's column says at each event: in the catalogue, or else in the events."""
        if rule.key in self.catalog_values:
            return pd.Series(np.asarray(self.catalog_values[rule.key])[self.hotels])
        return rule.values_in(self.events.cells)

    def can_apply(self, rule: Rule) -> bool:
        """Whether the data has anything in the columns that the rule reads."""
        values = self.values(rule)
        return not rule.columns or (values is not None and bool(values.notna().any()))

    def quantile_edges(self, rule: Rule) -> list[float]:
        """Those that part the events' values into the rule's buckets, to three digits."""
        values = np.asarray(self.values(rule), float)
        edges = np.nanquantile(values, np.arange(1, rule.buckets) / rule.buckets)
        return sorted({float(f"{edge:.3g}") for edge in edges})

    def types(self, rules: Sequence[Rule], rows: np.ndarray, times: np.ndarray) -> pd.DataFrame:
        """The type of the user or listing of each of `rows` at its time, a column for each rule."""
        labels = {}
        for rule in rules:
            values = self.values(rule)
            if values is None:
                # A history without a column counts requests. A column that is absent is unknown.
                values = pd.Series(np.full(len(self.events), np.nan if rule.columns else 1.0))
            values = self._history(rule, values, rows, times) if rule.history else values.iloc[rows]
            labels[rule.name] = rule.label(values)
        return pd.DataFrame(labels)

    def _history(
        self, rule: Rule, values: pd.Series, rows: np.ndarray, times: np.ndarray
    ) -> pd.Series:
        """The rule's count or mean for each of `rows`, over requests settled before its time."""
        events, amounts = self.events, values.to_numpy(float)
        subjects = events.session_of_row if rule.side == "user" else self.hotels
        is_booked = is_counted = events.actions == Action.BOOKING
        if rule.history == "acceptance_rate":
            is_counted = is_booked | (events.actions == Action.REJECTION)
        settled = events.frame.filter(["time", "settled"]).max(axis=1)
        past = pd.DataFrame(
            {
                "subject": subjects,
                "time": settled.to_numpy("datetime64[us]"),
                "sum": np.where(is_booked, amounts, 0),
                "count": 1.0,
            }
        )
        past = past[is_counted & ~np.isnan(amounts)].sort_values("time", kind="stable")
        past[["sum", "count"]] = past.groupby("subject")[["sum", "count"]].cumsum()

        asked = pd.DataFrame({"subject": subjects[rows], "time": times})
        asked = asked.astype({"time": "datetime64[us]"}).sort_values("time", kind="stable")
        totals = pd.merge_asof(asked, past, on="time", by="subject", allow_exact_matches=False)
        totals = totals.set_axis(asked.index).sort_index()
        if rule.history == "bookings":
            return totals["count"].fillna(0)
        return totals["sum"] / totals["count"]


def catalog_values(rules: TypeRules, catalog: Catalog, inventory: Inventory) -> CatalogValues:
    """What the catalogue says of each of the inventory's hotels, for each rule that may ask."""
    by_rule: dict[str, np.ndarray | list[str]] = {}
    for rule in rules.rules:
        if rule.side == "user" and not rule.history:
            continue  # A user's type must not depend on the listing that is being asked for.
        values = rule.values_in_catalog(catalog)
        if values is not None and values.notna().any():
            values = values.set_axis(catalog.frame.index).reindex([None, *inventory.hotels.values])
            by_rule[rule.key] = (
                values.to_numpy(float) if rule.edges else rule.label(values).tolist()
            )
    return by_rule


def type_names(side: Side, types: pd.DataFrame) -> pd.Series:
    """Each type as text, such as user:guests=2..<3,bookings=<1."""
    first, *others = (f"{rule}=" + labels.astype(TEXT) for rule, labels in types.items())
    names = f"{side}:" + first
    for part in others:
        names += "," + part
    return names
