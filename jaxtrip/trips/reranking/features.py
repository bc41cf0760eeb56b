"""Candidates for the next item, and their features, from one fold's counts.

A stored reranker reads these features by position, so their order and scale must not change.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array

from jaxtrip.core.numerics.sparse import normalize_rows, ragged_indices, top_per_row
from jaxtrip.core.vocabulary import UNKNOWN
from jaxtrip.trips.inputs.encoding import Vocabularies, known_to_end_trip
from jaxtrip.trips.inputs.features import FeatureSet
from jaxtrip.trips.inputs.prefixes import Prefixes
from jaxtrip.trips.reranking.counts import CountTables, PrefixStays

_CANDIDATES, _ENTRIES_PER_ITEM, _WALK_WIDTH = 96, 128, 32
_RECENCY_DECAY = 0.8


class CandidateFeatures(NamedTuple):
    """What the counts say about each prefix."""

    items: np.ndarray
    """[prefix, candidate]: the items that the counts favour, padded with `UNKNOWN`."""
    item_features: np.ndarray
    """[prefix, candidate, feature]: all 0 for an item of which the counts say nothing."""
    prefix_features: np.ndarray
    """[prefix, feature]"""


class CountFeaturizer:
    """Prunes a fold's count tables once, and then gives the `CandidateFeatures` of any prefixes."""

    def __init__(
        self, counts: CountTables, features: FeatureSet, vocabularies: Vocabularies
    ) -> None:
        self._features, self._vocabularies = features, vocabularies
        self._stays, self._region_count = counts.stays, counts.region_count
        self._trained_on = csr_array(diags_array(np.sign(counts.stays), dtype=np.float32))
        membership = counts.membership
        trips = np.maximum(membership.sum(axis=0), 1)
        # Two items of a short trip are more closely linked than two of a long one.
        links = csr_array(membership.T @ diags_array(1 / membership.sum(axis=1)) @ membership)
        links -= diags_array(links.diagonal())
        cosines = links * trips[None] ** -0.5 * trips[:, None] ** -0.5
        self._similar = top_per_row(cosines, _ENTRIES_PER_ITEM)
        self._walk = top_per_row(normalize_rows(links), _WALK_WIDTH)
        self._successors = _top_shares(counts.transitions)
        self._predecessors = _top_shares(counts.transitions.T)
        self._cooccurring = _top_shares(counts.cooccurrence_shares)
        self._in_region = _top_shares(counts.by_region)
        # Smoothed rates, scaled to about 1: of staying twice in a row, and of stays per trip.
        self._repeat_rate = 4 * (counts.transitions.diagonal() + 0.2) / (counts.stays + 2)
        self._return_rate = 2 * np.log((counts.stays + 2) / (trips + 1.6))

    def __call__(self, prefixes: Prefixes, codes: np.ndarray) -> CandidateFeatures:
        """The candidates and features of prefixes of the encoded stays."""
        stays, item_count = PrefixStays.of(prefixes, codes, self._features), len(self._stays)
        ends_trip = known_to_end_trip(self._features, codes[prefixes.following], self._vocabularies)
        last = stays.by_item(stays.ages == 0, item_count)
        second_last = stays.by_item(stays.ages == 1, item_count)
        first = stays.by_item(stays.is_first, item_count)
        recency = stays.by_item(_RECENCY_DECAY**stays.ages, item_count)
        visits = stays.by_item(np.ones(len(stays.items)), item_count)
        last_region = stays.by_region(stays.ages == 0, self._region_count)
        trip = normalize_rows(recency)
        count_scores = [
            last @ self._successors,
            last @ self._predecessors,
            last @ self._cooccurring,
            trip @ self._cooccurring,
            trip @ self._successors,
            trip @ self._similar,
            top_per_row(trip @ self._walk, _WALK_WIDTH) @ self._walk,
            last_region @ self._in_region,
        ]
        candidates = top_per_row(sum(count_scores, visits @ self._trained_on), _CANDIDATES)
        rows, columns = ragged_indices(np.diff(candidates.indptr))
        items = np.full((len(stays), _CANDIDATES), UNKNOWN, np.int32)
        items[rows, columns] = candidates.indices

        def at_candidates(matrix: csr_array) -> np.ndarray:
            matrix.sort_indices()
            values = np.zeros(items.shape, np.float32)
            values[rows, columns] = matrix[rows, candidates.indices] if len(rows) else 0
            return values

        is_first, times_visited = at_candidates(first), at_candidates(visits)
        item_features = [np.log1p(1000 * at_candidates(scores)) / 4 for scores in count_scores]
        item_features += [
            at_candidates(last),
            at_candidates(second_last),
            at_candidates(recency),
            is_first,
            is_first * ends_trip[:, None],
            np.log1p(times_visited),
            self._repeat_rate[items] * (times_visited > 0),
            self._return_rate[items] * (times_visited > 0),
        ]
        distinct_share = np.diff(visits.indptr) / np.maximum(stays.lengths, 1)
        last_popularity = np.log1p(last @ self._stays) / 4
        prefix_features = [np.log1p(stays.lengths) / 2, distinct_share, last_popularity, ends_trip]
        return CandidateFeatures(
            items,
            np.stack(item_features, axis=-1, dtype=np.float32),
            np.stack(prefix_features, axis=-1, dtype=np.float32),
        )


def _top_shares(counts: csr_array) -> csr_array:
    return top_per_row(normalize_rows(csr_array(counts)), _ENTRIES_PER_ITEM)
