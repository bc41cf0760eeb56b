"""What `train` does with the devices that it finds."""

import dataclasses
import json

import jax
import numpy as np
import pandas as pd
import pytest

import jaxtrip
from jaxtrip import JaxtripError
from jaxtrip.trips.training.crossval import CrossValidator
from tests.helpers import TINY, flags_of, run_on_one_device


def failing(monkeypatch, error, when):
    """Makes an epoch fail if `when(validator, epoch)`. The list gets the folds of the others."""
    run_epoch, groups = CrossValidator.run_epoch, []

    def run_or_fail(validator, epoch, advance):
        if when(validator, epoch):
            raise error
        groups.append((list(validator._folds), epoch))
        return run_epoch(validator, epoch, advance)

    monkeypatch.setattr(CrossValidator, "run_epoch", run_or_fail)
    return groups


def test_a_run_that_four_devices_began_ends_on_one_as_it_would_have(folder, tmp_path, monkeypatch):
    whole = jaxtrip.train(folder, TINY, workdir=tmp_path / "whole")
    assert whole.devices_used == 4
    failing(monkeypatch, KeyboardInterrupt, lambda _, epoch: epoch == 3)
    with pytest.raises(KeyboardInterrupt):
        jaxtrip.train(folder, TINY, workdir=tmp_path / "cut")
    paths = f"--data={folder}", f"--workdir={tmp_path / 'cut'}"
    resumed = run_on_one_device(*paths, *flags_of(TINY), "--json")
    assert "resuming from epoch 2 of 4" in resumed.stderr
    assert json.loads(resumed.stdout)["devices"] == 1
    found, expected = (
        jaxtrip.Recommender(tmp_path / "cut").recommend(folder),
        whole.recommend(folder),
    )
    np.testing.assert_allclose(found["probability"], expected["probability"], atol=1e-4)


def test_out_of_memory_goes_on_with_fewer_folds_and_then_says_so(folder, tmp_path, monkeypatch):
    config = dataclasses.replace(TINY, epochs=2)
    monkeypatch.setattr(jax, "local_devices", lambda: jax.devices()[:1])
    expected = jaxtrip.train(folder, config, fold=[0, 1], workdir=tmp_path / "roomy").workdir
    error = jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory")
    groups = failing(monkeypatch, error, lambda v, epoch: v.grid.size > 1 and epoch == 2)
    run = jaxtrip.train(folder, config, fold=[0, 1], workdir=tmp_path / "tight").workdir
    assert groups == [([0, 1], 1), ([0], 2), ([1], 2)]
    pd.testing.assert_frame_equal(run.curve(1), expected.curve(1), rtol=1e-4)

    failing(monkeypatch, error, lambda *_: True)
    with pytest.raises(JaxtripError, match="too little free memory even for one fold"):
        jaxtrip.train(folder, config, fold=[0, 1], workdir=tmp_path / "full")


def test_devices_exchange_the_touched_rows_and_never_the_table():
    from experiments.benchmarks.inputs import random_log
    from experiments.gpu.cost import cost_of
    from jaxtrip.trips.inputs.dataset import load_dataset

    config = jaxtrip.Config(width=8, layers=1, batch_size=16, softmax="sampled", negatives=32)
    dataset = load_dataset(random_log(0, 4000, 5, 50_000), config)
    validator = CrossValidator(dataset, config, 1, jax.devices())
    (shape,) = validator.batcher.shapes
    program = validator.grid.compile(validator.step.run, validator.examples(shape), {})
    touched = 1 + shape.rows * shape.row_length + shape.scored + config.negatives
    of_layer = 2 * (8 + 1) * 3 * 8
    assert sum(cost_of(program.as_text()).exchanged) == 4 * (8 * touched + of_layer + 1)
    assert dataset.sizes[0] > 50 * touched
