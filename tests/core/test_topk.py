import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special

from jaxtrip.core.topk import top_k


@pytest.mark.parametrize(("models", "items", "k"), [(1, 53, 4), (3, 53, 20), (3, 5003, 5)])
def test_equals_a_full_sort_of_the_mean_probability(models, items, k):
    rng = np.random.default_rng(items)
    queries, tables = (rng.normal(size=(models, rows, 6)).astype("f") for rows in (9, items))
    offered = rng.random((models, items)) > 0.3
    logits = np.where(offered[:, None], queries @ tables.transpose(0, 2, 1), -np.inf)
    mean = scipy.special.softmax(logits.astype(float), axis=-1).mean(axis=0)
    probabilities, found = top_k(*(list(jnp.asarray(x)) for x in (queries, tables, offered)), k)
    np.testing.assert_array_equal(found, np.argsort(-mean, axis=1)[:, :k])
    np.testing.assert_allclose(probabilities, -np.sort(-mean, axis=1)[:, :k], rtol=1e-4)


def test_an_excluded_item_ranks_behind_one_whose_probability_underflows():
    table, offered = jnp.array([[9.0], [-500.0], [500.0]]), jnp.array([False, True, True])
    assert top_k([jnp.ones((1, 1))], [table], [offered], 2)[1].tolist() == [[2, 1]]
