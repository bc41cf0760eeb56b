import tracemalloc

import numpy as np
import pytest
from scipy.sparse import csr_array

from jaxtrip.core.numerics import metrics, sparse


def random_counts(seed, shape):
    return np.random.default_rng(seed).poisson(0.5, shape).astype("f")


@pytest.mark.parametrize("seed", range(3))
def test_a_pruned_product_equals_pruning_the_whole(seed, monkeypatch):
    monkeypatch.setattr(sparse, "BLOCK_ENTRIES", 900)
    left, right = random_counts(seed, (40, 9)), random_counts(seed + 9, (9, 400))
    found = sparse.pruned_product(
        csr_array(left), csr_array(right), lambda block, _: sparse.top_per_row(block, 5)
    )
    expected = left @ right
    np.put_along_axis(expected, np.argsort(-expected, kind="stable")[:, 5:], 0, axis=1)
    np.testing.assert_array_equal(found.toarray(), expected)


def test_a_pruned_product_never_holds_all_pairs(monkeypatch):
    """One session has 3,000 items. Its pairs would take 72 MB."""
    monkeypatch.setattr(sparse, "BLOCK_ENTRIES", 50_000)
    session = csr_array(np.random.default_rng(0).random((1, 3000), "f"))
    tracemalloc.start()
    sparse.pruned_product(csr_array(session.T), session, lambda b, _: sparse.top_per_row(b, 5))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e6


@pytest.mark.parametrize("seed", range(3))
def test_sparse_ranks_equal_a_sort_by_score_and_then_by_the_order_of_ties(seed):
    rng, scores = np.random.default_rng(seed), random_counts(seed, (50, 12))
    tie_order, targets = rng.permutation(12), rng.integers(12, size=50)
    expected = [
        np.lexsort([tie_order, -row]).tolist().index(target) + 1
        for row, target in zip(scores, targets, strict=True)
    ]
    found = metrics.sparse_ranks(csr_array(scores), targets, tie_order, tie_order[targets])
    assert found.tolist() == expected
