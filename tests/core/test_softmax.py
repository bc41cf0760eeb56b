import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special

from jaxtrip.core.numerics.products import project
from jaxtrip.core.numerics.softmax import Blocking, exp_bfloat16, log_normaliser


def problem(scale=1.0, skipping=False, items=101):
    rng = np.random.default_rng(0)
    queries, table = (rng.normal(0, scale, (rows, 8)).astype("f") for rows in (13, items))
    importance = np.where(rng.random(items) < 0.2, 0, rng.uniform(1, 50, items)).astype("f")
    importance[:20] = 0  # A whole first block with nothing in it.
    # Skipping the likeliest item is the hard case.
    likeliest = np.where(importance > 0, queries @ table.T, -np.inf).argmax(axis=1)
    skipped = (
        np.c_[np.r_[-1, importance.argmax(), likeliest[2:]], 7 * np.arange(13)]
        if skipping
        else None
    )
    return queries, table, importance, skipped, rng.random(13).astype("f")


def by_hand(queries, table, importance, skipped, weights):
    with np.errstate(divide="ignore"):
        logits = queries.astype(float) @ table.T.astype(float) + np.log(importance)
    if skipped is not None:
        logits[(skipped[..., None] == np.arange(len(table))).any(axis=1)] = -np.inf
    weighted = scipy.special.softmax(logits, axis=1) * weights[:, None]
    return weights @ scipy.special.logsumexp(logits, axis=1), weighted @ table, weighted.T @ queries


def blocked(*inputs, blocking):
    def total(queries, table, importance, skipped, weights):
        return weights @ log_normaliser(queries, table, importance, skipped, blocking)

    value, gradients = jax.jit(jax.value_and_grad(total, (0, 1)))(*inputs)
    return value, *gradients


@pytest.mark.parametrize("skipping", [False, True])
@pytest.mark.parametrize("scale", [1, 30], ids=["ordinary", "logits in the thousands"])
@pytest.mark.parametrize("blocking", [Blocking(16), Blocking(16, kept_bytes=0), Blocking(4096)])
def test_value_and_gradients_equal_the_plain_softmax(blocking, scale, skipping):
    inputs = problem(scale, skipping)
    for actual, expected in zip(blocked(*inputs, blocking=blocking), by_hand(*inputs), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-5 * scale**2)


@pytest.mark.parametrize(("items", "block"), [(23, 3), (33, 16), (97, 17), (113, 50), (160, 20)])
def test_every_item_counts_once_whatever_the_block_size(items, block):
    inputs = problem(items=items)
    results = blocked(*inputs, blocking=Blocking(block))
    for actual, expected in zip(results, by_hand(*inputs), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-5)
    assert not results[2][inputs[2] == 0].any()


@pytest.mark.parametrize("kept_bytes", [0, 1 << 20])
@pytest.mark.parametrize("scale", [1, 30])
def test_bfloat16_is_the_softmax_of_rounded_operands(scale, kept_bytes):
    queries, table, *rest = problem(scale)
    rounded = [x.astype(jnp.bfloat16).astype("f") for x in (queries, table)]
    results = blocked(queries, table, *rest, blocking=Blocking(16, kept_bytes, "bfloat16"))
    for actual, expected in zip(results, by_hand(*rounded, *rest), strict=True):
        assert np.linalg.norm(actual - expected) < 0.005 * np.linalg.norm(expected)


def test_memory_for_logits_is_bounded():
    inputs = (jax.ShapeDtypeStruct(shape, "f") for shape in [(1024, 4), (10**6, 4), (10**6,)])
    gradient = jax.grad(lambda *arrays: log_normaliser(*arrays, None, Blocking()).sum(), (0, 1))
    memory = jax.jit(gradient).lower(*inputs).compile().memory_analysis()
    assert memory.temp_size_in_bytes < 100e6  # All the logits would be 4 GB.


def test_the_quick_exponential_is_as_close_as_it_says():
    exponents = np.linspace(-80, 88, 100_001, dtype="f")
    errors = np.asarray(exp_bfloat16(jnp.array(exponents)), float) / np.exp(exponents) - 1
    assert np.abs(errors).max() < 0.007
    assert abs(errors.mean()) < 0.001
    assert exp_bfloat16(jnp.array([-1e30, 0.0])).tolist() == [0, 1]


@pytest.mark.parametrize("offset", [-500, -50, -40, 55, 70, 85, 500])
def test_any_offset_of_the_logits_only_moves_the_normaliser(offset):
    """One problem of a vmap may need the second pass while another does not."""
    queries, table, importance, _, _ = problem()
    table = np.c_[table, np.ones(len(table), "f")]
    both = np.stack([np.c_[queries, np.full(len(queries), x, "f")] for x in (0, offset)])
    plain, moved = _normalisers(both, table, importance)
    np.testing.assert_allclose(moved - offset, plain, atol=1e-3)


@jax.jit
def _normalisers(stacked, table, importance):
    return jax.vmap(lambda q: log_normaliser(q, table, importance, None, Blocking(16)))(stacked)


def test_a_projection_has_the_gradients_of_a_product():
    rng = np.random.default_rng(0)
    inputs, kernel, weights = (
        rng.normal(size=s).astype("f") for s in ((2, 3, 4), (4, 5), (2, 3, 5))
    )
    found = jax.grad(lambda *a: (project(*a, "float32") * weights).sum(), (0, 1))(inputs, kernel)
    np.testing.assert_allclose(found[0], weights @ kernel.T, atol=1e-5)
    np.testing.assert_allclose(found[1], np.einsum("sri,sro->io", inputs, weights), atol=1e-5)
