import numpy as np
import pytest

from jaxtrip import Config
from jaxtrip.trips.config import MAX_CONTEXT
from jaxtrip.trips.inputs.batching import Batcher
from jaxtrip.trips.inputs.folds import stratified_folds
from jaxtrip.trips.model.examples import position_weights


def random_trips(seed, count=3000):
    rng = np.random.default_rng(seed)
    lengths = np.append(rng.geometric(rng.uniform(0.15, 0.6), count), rng.integers(30, 900))
    return np.cumsum(lengths + 1) - lengths - 1, lengths, stratified_folds(lengths, seed)


def batches(batcher, fold, epoch):
    for stack, count in batcher.epoch(fold, epoch):
        for index in range(count):
            yield type(stack)(*(array[index] for array in stack))


def targets(batch):
    return batch.following.ravel()[batch.slots[batch.is_scored]]


@pytest.mark.parametrize("seed", range(5))
def test_folds_are_stratified_by_length(seed):
    _, lengths, folds = random_trips(seed)
    for length in np.unique(lengths):
        assert np.ptp(np.bincount(folds[lengths == length], minlength=10)) <= 1
    assert np.ptp(np.bincount(folds)) <= 1
    assert (folds == stratified_folds(lengths, seed)).all()
    assert (folds != stratified_folds(lengths, seed + 1)).mean() > 0.8


@pytest.mark.parametrize("mode", ["many_to_many", "many_to_one"])
@pytest.mark.parametrize("seed", range(5))
def test_an_epoch_holds_every_training_target_once(seed, mode):
    starts, lengths, folds = random_trips(seed)
    batcher = Batcher(starts, lengths, folds, Config(batch_size=32, mode=mode))
    expected = [
        start + step
        for start, length in zip(starts[folds != 3], lengths[folds != 3], strict=True)
        for step in range(1 if mode == "many_to_many" else length, length + 1)
    ]
    epoch = list(batches(batcher, 3, 1))
    assert sorted(np.concatenate([targets(batch) for batch in epoch])) == expected
    assert len(epoch) == batcher.steps_per_epoch
    for batch in epoch:
        goes_on = batch.position[1:] > 0
        assert (batch.current[1:] == batch.following[:-1])[goes_on].all()
        begins = batch.current[(batch.position == 0) & (batch.current >= 0)]
        assert np.isin(begins[begins < starts[-1]], starts).all()  # The last may be in pieces.
        assert len(batch.current) <= MAX_CONTEXT


def test_batches_are_even_nearly_full_and_new_every_epoch():
    starts, lengths, folds = random_trips(0, count=30_000)
    batcher = Batcher(starts, lengths, folds, Config())
    usual = batcher.shapes[0]
    first = [batch for batch in batches(batcher, 0, 1) if len(batch.current) == usual.row_length]
    assert usual.row_length <= 32
    assert np.mean([batch.current >= 0 for batch in first]) > 0.97
    trips = [np.isin(batch.current, starts).sum() for batch in first]
    assert 240 < min(trips) <= max(trips) < 290
    for batch in batches(batcher, 0, 2):
        assert np.isin(targets(first[0]), targets(batch)).mean() < 0.2


@pytest.mark.parametrize(
    ("weighting", "proportions"),
    [("none", [1, 1, 1]), ("share", [1 / 4, 0, 1]), ("inverse", [1 / 4, 1 / 3, 1 / 3])],
)
def test_position_weights_by_hand(weighting, proportions):
    weights = position_weights(np.array([1, 3, 3, 3]), 3, Config(weighting=weighting))
    np.testing.assert_allclose(weights, proportions / np.dot(proportions, [4, 3, 3]), rtol=1e-6)


def test_sorted_batches_hold_neighbouring_lengths_and_every_target_once():
    lengths = np.random.default_rng(0).integers(1, 5, 400)
    starts, folds = np.cumsum(lengths + 1) - lengths - 1, np.full(400, 10)
    batcher = Batcher(starts, lengths, folds, Config(batching="sorted", batch_size=20))
    rows = [current for stack, count in batcher.epoch(0, 1) for current in stack.current[:count]]
    assert max(np.ptp((current >= 0).sum(axis=0)) for current in rows) == 1
    found = np.concatenate([current[current >= 0] for current in rows])
    assert len(found) == len(set(found)) == lengths.sum()
