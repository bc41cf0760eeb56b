import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxtrip.core.numerics.lookup import add_rows, look_up_each
from jaxtrip.core.numerics.plan import Plan
from jaxtrip.core.numerics.repeatable import repeatable_jit

pytestmark = pytest.mark.gpu
added = repeatable_jit(lambda *arrays: add_rows(*arrays, for_accelerator=True))


@pytest.mark.parametrize("width", [(), (3,)])
def test_each_row_is_summed_to_its_own_precision_in_any_order(width):
    """Row 0 is a hub, and the rows' values differ by thirty orders of magnitude."""
    rng = np.random.default_rng(0)
    rows = np.where(rng.random(3000) < 0.3, 0, rng.integers(50, size=3000))
    scales = 10.0 ** np.linspace(15, -15, 60).reshape(-1, *[1] * len(width))
    values = (rng.random((len(rows), *width)) * scales[rows]).astype("f")
    table, expected = np.zeros((60, *width), "f"), np.zeros((60, *width))
    np.add.at(expected, rows, values)
    found, order = added(table, rows, values), rng.permutation(len(rows))
    np.testing.assert_allclose(found, expected, rtol=2e-6)
    np.testing.assert_array_equal(found, added(table, rows[order], values[order]))


def test_the_greatest_sums_do_not_overflow():
    values = np.array([[1, -1]] * 5000 + [[0, 0]], "f")
    found = added(np.ones((3, 2), "f"), np.array([0] * 5000 + [2]), values)
    np.testing.assert_allclose(found, [[5001, -4999], [1, 1], [1, 1]], rtol=1e-5)


def test_small_and_large_tables_get_the_gradients_of_indexing():
    rng = np.random.default_rng(0)
    tables = [rng.normal(size=shape).astype("f") for shape in [(5, 2), (900, 4), (7, 3)]]
    rows = [jnp.asarray(rng.integers(min(len(table), 20), size=(6, 11))) for table in tables]

    def gradients(plan):
        def total(tables):
            return jnp.sin(jnp.concatenate(look_up_each(tables, rows, plan), axis=-1)).sum()

        return repeatable_jit(jax.grad(total))(tables)

    for found, expected in zip(
        gradients(Plan(for_accelerator=True)), gradients(Plan()), strict=True
    ):
        np.testing.assert_allclose(found, expected, atol=1e-5)
