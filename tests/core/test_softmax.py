import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special

from jaxtrip.core.numerics.plan import Plan
from jaxtrip.core.numerics.products import project
from jaxtrip.core.numerics.softmax import exp_bfloat16, log_normaliser
from jaxtrip.core.runs.accelerators import is_accelerator

PLANS = [Plan(block_items=16), Plan(block_items=16, kept_bytes=0), Plan(), Plan(decoder="whole")]


def problem(scale=1.0, skipping=False, items=101, count=13, width=8):
    rng = np.random.default_rng(0)
    queries, table = (rng.normal(0, scale, (rows, width)).astype("f") for rows in (count, items))
    importance = np.where(rng.random(items) < 0.2, 0, rng.uniform(1, 50, items)).astype("f")
    importance[:20] = 0  # A whole first block with nothing in it.
    # Skipping the likeliest item is the hard case.
    likeliest = np.where(importance > 0, queries @ table.T, -np.inf).argmax(axis=1)
    skipped = (
        np.c_[np.r_[-1, importance.argmax(), likeliest[2:]], 7 * np.arange(13)]
        if skipping
        else None
    )
    return queries, table, importance, skipped, rng.random(count).astype("f")


def plain_logits(queries, table, importance, skipped):
    with np.errstate(divide="ignore"):
        logits = queries.astype(float) @ table.T.astype(float) + np.log(importance)
    if skipped is not None:
        logits[(skipped[..., None] == np.arange(len(table))).any(axis=1)] = -np.inf
    return logits


def by_hand(queries, table, importance, skipped, weights):
    logits = plain_logits(queries, table, importance, skipped)
    weighted = scipy.special.softmax(logits, axis=1) * weights[:, None]
    return weights @ scipy.special.logsumexp(logits, axis=1), weighted @ table, weighted.T @ queries


def blocked(*inputs, plan):
    """The anchors are up to 30 from the greatest logits."""
    anchors = plain_logits(*inputs[:4]).max(axis=1) + np.linspace(-30, 30, len(inputs[0]))

    def total(queries, table, importance, skipped, weights):
        logs = log_normaliser(queries, table, importance, skipped, jnp.asarray(anchors), plan)
        return (weights * logs).sum()

    value, gradients = jax.jit(jax.value_and_grad(total, (0, 1)))(*inputs)
    return value, *gradients


@pytest.mark.gpu
@pytest.mark.parametrize("skipping", [False, True])
@pytest.mark.parametrize("scale", [1, 30], ids=["ordinary", "logits in the thousands"])
@pytest.mark.parametrize("plan", PLANS)
def test_value_and_gradients_equal_the_plain_softmax(plan, scale, skipping):
    inputs = problem(scale, skipping)
    for actual, expected in zip(blocked(*inputs, plan=plan), by_hand(*inputs), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-5 * scale**2)


@pytest.mark.parametrize(("items", "block"), [(23, 3), (33, 16), (97, 17), (113, 50), (160, 20)])
def test_every_item_counts_once_whatever_the_block_size(items, block):
    inputs = problem(items=items)
    results = blocked(*inputs, plan=Plan(block_items=block))
    for actual, expected in zip(results, by_hand(*inputs), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-5)
    assert not results[2][inputs[2] == 0].any()


@pytest.mark.gpu
@pytest.mark.parametrize(("plan", "scale"), [(plan, 1) for plan in PLANS] + [(PLANS[0], 30)])
def test_bfloat16_is_the_softmax_of_rounded_operands(plan, scale):
    queries, table, *rest = problem(scale)
    rounded = [x.astype(jnp.bfloat16).astype("f") for x in (queries, table)]
    plan = dataclasses.replace(plan, dtype="bfloat16", for_accelerator=is_accelerator())
    results = blocked(*rounded, *rest, plan=plan)
    for actual, expected in zip(results, by_hand(*rounded, *rest), strict=True):
        assert np.linalg.norm(actual - expected) < 0.01 * np.linalg.norm(expected)


@pytest.mark.gpu
@pytest.mark.parametrize(("queries", "items", "width"), [(13, 101, 64), (300, 7000, 128)])
def test_the_fused_kernel_is_the_softmax_of_rounded_operands(queries, items, width):
    if getattr(jax.devices()[0], "compute_capability", None) != "9.0":
        pytest.skip("the fused kernel needs a Hopper GPU")
    inputs = problem(0.5, items=items, count=queries, width=width)
    inputs = *(x.astype(jnp.bfloat16).astype("f") for x in inputs[:2]), *inputs[2:]
    results = blocked(*inputs, plan=Plan("bfloat16", "fused"))
    for actual, expected in zip(results, by_hand(*inputs), strict=True):
        assert np.linalg.norm(actual - expected) < 0.005 * np.linalg.norm(expected)
    assert not results[2][inputs[2] == 0].any()


def test_memory_for_logits_is_bounded():
    def total(queries, table, weights):
        return log_normaliser(queries, table, weights, None, jnp.zeros(1024), Plan()).sum()

    inputs = (jax.ShapeDtypeStruct(shape, "f") for shape in [(1024, 4), (10**6, 4), (10**6,)])
    memory = jax.jit(jax.grad(total, (0, 1))).lower(*inputs).compile().memory_analysis()
    assert memory.temp_size_in_bytes < 100e6  # All the logits would be 4 GB.


def test_the_quick_exponential_is_as_close_as_it_says():
    exponents = np.linspace(-80, 88, 100_001, dtype="f")
    errors = np.asarray(exp_bfloat16(jnp.array(exponents)), float) / np.exp(exponents) - 1
    assert np.abs(errors).max() < 0.007
    assert abs(errors.mean()) < 0.001
    assert exp_bfloat16(jnp.array([-1e30, 0.0])).tolist() == [0, 1]


@pytest.mark.parametrize("plan", [PLANS[0], Plan("bfloat16"), PLANS[-1]])
def test_an_anchor_far_off_gives_a_finite_loss_and_gradient_on_the_right_side(plan):
    queries, table, importance = map(jnp.asarray, problem()[:3])
    anchors = jnp.where(np.arange(len(queries)) % 2, 500.0, -500.0)

    def total(queries, table):
        odds = log_normaliser(queries, table, importance, None, anchors, plan) - anchors
        return odds.sum(), odds

    gradients, odds = jax.jit(jax.grad(total, (0, 1), has_aux=True))(queries, table)
    assert all(np.isfinite(gradient).all() for gradient in gradients)
    np.testing.assert_allclose(odds[1::2], -50, atol=1e-3)
    np.testing.assert_allclose(odds[::2], 50 + np.log(importance.sum()), atol=0.01)


def test_a_projection_has_the_gradients_of_a_product():
    rng = np.random.default_rng(0)
    inputs, kernel, weights = (
        rng.normal(size=s).astype("f") for s in ((2, 3, 4), (4, 5), (2, 3, 5))
    )
    found = jax.grad(lambda *a: (project(*a, "float32") * weights).sum(), (0, 1))(inputs, kernel)
    np.testing.assert_allclose(found[0], weights @ kernel.T, atol=1e-5)
    np.testing.assert_allclose(found[1], np.einsum("sri,sro->io", inputs, weights), atol=1e-5)
