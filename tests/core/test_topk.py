import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxtrip.core.numerics.topk import as_bits, largest, query_chunk_size, top_k, top_k_padded


def test_by_hand_the_mean_outvotes_each_members_favourite_and_ties_go_to_the_lower_item():
    members = [jnp.array([[0.5, 0.375, 0, 0.125]]), jnp.array([[0, 0.375, 0.5, 0.125]])]
    means, items = top_k(lambda scores: scores, members, jnp.ones(4, bool), 3)
    assert (items.tolist(), means.tolist()) == ([[1, 0, 2]], [[0.375, 0.25, 0.25]])


def test_a_short_list_ends_in_minus_infinity():
    values, items = top_k_padded(np.array([[1.0, 3.0]]), 3)
    assert (values.tolist(), items[0, :2].tolist()) == ([[3, 1, -np.inf]], [1, 0])


@pytest.mark.parametrize(("members", "items", "k"), [(1, 53, 4), (3, 53, 20), (3, 5003, 5)])
def test_equals_a_full_sort_of_the_mean_probability(members, items, k):
    logits = np.random.default_rng(items).normal(0, 2, (members, 9, items)).astype("f")
    mean = (np.exp(logits) / np.exp(logits).sum(axis=-1, keepdims=True)).mean(axis=0)
    probabilities, found = top_k(jax.nn.softmax, list(logits), jnp.ones(items, bool), k)
    np.testing.assert_array_equal(found, np.argsort(-mean, axis=1)[:, :k])
    np.testing.assert_allclose(probabilities, -np.sort(-mean, axis=1)[:, :k], rtol=1e-4)


def test_an_item_not_offered_ranks_behind_one_whose_probability_underflows():
    member, offered = jnp.array([[0.0, 0, 1]]), jnp.array([False, True, True])
    assert top_k(lambda scores: scores, [member], offered, 2)[1].tolist() == [[2, 1]]


@pytest.mark.parametrize("items", [40_000, 2_000_000])
def test_ten_members_compile_to_the_memory_of_a_few(items):
    """As XLA accounts for it. The scores of all ten at once would be 170 MB and 2.6 GB."""
    queries = [jax.ShapeDtypeStruct((query_chunk_size(items), 4), "f")] * 10
    table = jax.ShapeDtypeStruct((4, items), "f")

    def rank(queries, table):
        return top_k(lambda query: query @ table, queries, jnp.ones(items, bool), 5)

    memory = jax.jit(rank).lower(queries, table).compile().memory_analysis()
    assert memory.temp_size_in_bytes < min(1e9, 2000 * items)


@pytest.mark.parametrize(("items", "k"), [(5000, 7), (4096, 32), (70_001, 3), (50, 50)])
@pytest.mark.parametrize("distinct", [3, 10**6], ids=["many ties", "few ties"])
def test_the_largest_equal_a_stable_sort(items, k, distinct):
    scores = np.random.default_rng(items).integers(distinct, size=(5, items)).astype("f")
    scores[0, 2:] = -np.inf
    values, found = jax.jit(largest, static_argnums=1)(scores, k)
    expected = np.argsort(-scores, axis=1, kind="stable")[:, :k]
    np.testing.assert_array_equal(found, expected)
    np.testing.assert_array_equal(values, np.take_along_axis(scores, expected, 1))


@pytest.mark.parametrize("items", [70, 5000])
def test_a_mask_strikes_items_out(items):
    rng = np.random.default_rng(items)
    scores = rng.normal(size=(3, items)).astype("f")
    masks = rng.random((3, items)) < np.array([[0.5], [0.002], [1]])
    values, found = jax.jit(largest, static_argnums=1)(scores, 12, np.stack([*map(as_bits, masks)]))
    expected = np.sort(np.where(masks, scores, -np.inf))[:, :-13:-1]
    np.testing.assert_array_equal(values, expected)
    is_listed = np.isfinite(expected)
    np.testing.assert_array_equal(
        scores[is_listed.nonzero()[0], found[is_listed]], values[is_listed]
    )
