import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special

from jaxtrip.core.softmax import EXCLUDED, Blocking, log_normaliser


def problem(scale=1.0, items=101):
    rng = np.random.default_rng(0)
    queries, table = (rng.normal(0, scale, (rows, 8)).astype("f") for rows in (13, items))
    bias = np.where(rng.random(items) < 0.2, EXCLUDED, rng.normal(size=items)).astype("f")
    bias[:20] = EXCLUDED  # A whole first block with nothing in it.
    return queries, table, bias, rng.random(13).astype("f")


def by_hand(queries, table, bias, weights):
    logits = queries.astype(float) @ table.T.astype(float) + bias
    weighted = scipy.special.softmax(logits, axis=1) * weights[:, None]
    return weights @ scipy.special.logsumexp(logits, axis=1), weighted @ table, weighted.T @ queries


def blocked(queries, table, bias, weights, blocking):
    def total(queries, table):
        return weights @ log_normaliser(queries, table, jnp.asarray(bias), blocking)

    value, gradients = jax.jit(jax.value_and_grad(total, (0, 1)))(queries, table)
    return value, *gradients


@pytest.mark.parametrize("scale", [1, 30], ids=["ordinary", "logits in the thousands"])
@pytest.mark.parametrize("blocking", [Blocking(16), Blocking(16, kept_bytes=0), Blocking(4096)])
def test_value_and_gradients_equal_the_plain_softmax(blocking, scale):
    inputs = problem(scale)
    for actual, expected in zip(blocked(*inputs, blocking), by_hand(*inputs), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-5 * scale**2)


@pytest.mark.parametrize("kept_bytes", [0, 1 << 20])
@pytest.mark.parametrize("scale", [1, 30])
def test_bfloat16_is_the_softmax_of_rounded_operands(scale, kept_bytes):
    queries, table, *rest = problem(scale)
    rounded = [x.astype(jnp.bfloat16).astype("f") for x in (queries, table)]
    results = blocked(queries, table, *rest, Blocking(16, kept_bytes, "bfloat16"))
    for actual, expected in zip(results, by_hand(*rounded, *rest), strict=True):
        assert np.linalg.norm(actual - expected) < 0.005 * np.linalg.norm(expected)


def test_excluded_items_get_no_gradient():
    inputs = problem()
    assert not blocked(*inputs, Blocking(16))[2][inputs[2] == EXCLUDED].any()


def test_memory_for_logits_is_bounded():
    queries, table, bias = (jax.ShapeDtypeStruct(s, "f") for s in [(1024, 4), (10**6, 4), (10**6,)])
    gradient = jax.grad(lambda *inputs: log_normaliser(*inputs, Blocking()).sum(), (0, 1))
    memory = jax.jit(gradient).lower(queries, table, bias).compile().memory_analysis()
    assert memory.temp_size_in_bytes < 100e6  # All the logits would be 4 GB.
