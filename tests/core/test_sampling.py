import jax
import numpy as np
import pytest

from jaxtrip.core.numerics.sampling import Proposal


def draws(counts, size, repeats):
    proposal, keys = Proposal.of_counts(counts, size), jax.random.split(jax.random.key(0), repeats)
    return map(np.asarray, jax.vmap(lambda key: proposal.draw(key, size))(keys))


def test_every_items_expected_weight_is_one():
    """So the sampled normaliser is an unbiased estimate of the exact one."""
    counts = np.array([0, 5000, 1, 0, 40, 3, 900, 1, 2, 7, 20, 0])
    items, weights = draws(counts, 5, 100_000)
    mean_weight = np.bincount(items.ravel(), weights.ravel(), len(counts)) / len(items)
    np.testing.assert_allclose(mean_weight, counts > 0, rtol=0.04)
    assert (np.diff(items, axis=1) > 0).all()
    assert (items == 1).any(axis=1).all()


def test_millions_of_items_keep_their_chances():
    counts = np.append(np.full(100, 10**6), np.ones(2_000_000, int))
    _, weights = draws(counts, 2048, 20)
    assert weights.sum(axis=1) == pytest.approx(len(counts), rel=0.005)
