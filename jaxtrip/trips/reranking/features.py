"""Candidates for the next item, and their features, from one fold's counts.

A stored reranker reads these features by position, so their order and scale must not change. New
ones go at the end of `last_features`, beyond those that it reads.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array

from jaxtrip.core.numerics.sparse import normalize_rows, padded_rows, top_per_row
from jaxtrip.core.vocabulary import UNKNOWN
from jaxtrip.trips.inputs.encoding import Vocabularies, trip_ends
from jaxtrip.trips.inputs.features import FeatureSet
from jaxtrip.trips.inputs.prefixes import Prefixes
from jaxtrip.trips.reranking.counts import PrefixStays
from jaxtrip.trips.reranking.pruned import WALK_WIDTH, PrunedCounts

_CANDIDATES, _CANDIDATES_BESIDE_PROPOSED = 96, 64
_RECENCY_DECAY = 0.8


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
        total = sum(count_scores, visits @ self._trained_on)
        count = _CANDIDATES if proposed is None else _CANDIDATES_BESIDE_PROPOSED
        items = padded_rows(top_per_row(total, count), count)
        if proposed is not None:
            is_repeat = (items[..., None] == proposed[:, None]).any(axis=-1)
            items = np.hstack([proposed, np.where(is_repeat, UNKNOWN, items)])
        rows, columns = np.nonzero(items)
        listed = items[rows, columns]

        def at_candidates(matrix: csr_array) -> np.ndarray:
            matrix.sort_indices()
            values = np.zeros(items.shape, np.float32)
            values[rows, columns] = matrix[rows, listed] if len(rows) else 0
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
