"""What one fold's counts say about the items that might come next."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array

from jaxtrip.core.sparse import largest, shares, spread
from jaxtrip.core.vocabulary import UNKNOWN
from jaxtrip.trips.counts import History, Tallies
from jaxtrip.trips.features import FeatureSet
from jaxtrip.trips.questions import Questions

_CANDIDATES, _ENTRIES_PER_ITEM, _WALK_WIDTH = 96, 128, 32
_DECAY = 0.8


class Evidence(NamedTuple):
    items: Any
    """[question, candidate]: those that the counts speak for, filled up with `UNKNOWN`."""
    signs: Any
    """[question, candidate, sign], all 0 for an item of which the counts say nothing."""
    context: Any
    """[question, sign]"""


class Witness:
    def __init__(self, tallies: Tallies, features: FeatureSet) -> None:
        self._features, self._stays = features, tallies.stays
        self._region_count = tallies.region_count
        self._trained_on = csr_array(diags_array(np.sign(tallies.stays), dtype=np.float32))
        members = tallies.membership
        # Two items of a short trip are more closely tied than two of a long one.
        ties = csr_array(members.T @ diags_array(1 / members.sum(axis=1)) @ members)
        ties -= diags_array(ties.diagonal())
        trips = np.maximum(members.sum(axis=0), 1)
        self._alike = largest(
            ties * trips[None] ** -0.5 * trips[:, None] ** -0.5, _ENTRIES_PER_ITEM
        )
        self._walk = largest(shares(ties), _WALK_WIDTH)
        self._after, self._before, self._together, self._local = (
            largest(shares(csr_array(counts)), _ENTRIES_PER_ITEM)
            for counts in (
                tallies.transitions,
                tallies.transitions.T,
                tallies.cooccurrence_shares,
                tallies.by_region,
            )
        )
        self._stays_on = 4 * (tallies.transitions.diagonal() + 0.2) / (tallies.stays + 2)
        self._comes_back = 2 * np.log((tallies.stays + 2) / (trips + 1.6))

    def __call__(self, questions: Questions, stays: np.ndarray) -> Evidence:
        history = History.of(questions, stays, self._features)
        ends_trip = self._features.ends_trip(stays[questions.following])
        ages = history.ages
        last, second, first, recent, visits = (
            history.matrix(weights, len(self._stays))
            for weights in (ages == 0, ages == 1, history.is_first, _DECAY**ages, ages >= 0)
        )
        region, trip = (
            history.matrix(ages == 0, self._region_count, of_regions=True),
            shares(recent),
        )
        counted = [last @ self._after, last @ self._before, last @ self._together]
        counted += [trip @ self._together, trip @ self._after, trip @ self._alike]
        counted += [largest(trip @ self._walk, _WALK_WIDTH) @ self._walk, region @ self._local]
        best = largest(sum(counted, visits @ self._trained_on), _CANDIDATES)
        rows, places = spread(np.diff(best.indptr))
        items = np.full((len(history), _CANDIDATES), UNKNOWN, np.int32)
        items[rows, places] = best.indices

        def of(matrix: csr_array) -> np.ndarray:
            matrix.sort_indices()
            values = np.zeros(items.shape, np.float32)
            values[rows, places] = matrix[rows, best.indices] if len(rows) else 0
            return values

        is_first, times = of(first), of(visits)
        signs = [
            *(np.log1p(1000 * of(matrix)) / 4 for matrix in counted),
            *(of(last), of(second), of(recent), is_first, is_first * ends_trip[:, None]),
            np.log1p(times),
            *(habit[items] * (times > 0) for habit in (self._stays_on, self._comes_back)),
        ]
        context = [
            np.log1p(history.lengths) / 2,
            np.diff(visits.indptr) / np.maximum(history.lengths, 1),
            np.log1p(last @ self._stays) / 4,
            ends_trip,
        ]
        return Evidence(items, *(np.stack(own, axis=-1, dtype="f") for own in (signs, context)))
