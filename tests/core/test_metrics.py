import numpy as np
import pytest
import scipy.stats

from jaxtrip.core.numerics import metrics


def test_scores_by_hand():
    ranks = metrics.ranks_in(np.array([[5, 6, 7]] * 4), np.array([5, 7, 9, 6]))
    assert ranks.tolist() == [1, 3, metrics.MISS, 2]
    scores = metrics.summarise(ranks)
    assert (scores.targets, scores.accuracy) == (4, 0.75)
    assert scores.mrr == pytest.approx((1 + 1 / 3 + 1 / 2) / 4)
    assert scores.ndcg == pytest.approx((1 + 1 / 2 + 1 / np.log2(3)) / 4)


def test_ties_count_against_the_answer():
    scores = np.array([[0.4, 0.4, 0.1], [0.5, 0.2, 0.2], [0.5, 0.3, 0.1], [0.5, 0.3, 0.1]])
    ranks = metrics.worst_ranks_in(np.array([[5, 6, 7]] * 4), scores, np.array([5, 6, 6, 7]), k=2)
    assert ranks.tolist() == [2, metrics.MISS, 2, metrics.MISS]


@pytest.mark.parametrize(("hits", "trials"), [(0, 10), (3, 57), (10, 10), (3725, 70662)])
def test_interval_agrees_with_scipy(hits, trials):
    expected = scipy.stats.binomtest(hits, trials).proportion_ci(method="wilson")
    assert metrics.wilson_interval(hits, trials) == pytest.approx(tuple(expected), abs=1e-12)
