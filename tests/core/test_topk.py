import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxtrip.core.topk import queries_at_once, top_k


@pytest.mark.parametrize(("members", "items", "k"), [(1, 53, 4), (3, 53, 20), (3, 5003, 5)])
def test_equals_a_full_sort_of_the_mean_probability(members, items, k):
    logits = np.random.default_rng(items).normal(0, 2, (members, 9, items)).astype("f")
    mean = (np.exp(logits) / np.exp(logits).sum(axis=-1, keepdims=True)).mean(axis=0)
    probabilities, found = top_k(jax.nn.softmax, list(logits), jnp.ones(items, bool), k)
    np.testing.assert_array_equal(found, np.argsort(-mean, axis=1)[:, :k])
    np.testing.assert_allclose(probabilities, -np.sort(-mean, axis=1)[:, :k], rtol=1e-4)


def test_an_item_not_offered_ranks_behind_one_whose_probability_underflows():
    member, offered = jnp.array([[0.0, 0, 1]]), jnp.array([False, True, True])
    assert top_k(lambda own: own, [member], offered, 2)[1].tolist() == [[2, 1]]


@pytest.mark.parametrize("items", [5, 40_000, 2_000_000, 50_000_000])
def test_logits_stay_within_256_megabytes(items):
    assert 0 < 4 * items * queries_at_once(items) <= 256 << 20
