"""The cities that a model knows, as people see them and look them up."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxtrip.core.dtypes import TEXT
from jaxtrip.core.text import NameSearch
from jaxtrip.data.catalog import COORDINATES
from jaxtrip.data.names import distinct_names
from jaxtrip.data.places import NAME, REGION, descriptions
from jaxtrip.data.rules.allowed import Rules
from jaxtrip.trips.recommender import Recommender

_SEARCHED_COLUMNS = 4
_MOST_GROUPS, _MOST_POINTS = 500, 3000


class CityDirectory:
    """Its tables are by id, with the most visited city first."""

    def __init__(self, model: Recommender, names: Mapping[str, str]) -> None:
        """The `names`, by id, take the place of those that the places have."""
        items, self._facts = model.items(), model.catalogue.facts
        self._codes = np.argsort(-items["stays"].to_numpy(), kind="stable") + 1
        facts = pd.DataFrame(self._facts.columns).iloc[self._codes]
        self._ids, self._countries = facts.index, items[REGION].dropna().to_dict()
        listed = facts[NAME].dropna().astype(TEXT) if NAME in facts else pd.Series()
        self._names = dict(zip(listed.index, listed, strict=True)) | dict(names)
        self._descriptions = descriptions(facts.drop(columns=["id", model.workdir.schema.item]))
        self._labels = distinct_names(self._names, self._descriptions)
        further = self._descriptions.drop(columns=REGION, errors="ignore")
        self._about = further.iloc[:, 0].dropna().to_dict() if len(further.columns) else {}
        self._points = _points(facts)
        self._point_of = dict(
            zip(self._points.index, self._points.to_numpy().tolist(), strict=True)
        )
        contexts = self._descriptions.iloc[:, :_SEARCHED_COLUMNS].fillna("").to_numpy(object)
        self._search = NameSearch(
            [self._names.get(city, "") for city in self._ids],
            self._ids.tolist(),
            [" ".join(cells) for cells in contexts],
        )

    def __contains__(self, city: str) -> bool:
        return city in self._ids

    def describe(self, city: str) -> dict[str, Any]:
        """The fields of a `City`."""
        name, label = self._names.get(city), self._labels.get(city)
        return {
            "id": city,
            "name": name,
            "country": self._countries.get(city),
            "label": None if label == name else label,
            "about": self._about.get(city),
            **dict(zip(COORDINATES, self._point_of.get(city, ()), strict=False)),
        }

    def search(self, query: str, k: int, where: Sequence[str]) -> list[str]:
        """The best k matches that meet the conditions, or without a query the most visited."""
        found = self._search(query)
        for condition in Rules(where=where).where:
            found = found[self._facts.passing(condition)[self._codes[found]]]
        return self._ids[found[:k]].tolist()

    def groups(self) -> dict[str, list[str]]:
        """The commonest values of each column that many cities share, such as their region."""
        groups = {}
        for name, column in self._descriptions.items():
            counts = column.value_counts()
            if len(counts) > 1 and (name == REGION or 2 * len(counts) <= counts.sum()):
                groups[str(name)] = sorted(counts.index[:_MOST_GROUPS], key=str.casefold)
        return groups

    def points(self) -> list[list[float]]:
        """The latitude and longitude of the most visited, as the background of a map."""
        return self._points[:_MOST_POINTS].round(4).to_numpy().tolist()


def _points(facts: pd.DataFrame) -> pd.DataFrame:
    numbers = facts.select_dtypes(float).filter([*itertools.chain(*COORDINATES.values())])
    columns = {axis: numbers.filter(names).mean(axis=1) for axis, names in COORDINATES.items()}
    points = pd.DataFrame(columns)
    return points[(points["latitude"].abs() <= 90) & (points["longitude"].abs() <= 180)]
