"""What can be counted in training trips, as sparse matrices over the items."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from jaxtrip.core.numerics.sparse import count_pairs, product_sizes, ragged_indices
from jaxtrip.core.vocabulary import UNKNOWN
from jaxtrip.trips.config import MAX_CONTEXT
from jaxtrip.trips.inputs.features import FeatureSet
from jaxtrip.trips.inputs.folds import trained_by
from jaxtrip.trips.inputs.prefixes import Prefixes


@dataclasses.dataclass(frozen=True, eq=False)
class PrefixStays:
    """The stays of some prefixes, laid end to end: the counts' view of what the model is given."""

    lengths: np.ndarray
    items: np.ndarray
    regions: np.ndarray

    @classmethod
    def of(cls, prefixes: Prefixes, codes: np.ndarray, features: FeatureSet) -> "PrefixStays":
        """Looks the prefixes up in the encoded stays."""
        prefixes = prefixes.truncated()
        prefix_of_stay, positions = ragged_indices(prefixes.lengths)
        stays = codes[prefixes.first[prefix_of_stay] + positions]
        return cls(prefixes.lengths, stays[:, 0], features.regions(stays))

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, prefixes: slice) -> "PrefixStays":
        stays = np.s_[self.lengths[: prefixes.start].sum() : self.lengths[: prefixes.stop].sum()]
        return PrefixStays(self.lengths[prefixes], self.items[stays], self.regions[stays])

    @functools.cached_property
    def ages(self) -> np.ndarray:
        """How many steps before the latest of its prefix each stay is."""
        prefix_of_stay, positions = ragged_indices(self.lengths)
        return self.lengths[prefix_of_stay] - 1 - positions

    @property
    def is_first(self) -> np.ndarray:
        """Whether each stay begins its prefix."""
        _, positions = ragged_indices(self.lengths)
        return positions == 0

    def by_item(self, weights: np.ndarray, item_count: int) -> csr_array:
        """[prefix, item]: the sum of the stays' weights. Unknown items are left out."""
        return self._summed(self.items, weights, item_count)

    def by_region(self, weights: np.ndarray, region_count: int) -> csr_array:
        """[prefix, region], like `by_item`."""
        return self._summed(self.regions, weights, region_count)

    def _summed(self, columns: np.ndarray, weights: np.ndarray, width: int) -> csr_array:
        prefix_of_stay, _ = ragged_indices(self.lengths)
        kept = (columns != UNKNOWN) & (columns < width) & (weights != 0)
        cells = prefix_of_stay[kept], columns[kept]
        return csr_array((weights[kept].astype(np.float32), cells), shape=(len(self), width))


class CountTables:
    """Counts over the trips that any of `folds` trained on. Each table is made on first use."""

    def __init__(self, stay_table: pd.DataFrame, folds: Sequence[int], item_count: int = 0) -> None:
        """`item_count` is needed where there are places that no stay has."""
        self.item_count = max(stay_table["item"].max() + 1, item_count)
        self.region_count = stay_table["region"].max() + 1
        trained = stay_table[trained_by(folds, stay_table["fold"].to_numpy())]
        self._items, self._regions = trained["item"].to_numpy(), trained["region"].to_numpy()
        self._positions = trained["position"].to_numpy()
        self.stays = np.bincount(self._items, minlength=self.item_count)

    @functools.cached_property
    def popularity_rank(self) -> np.ndarray:
        """Each item's rank by its number of stays, from 0."""
        return np.argsort(np.argsort(-self.stays, kind="stable"))

    @functools.cached_property
    def transitions(self) -> csr_array:
        """[item, next item]: how often the one followed the other."""
        arrivals = np.flatnonzero(self._positions > 0)
        shape = self.item_count, self.item_count
        return count_pairs(self._items[arrivals - 1], self._items[arrivals], shape)

    @functools.cached_property
    def membership(self) -> csr_array:
        """[trip, item]: 1 or 0. A very long trip counts as several, to keep its pairs few."""
        trips = np.cumsum(self._positions % MAX_CONTEXT == 0) - 1
        return count_pairs(trips, self._items, (trips[-1] + 1, self.item_count)).sign()

    @functools.cached_property
    def trips_by_item(self) -> csr_array:
        """The transpose of `membership`. Their product may be too large to make all at once."""
        return csr_array(self.membership.T)

    @functools.cached_property
    def cooccurrence_sizes(self) -> np.ndarray:
        """At most how many items share a trip with each."""
        return product_sizes(self.trips_by_item, np.diff(self.membership.indptr), self.item_count)

    @functools.cached_property
    def by_region(self) -> csr_array:
        """[region, item]: the number of stays."""
        return count_pairs(self._regions, self._items, (self.region_count, self.item_count))
