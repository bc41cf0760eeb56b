"""What can be counted in training trips, as sparse matrices over the items."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from jaxtrip.core.sparse import count_pairs, shares, spread
from jaxtrip.core.vocabulary import UNKNOWN
from jaxtrip.trips.config import LONGEST_CONTEXT
from jaxtrip.trips.dataset import Dataset
from jaxtrip.trips.features import FeatureSet
from jaxtrip.trips.folds import trained_by
from jaxtrip.trips.questions import Questions


def routes_of(dataset: Dataset) -> pd.DataFrame:
    """One row per stay, without ids or dates: all that the counts of any folds follow from."""
    return pd.DataFrame(
        {
            "fold": dataset.fold_of_row,
            "position": dataset.stays.positions.astype(np.int32),
            "item": dataset.items,
            "region": dataset.features.regions(dataset.codes[:-1]),
        }
    )


@dataclasses.dataclass(frozen=True, eq=False)
class History:
    """The stays that some questions give, one entry each, grouped by question and in order."""

    lengths: np.ndarray
    items: np.ndarray
    regions: np.ndarray

    @classmethod
    def of(cls, questions: Questions, codes: np.ndarray, features: FeatureSet) -> "History":
        questions = questions.recent()
        owners, places = spread(questions.history)
        given = codes[questions.first[owners] + places]
        return cls(questions.history, given[:, 0], features.regions(given))

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, run: slice) -> "History":
        entries = np.s_[self.lengths[: run.start].sum() : self.lengths[: run.stop].sum()]
        return History(self.lengths[run], self.items[entries], self.regions[entries])

    @functools.cached_property
    def ages(self) -> np.ndarray:
        """How many steps before the latest stay each entry is."""
        owners, places = spread(self.lengths)
        return self.lengths[owners] - 1 - places

    @property
    def is_first(self) -> np.ndarray:
        return spread(self.lengths)[1] == 0

    def matrix(self, weights: np.ndarray, width: int, of_regions: bool = False) -> csr_array:
        """[question, item or region], summing the entries' weights. Unknown ones are left out."""
        columns = self.regions if of_regions else self.items
        kept = (columns != UNKNOWN) & (columns < width) & (weights != 0)
        cells = spread(self.lengths)[0][kept], columns[kept]
        return csr_array((weights[kept].astype(np.float32), cells), shape=(len(self), width))


class Tallies:
    """Counts over the trips that any of `folds` trained on. Each is made on first use."""

    def __init__(self, routes: pd.DataFrame, folds: Sequence[int]) -> None:
        self.size, self.region_count = routes["item"].max() + 1, routes["region"].max() + 1
        routes = routes[trained_by(folds, routes["fold"].to_numpy())]
        self._items, self._positions, self._regions = (
            routes[name].to_numpy() for name in ("item", "position", "region")
        )
        self.stays = np.bincount(self._items, minlength=self.size)

    @functools.cached_property
    def popularity_rank(self) -> np.ndarray:
        """Each item's place by its number of stays, from 0."""
        return np.argsort(np.argsort(-self.stays, kind="stable"))

    @functools.cached_property
    def transitions(self) -> csr_array:
        """[item, the next item]"""
        moved = np.flatnonzero(self._positions > 0)
        return count_pairs(self._items[moved - 1], self._items[moved], (self.size, self.size))

    @functools.cached_property
    def membership(self) -> csr_array:
        """[trip, item], 1 or 0. A very long trip counts as several, to keep its pairs few."""
        trips = np.cumsum(self._positions % LONGEST_CONTEXT == 0) - 1
        return count_pairs(trips, self._items, (trips[-1] + 1, self.size)).sign()

    @functools.cached_property
    def cooccurrence_shares(self) -> csr_array:
        """[item, another item or itself], from the trips that hold both."""
        return shares(csr_array(self.membership.T @ self.membership))

    @functools.cached_property
    def by_region(self) -> csr_array:
        """[region, item], in stays."""
        return count_pairs(self._regions, self._items, (self.region_count, self.size))
