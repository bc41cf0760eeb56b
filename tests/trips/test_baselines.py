"""Each baseline against its definition, written out with loops."""

import collections
import itertools
import math

import numpy as np
import pytest

from jaxtrip.core.numerics.sparse import top_per_row
from jaxtrip.trips.evaluation import baselines
from jaxtrip.trips.inputs.prefixes import final_prefixes
from jaxtrip.trips.reranking.counts import CountTables, PrefixStays

FOLD, K = 2, 10


class Plainly:
    def __init__(self, dataset):
        trips = [list(trip) for trip in np.split(dataset.items, dataset.stays.starts[1:])]
        self.trips = [trip for trip, fold in zip(trips, dataset.folds, strict=True) if fold != FOLD]
        self.stays = collections.Counter(itertools.chain(*self.trips))
        self.country = dict(dataset.codes[:, :2])

    def popularity(self, given):
        return {}

    def transitions(self, given):
        moves = itertools.chain(*map(itertools.pairwise, self.trips))
        return self._shares(after for before, after in moves if before == given[-1])

    def shares(self, given):
        scores = collections.Counter(self.transitions(given))
        for age, item in enumerate(reversed(given)):
            together = self._shares(
                other for trip in self.trips if item in trip for other in set(trip)
            )
            scores.update({other: 0.8**age * share for other, share in together.items()})
        return scores

    def session_knn(self, given):
        scores = collections.Counter()
        for trip in map(set, self.trips):
            scores.update(dict.fromkeys(trip, len(trip & set(given)) / math.sqrt(len(trip))))
        return scores

    def booking_rule(self, given):
        local = [item for item in self.ranked({}) if self.country[item] == self.country[given[-1]]]
        after = self.transitions(given)
        order = dict.fromkeys([given[0], given[-1], *self.ranked(after)[: len(after)], *local])
        return {item: len(order) - place for place, item in enumerate(order)}

    def ranked(self, scores):
        return sorted(self.stays, key=lambda n: (-round(scores.get(n, 0), 6), -self.stays[n], n))

    def _shares(self, items):
        counts = collections.Counter(items)
        return {item: count / counts.total() for item, count in counts.items()}


@pytest.mark.parametrize(
    "name", ["popularity", "transitions", "booking_rule", "shares", "session_knn"]
)
def test_ranks_follow_the_definition(dataset, name, monkeypatch):
    monkeypatch.setattr(baselines, "_NEIGHBOURS", 10_000)
    monkeypatch.setattr("jaxtrip.core.numerics.sparse.BLOCK_ENTRIES", 2000)
    plainly, prefixes = Plainly(dataset), final_prefixes(dataset.stays)[dataset.folds == FOLD]
    lists = [
        plainly.ranked(getattr(plainly, name)(list(dataset.items[first:end])))
        for first, end in zip(prefixes.first, prefixes.following, strict=True)
    ]
    history = PrefixStays.of(prefixes, dataset.codes, dataset.features)
    counts = CountTables(dataset.stay_table(), [FOLD])
    for place in range(1, K + 2):
        answers = np.array([ranked[place - 1] for ranked in lists])
        assert (
            baselines.baseline_ranks(counts, history, answers, K)[name] == place % (K + 1)
        ).all()
    unseen = np.full(len(lists), np.flatnonzero(counts.stays == 0)[-1])
    assert not baselines.baseline_ranks(counts, history, unseen, 1000)[name].any()


def test_largest_keeps_each_rows_best():
    matrix = baselines.csr_array(np.array([[0.5, 3, 0, 0.5], [0, 0, 0, 0], [0, 0, 7, 0]], "f"))
    assert top_per_row(matrix, 2).toarray().tolist() == [[0.5, 3, 0, 0], [0] * 4, [0, 0, 7, 0]]
