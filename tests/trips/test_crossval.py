import dataclasses
import types

import jax
import numpy as np
import pytest

from jaxtrip import Config
from jaxtrip.core.numerics.plan import Plan
from jaxtrip.core.runs.devices import FoldGrid
from jaxtrip.trips.inputs.batching import BatchShape
from jaxtrip.trips.inputs.features import PAPER_FEATURES
from jaxtrip.trips.model.extensions import build_model
from jaxtrip.trips.training.crossval import CrossValidator
from jaxtrip.trips.training.device_plan import choose_plan, folds_per_device, within_memory
from jaxtrip.trips.training.step import TrainStep
from tests.helpers import TINY, assert_trees_close

BEST = Config.preset("best", width=8, batch_size=50, learning_rate=0.01, negatives=32)


def one_epoch(dataset, folds, devices, config=TINY, plan=None):
    validator = CrossValidator(
        dataset,
        config,
        len(folds),
        jax.devices()[:devices],
        keep_plan=lambda _, choose: plan or choose(),
    )
    assert len(validator.grid.devices) == devices
    validator.start(folds)
    states = jax.device_get(validator.run_epoch(1, lambda steps: None))
    return dict(zip(folds, states, strict=True))


def test_fold_3_is_the_same_alone_under_vmap_and_under_pmap(dataset):
    alone = one_epoch(dataset, [3], devices=1)[3]
    for folds, devices in (([1, 3, 8], 1), (list(range(10)), 4)):
        together = one_epoch(dataset, folds, devices)
        # Adam's moments are raw gradients, so they would show a scaling that the weights hide.
        assert_trees_close(together[3].adam, alone.adam, rtol=1e-3, atol=1e-6)
        assert_trees_close(together[3].params, alone.params, atol=1e-4)
        assert together[3].loss == pytest.approx(alone.loss, rel=1e-5)
        assert not np.allclose(together[1].params["item"], alone.params["item"], atol=0.01)


@pytest.mark.parametrize(
    ("folds", "devices", "most", "expected"),
    [(10, 4, 10, (4, 3)), (10, 1, 4, (1, 4)), (10, 8, 1, (5, 1)), (1, 4, 10, (4, 1))],
)
def test_grids(folds, devices, most, expected):
    grid = FoldGrid.for_folds(folds, range(devices), most)
    assert (len(grid.devices), grid.per_device) == expected


@pytest.mark.parametrize(
    ("config", "plan", "folds"),
    [
        (TINY, Plan(block_items=32), [3]),
        (dataclasses.replace(TINY, softmax="sampled", negatives=32), Plan(), [1, 3]),
        (BEST, Plan(decoder="whole", for_accelerator=True), [3]),
        (dataclasses.replace(TINY, mode="many_to_one", batch_size=9, cell="lstm"), Plan(), [0]),
    ],
    ids=["exact", "sampled, two folds", "best as on a GPU", "few targets and rows"],
)
def test_a_batch_split_over_four_devices_has_the_raw_gradient_of_one(dataset, config, plan, folds):
    """After one step, Adam's moments are the gradient and its square, each times a constant."""

    def after_one_step(devices):
        chosen = {"keep_plan": lambda *_: plan}
        validator = CrossValidator(dataset, config, len(folds), jax.devices()[:devices], **chosen)
        assert len(validator.grid.devices) == devices
        validator.start(folds)
        batches = [next(validator.batcher.epoch(fold, 1))[0] for fold in folds]
        validator.dispatch(validator.grid.stack(batches), 1)
        state = validator.grid.unstack(validator._state, len(folds))[-1]
        return state.loss, state.adam.mu, [table.nu**0.5 for table in state.row_adam.values()]

    split, alone = after_one_step(4), after_one_step(1)
    for found, expected in zip(jax.tree.leaves(split), jax.tree.leaves(alone), strict=True):
        found, expected = np.asarray(found), np.asarray(expected)
        assert np.linalg.norm(found - expected) <= 1e-4 * np.linalg.norm(expected) + 1e-9


def test_a_sample_of_every_city_takes_the_exact_softmaxs_gradient(dataset):
    """It would not if renumbering the cities let another pass for the unknown one."""

    def first_moments(softmax):
        config = dataclasses.replace(BEST, softmax=softmax, negatives=1000, unknown_rate=0.3)
        validator = CrossValidator(dataset, config, 1, jax.devices()[:1])
        validator.start([0])
        validator.dispatch(validator.grid.stack([next(validator.batcher.epoch(0, 1))[0]]), 1)
        return validator._state.loss, validator._state.adam.mu["layer_0"]

    assert_trees_close(first_moments("sampled"), first_moments("exact"), rtol=1e-3, atol=1e-6)


def test_a_sampled_fold_is_the_same_under_vmap_and_moves_only_rows_it_touched(dataset):
    config = dataclasses.replace(TINY, softmax="sampled", negatives=8, tied=False)
    alone = one_epoch(dataset, [3], 1, config)[3]
    assert_trees_close(one_epoch(dataset, [1, 3], 1, config)[3].params, alone.params, atol=2e-3)
    step = TrainStep(build_model(config, dataset.features, dataset.sizes))
    start = jax.jit(step.initial_state)(3).params["decoder"]
    moved = (alone.params["decoder"] != start).any(axis=1)
    trained_on = dataset.counts(3)["item"][1:] > 0
    assert moved[1:][trained_on].mean() > 0.9
    assert moved[1:][~trained_on].tolist() == [False] * max((~trained_on).sum(), 1)


