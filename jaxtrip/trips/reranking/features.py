"""Candidates for the next item, and their features, from one fold's counts.

A stored reranker reads these features by position, so their order and scale must not change. New
ones go at the end of `last_features`, beyond those that it reads.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array, vstack

from jaxtrip.core.numerics.sparse import normalize_rows, padded_rows, top_per_row
from jaxtrip.core.vocabulary import UNKNOWN
from jaxtrip.trips.inputs.encoding import Vocabularies, trip_ends
from jaxtrip.trips.inputs.features import FeatureSet
from jaxtrip.trips.inputs.prefixes import Prefixes
from jaxtrip.trips.reranking.counts import PrefixStays
from jaxtrip.trips.reranking.pruned import WALK_WIDTH, PrunedCounts

_CANDIDATES, _CANDIDATES_BESIDE_PROPOSED = 96, 64
_RECENCY_DECAY = 0.8
_FIRST_AND_ENDS_TRIP, _ENDS_TRIP = 12, 3
"""Their places among the features of an item, and of a prefix."""


class CandidateFeatures(NamedTuple):
    """What the counts say about each prefix."""

    items: np.ndarray
    """[prefix, candidate]: the items that the counts favour, padded with `UNKNOWN`."""
    item_features: np.ndarray
    """[prefix, candidate, feature]: all 0 for an item of which the counts say nothing."""
    prefix_features: np.ndarray
    last_features: np.ndarray
    """Both are [prefix, feature]. The last ones come after the model's own."""
    traveller_probabilities: np.ndarray | None = None
    """[prefix, candidate], by the traveller network."""
    traveller_features: np.ndarray | None = None
    """[prefix, candidate, feature], of the history and the places."""


class CountFeaturizer:
    """Gives the `CandidateFeatures` of any prefixes, from one fold's counts."""

    def __init__(
        self, counts: PrunedCounts, features: FeatureSet, vocabularies: Vocabularies
    ) -> None:
        self._counts, self._features, self._vocabularies = counts, features, vocabularies
        self._trained_on = csr_array(diags_array(np.sign(counts.stays), dtype=np.float32))

    def __call__(
        self, prefixes: Prefixes, codes: np.ndarray, proposed: np.ndarray | None = None
    ) -> CandidateFeatures:
        """For prefixes of the encoded stays. Any `proposed` items are the first candidates."""
        counts = self._counts
        stays, item_count = PrefixStays.of(prefixes, codes, self._features), len(counts.stays)
        ends_trip, goes_on = trip_ends(
            self._features, codes[prefixes.following], self._vocabularies
        )
        last = stays.by_item(stays.ages == 0, item_count)
        second_last = stays.by_item(stays.ages == 1, item_count)
        first = stays.by_item(stays.is_first, item_count)
        recency = stays.by_item(_RECENCY_DECAY**stays.ages, item_count)
        visits = stays.by_item(np.ones(len(stays.items)), item_count)
        last_region = stays.by_region(stays.ages == 0, counts.in_region.shape[0])
        trip = normalize_rows(recency)
        count_scores = [
            last @ counts.successors,
            last @ counts.predecessors,
            last @ counts.cooccurring,
            trip @ counts.cooccurring,
            trip @ counts.successors,
            trip @ counts.similar,
            top_per_row(trip @ counts.walk, WALK_WIDTH) @ counts.walk,
            last_region @ counts.in_region,
        ]
        of_trip = [last, second_last, recency, first, visits]
        # As one matrix, they are summed and looked up in one pass each.
        stacked = vstack([visits @ self._trained_on, *count_scores, *of_trip], format="csr")
        total = _summing_matrix(len(stays), 1 + len(count_scores), stacked.shape[0]) @ stacked
        count = _CANDIDATES if proposed is None else _CANDIDATES_BESIDE_PROPOSED
        items = padded_rows(top_per_row(total, count), count)
        if proposed is not None:
            is_repeat = (items[..., None] == proposed[:, None]).any(axis=-1)
            items = np.hstack([proposed, np.where(is_repeat, UNKNOWN, items)])
        _, *values = _at_candidates(stacked, items)
        *of_counts, is_last, is_second_last, recency_weight, is_first, times_visited = values
        item_features = [np.log1p(1000 * scores) / 4 for scores in of_counts]
        item_features += [
            is_last,
            is_second_last,
            recency_weight,
            is_first,
            is_first * ends_trip[:, None],
            np.log1p(times_visited),
            counts.repeat_rate[items] * (times_visited > 0),
            counts.return_rate[items] * (times_visited > 0),
        ]
        distinct_share = np.diff(visits.indptr) / np.maximum(stays.lengths, 1)
        last_popularity = np.log1p(last @ counts.stays) / 4
        prefix_features = [np.log1p(stays.lengths) / 2, distinct_share, last_popularity, ends_trip]
        return CandidateFeatures(
            items,
            np.stack(item_features, axis=-1, dtype=np.float32),
            np.stack(prefix_features, axis=-1, dtype=np.float32),
            goes_on[:, None].astype(np.float32),
        )


def as_live(counted: CandidateFeatures) -> CandidateFeatures:
    """The features of the same prefixes, were it unknown whether their next stays end the trip."""
    of_items, of_prefixes = counted.item_features.copy(), counted.prefix_features.copy()
    of_items[..., _FIRST_AND_ENDS_TRIP] = of_prefixes[:, _ENDS_TRIP] = 0
    return CandidateFeatures(counted.items, of_items, of_prefixes, 0 * counted.last_features)


def _summing_matrix(rows: int, layers: int, columns: int) -> csr_array:
    """Its product with matrices that are stacked one below the other sums the first `layers`."""
    indices = (np.arange(rows)[:, None] + rows * np.arange(layers)).ravel().astype(np.int32)
    ends = layers * np.arange(rows + 1, dtype=np.int32)
    return csr_array((np.ones(len(indices), np.float32), indices, ends), shape=(rows, columns))


def _at_candidates(stacked: csr_array, items: np.ndarray) -> np.ndarray:
    """[layer, prefix, candidate]: the values of stacked [prefix, item] matrices at the `items`."""
    prefixes, count = items.shape
    # A table from each prefix and item to its place in the list, or to a spare place after it.
    distinct, renumbered = np.unique(np.append(items, np.int32(UNKNOWN)), return_inverse=True)
    column_of = np.zeros(stacked.shape[1], np.int32)
    column_of[distinct] = np.arange(len(distinct))
    places = np.full((prefixes, len(distinct)), count, np.min_scalar_type(count))
    places[np.arange(prefixes)[:, None], renumbered[:-1].reshape(items.shape)] = np.arange(count)
    places[:, UNKNOWN] = count

    rows, lengths = np.arange(stacked.shape[0]), np.diff(stacked.indptr)
    cells = np.repeat(rows % prefixes * len(distinct), lengths) + column_of.take(stacked.indices)
    moved = stacked.data.astype(np.float32), places.take(cells), stacked.indptr
    values = csr_array(moved, shape=(len(rows), count + 1)).toarray()
    return values[:, :count].reshape(-1, prefixes, count)
