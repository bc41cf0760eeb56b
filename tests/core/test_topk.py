import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special

from jaxtrip.core.softmax import EXCLUDED
from jaxtrip.core.topk import top_k


@pytest.mark.parametrize(("models", "items", "k"), [(1, 53, 4), (3, 53, 20), (3, 5003, 5)])
def test_equals_a_full_sort_of_the_mean_probability(models, items, k):
    rng = np.random.default_rng(items)
    queries, tables = (rng.normal(size=(models, rows, 6)).astype("f") for rows in (9, items))
    biases = np.where(rng.random((models, items)) < 0.3, EXCLUDED, 0).astype("f")
    logits = queries @ tables.transpose(0, 2, 1) + biases[:, None]
    mean = scipy.special.softmax(logits.astype(float), axis=-1).mean(axis=0)
    probabilities, found = top_k(*map(jnp.asarray, (queries, tables, biases)), k)
    np.testing.assert_array_equal(found, np.argsort(-mean, axis=1)[:, :k])
    np.testing.assert_allclose(probabilities, -np.sort(-mean, axis=1)[:, :k], rtol=1e-4)


def test_an_excluded_item_ranks_behind_one_whose_probability_underflows():
    table, bias = jnp.array([[[9.0], [-500.0], [500.0]]]), jnp.array([[EXCLUDED, 0, 0]])
    assert top_k(jnp.ones((1, 1, 1)), table, bias, 2)[1].tolist() == [[2, 1]]