@pytest.mark.parametrize(
    ("gigabytes", "cities", "fewest", "most"),
    [(80, 40_000, 10, 10), (4, 40_000, 1, 5), (16, 2_000_000, 1, 1)],
)
def test_the_plan_follows_the_devices_free_memory(monkeypatch, gigabytes, cities, fewest, most):
    """JAX's own limit is 60 GB, but other programs hold some of the card."""
    stats = {"bytes_limit": 60 << 30, "bytes_in_use": 0}
    device = types.SimpleNamespace(platform="gpu", memory_stats=lambda: stats)
    monkeypatch.setattr("jaxtrip.core.runs.accelerators._free_on_card", lambda _: gigabytes << 30)
    model = build_model(Config(precision="float32"), PAPER_FEATURES, (cities, *[100] * 9))
    shapes = [BatchShape(12, 88, 1000, 1056)]
    plan = within_memory(choose_plan(model, shapes, device), device)
    assert plan.decoder == ("whole" if cities < 100_000 else "blocks")
    assert fewest <= folds_per_device(model.clone(plan=plan), shapes, device) <= most


@pytest.mark.gpu
@pytest.mark.parametrize("softmax", ["exact", "sampled"])
def test_an_accelerators_plan_takes_the_same_steps(dataset, softmax):
    config = dataclasses.replace(TINY, softmax=softmax, negatives=32)
    plan = Plan(decoder="whole", for_accelerator=True, is_unrolled=True)
    plain, found = (one_epoch(dataset, [3], 1, config, each)[3] for each in (Plan(), plan))
    assert found.adam.count == plain.adam.count > 1
    assert_trees_close(found.adam, plain.adam, rtol=1e-2, atol=1e-5)
    assert found.loss == pytest.approx(plain.loss, rel=1e-5)


@pytest.mark.parametrize(
    ("batches", "seconds", "expected"),
    [
        (1, None, ("float32", 1)),
        (10**6, [4, 3.9, 5, 5], ("float32", 1)),
        (10**6, [4, 4, 3, 2], ("bfloat16", 2)),
    ],
    ids=["too short to time", "no clear winner", "a clear winner"],
)
def test_auto_times_a_long_run_once(monkeypatch, tmp_path, batches, seconds, expected):
    def clock(runs):
        timed.append([run() for run in runs])
        return seconds

    timed = []
    monkeypatch.setattr("platformdirs.user_cache_path", lambda _: tmp_path)
    monkeypatch.setattr("jaxtrip.core.runs.tuning.least_seconds", clock)
    monkeypatch.setattr("jaxtrip.trips.training.device_plan._CPU_BLOCK_LOGITS", 1 << 12)
    model = build_model(Config(width=4), PAPER_FEATURES, (5000, *[100] * 9))
    for _ in range(2):
        plan = choose_plan(model, [BatchShape(8, 32, batches, 256)], jax.devices()[0])
        assert (plan.dtype, plan.block_items // 64) == expected
    assert len(timed) == (seconds is not None)
    for plain, *others in timed:
        for other in others:
            assert_trees_close(other, plain, rtol=0.02, atol=0.02)


@pytest.mark.gpu
def test_the_fused_kernel_wins_on_a_hopper_and_only_there(monkeypatch, tmp_path, capsys):
    plans = [Plan(decoder="whole", block_items=16_000), Plan("bfloat16", "fused", 16_000)]
    monkeypatch.setattr("platformdirs.user_cache_path", lambda _: tmp_path)
    monkeypatch.setattr("jaxtrip.trips.training.device_plan.candidate_plans", lambda *_: plans)
    model, device = build_model(Config(), PAPER_FEATURES, (40_000, *[100] * 9)), jax.devices()[0]
    is_hopper = getattr(device, "compute_capability", None) == "9.0"
    shape = BatchShape(12, 88, 10**6, 1056 if is_hopper else 8)
    assert choose_plan(model, [shape], device) == plans[is_hopper]
    assert ("the fused kernel is not used" in capsys.readouterr().err) != is_hopper


def test_nothing_compiles_after_the_start(dataset, caplog):
    validator = CrossValidator(dataset, TINY, 1, jax.devices()[:1])
    validator.start([0])
    with jax.log_compiles():
        for epoch in (1, 2):
            validator.run_epoch(epoch, lambda steps: None)
        assert not caplog.messages
        jax.jit(lambda x: x + 1)(1)
        assert caplog.messages


def test_bfloat16_takes_nearly_the_steps_of_float32(dataset):
    plain = one_epoch(dataset, [3], 1)[3]
    rounded = one_epoch(dataset, [3], 1, dataclasses.replace(TINY, precision="bfloat16"))[3]
    assert rounded.loss == pytest.approx(plain.loss, rel=1e-3)
    for found, expected in zip(
        *(jax.tree.leaves(s.adam.mu) for s in (rounded, plain)), strict=True
    ):
        assert 0 < np.linalg.norm(found - expected) < 0.05 * np.linalg.norm(expected)
