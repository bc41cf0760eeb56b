"""The rules over a model's hotels, and the columns that results can carry."""

import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxtrip.core.dtypes import TEXT
from jaxtrip.core.errors import FieldError, JaxtripError
from jaxtrip.core.numerics.sparse import Runs
from jaxtrip.core.text import find_name
from jaxtrip.core.unknown import GivenColumn, count_unknown
from jaxtrip.data.rules.allowed import Rules
from jaxtrip.data.rules.candidates import read_candidates
from jaxtrip.data.rules.where import Facts
from jaxtrip.hotels.model.inventory import Status
from jaxtrip.hotels.model.listings import entries
from jaxtrip.hotels.workdir import FittedRun

_NAME_COLUMNS = ("name", "hotel_name", "listing_name", "property_name", "item_name", "title")


class Permitted(NamedTuple):
    """What some rules leave."""

    hotels: np.ndarray
    """Whether each may be in any list."""
    only: Runs | None
    """Each session's own candidates, if it has any."""
    unknown: dict[str, int]


class Offer:
    """Of one run."""

    def __init__(self, fitted: FittedRun) -> None:
        self._inventory, self._catalog = fitted.model.inventory, fitted.catalog

    @functools.cached_property
    def facts(self) -> Facts:
        """The id, the sessions, and each column of the catalogue under its header and its role."""
        inventory = self._inventory
        ids = pd.Index([None, *inventory.hotels.values], dtype=TEXT)
        catalog, lists = self._catalog.of(ids), {}
        by_role = {**catalog.frame.to_dict("series"), **inventory.facts.to_dict("series")}
        columns = {str(role): column for role, column in by_role.items() if column.notna().any()}
        columns |= dict.fromkeys(["id", "item_id"], ids.to_series())
        columns["sessions"] = pd.Series(inventory.counts, dtype=float)
        for role, header in catalog.headers.items():
            if role == "amenities":
                lists = dict.fromkeys([role, header], catalog.amenities)
                columns |= dict.fromkeys(lists, catalog.amenity_names.to_series())
            else:
                columns.setdefault(header, catalog.frame.get(role, columns["id"]))
        for name, column in catalog.others.items():
            columns.setdefault(str(name), column)
        return Facts(columns, lists)

    @property
    def own_names(self) -> list[str]:
        """Of the `facts`, the catalogue's columns but for the id, each once."""
        headers = [name for role, name in self._catalog.headers.items() if role != "item"]
        return [*headers, *self._catalog.others.columns]

    @property
    def name_column(self) -> str | None:
        """That of the hotels' names, if the catalogue has one."""
        return next((name for name in _NAME_COLUMNS if name in self._catalog.others), None)

    def permitted(self, rules: Rules, sessions: Mapping[str, pd.Series] | None = None) -> Permitted:
        """Lists of candidates may be keyed by any of the columns of `sessions`."""
        listed, unknown, known = None, {}, self._inventory.hotels
        if rules.candidates is not None:
            header = self._catalog.headers.get("item", "item_id")
            ids, only = read_candidates(rules.candidates, header, known, sessions or {})
            unknown = count_unknown({"candidates": GivenColumn(ids, known)})
            listed = known.encode(ids) if only is None else only
        facts = self.facts if rules.where else Facts({})
        mask = rules.mask(facts, self._inventory.statuses == Status.OFFERED, listed)
        return Permitted(mask, listed if isinstance(listed, Runs) else None, unknown)

    def permits(self, rules: Rules, hotels: np.ndarray, prices: np.ndarray) -> np.ndarray:
        """For each of some candidates. A price that is given counts in place of the catalogue's."""
        is_kept = self._inventory.statuses[hotels] == Status.OFFERED
        for condition in rules.where:
            if self.facts.column_of(condition) == "price":
                listed = self.facts.columns["price"].to_numpy()[hotels]
                live = pd.Series(np.where(np.isnan(prices), listed, prices))
                is_kept &= Facts({"price": live}).passing(condition)
            else:
                is_kept &= self.facts.passing(condition)[hotels]
        return is_kept

    def names_of(self, columns: str | Sequence[str]) -> list[str]:
        """As the `facts` spell them."""
        wanted = [columns] if isinstance(columns, str) else list(columns)
        names = list(self.facts.columns) if wanted else []
        try:
            return [names[find_name(str(name), names, "column")] for name in wanted]
        except JaxtripError as error:
            raise FieldError("columns", f"cannot be given: {error}") from None

    def with_columns(self, table: pd.DataFrame, columns: str | Sequence[str]) -> pd.DataFrame:
        """Adds these facts of each row's item_id."""
        if not (names := self.names_of(columns)):
            return table
        rows = self._inventory.hotels.encode(table["item_id"].astype(TEXT))
        for name in dict.fromkeys(names):
            column, matrix = self.facts.columns[name], self.facts.lists.get(name)
            if name in ("item_id", "market") and name in table:
                continue
            header = f"catalog_{name}" if name in table else name
            if matrix is None:
                table[header] = column.array[rows]
            else:
                table[header] = [*map("|".join, entries(matrix[rows], column))]
        return table
