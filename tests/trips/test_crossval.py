import jax
import numpy as np
import pytest

from jaxtrip.core.devices import Grid
from jaxtrip.core.softmax import Blocking
from jaxtrip.trips.batching import Batcher
from jaxtrip.trips.crossval import CrossValidator
from jaxtrip.trips.model import TripModel
from jaxtrip.trips.step import Stepper
from tests.helpers import TINY, assert_trees_close


def one_epoch(dataset, folds, devices):
    stays = dataset.stays
    batcher = Batcher(stays.starts, stays.lengths - 1, dataset.folds, TINY)
    stepper = Stepper(TripModel(TINY, dataset.features, dataset.sizes), Blocking(32))
    grid = Grid.for_folds(len(folds), jax.devices()[:devices], most_per_device=10)
    validator = CrossValidator(dataset, batcher, stepper, grid)
    validator.start(folds)
    return dict(zip(folds, validator.run_epoch(1, lambda steps: None), strict=True))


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
    [(10, 4, 10, (4, 3)), (10, 1, 4, (1, 4)), (10, 8, 1, (5, 1)), (1, 4, 10, (1, 1))],
)
def test_grids(folds, devices, most, expected):
    grid = Grid.for_folds(folds, range(devices), most)
    assert (len(grid.devices), grid.per_device) == expected
