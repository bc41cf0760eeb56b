import dataclasses
import json
import os
import shutil
import subprocess

import jax
import numpy as np
import pandas as pd
import pytest

import jaxtrip
from jaxtrip import Config, JaxtripError, Recommender
from jaxtrip.core.dtypes import TEXT
from jaxtrip.core.numerics.plan import Plan
from jaxtrip.trips.inputs.dataset import load_dataset
from jaxtrip.trips.model.extensions import build_model
from jaxtrip.trips.model.weights import decoder_inputs_at
from jaxtrip.trips.training.step import FoldConstants, TrainStep, learning_rate
from tests.helpers import (
    TINY,
    batch_of,
    bookings,
    command,
    examples_of,
    first_trips,
    flags_of,
    run_on_one_device,
)


def contents(path):
    return {file: file.read_bytes() for file in path.rglob("*") if file.is_file()}


@pytest.mark.parametrize(
    "settings",
    [
        {"precision": "bfloat16"},
        {"softmax": "sampled", "negatives": 8},
        {"cell": "lstm", "tied": False, "weighting": "share"},
        {"mode": "many_to_one", "merge": "multiply"},
        {
            "cell": "transformer",
            "layers": 1,
            "batching": "sorted",
            "learning_rate": 0.002,
        },
    ],
    ids=str,
)
def test_it_learns_a_return_that_transitions_cannot(settings, tmp_path):
    """Every trip goes anywhere, and then home."""
    pairs = np.random.default_rng(0).integers(1, 21, (600, 2))
    frame = bookings({trip: [home, away + 20, home] for trip, (home, away) in enumerate(pairs)})
    config = Config(width=32, epochs=25, batch_size=32, **{"learning_rate": 0.01} | settings)
    scores = jaxtrip.train(frame, config, workdir=tmp_path).out_of_fold().scores
    assert scores["model"].accuracy > 0.9
    assert scores["transitions"].accuracy < 0.4


def test_the_country_head_learns_the_next_country(tmp_path):
    """Each of the 12 cities is in one of 3 countries, and trips go on to the next city."""
    firsts = np.random.default_rng(0).integers(12, size=400)
    frame = bookings({trip: (first + np.arange(3)) % 12 + 1 for trip, first in enumerate(firsts)})
    frame["hotel_country"] = frame["city_id"] % 3
    config = Config(width=16, layers=1, epochs=8, batch_size=32, learning_rate=0.02, country_head=1)
    params = jax.device_put(
        jaxtrip.train(frame, config, workdir=tmp_path).workdir.weights(0).params
    )
    dataset = load_dataset(frame, config)
    model = build_model(config, dataset.features, dataset.sizes)
    examples = examples_of(model, dataset, batch_of([[trip] for trip in first_trips(dataset, 50)]))
    inputs = decoder_inputs_at(model, params, examples.codes, examples.position, examples.slots)
    assert len(np.unique(examples.countries)) == 3
    assert ((inputs.queries @ params["country_head"]).argmax(axis=1) == examples.countries).all()


def test_the_one_cycle_schedule_warms_up_and_anneals_to_nothing():
    config = Config(schedule="one_cycle", epochs=4, learning_rate=0.1)
    fold = FoldConstants(0, {}, np.ones(1), None, steps=199, peak_rate=0.1)
    rates = np.asarray(learning_rate(config, fold, np.arange(1, 200)))
    np.testing.assert_allclose(rates[:10], np.linspace(0.01, 0.1, 10), rtol=1e-5)
    assert (np.diff(rates[9:]) < 0).all()
    assert rates[104] == pytest.approx(0.05, abs=0.001)
    assert 0 < rates[-1] < 1e-4


@pytest.mark.parametrize(("schedule", "rate"), [("constant", 0.1), ("one_cycle", 0.01)])
def test_the_first_step_moves_each_weight_by_the_scheduled_rate(dataset, schedule, rate):
    """Adam's first update is the learning rate times the gradient's sign."""
    config = Config(
        width=4, layers=1, epochs=4, schedule=schedule, learning_rate=0.1, weight_decay=0
    )
    step = TrainStep(build_model(config, dataset.features, dataset.sizes))
    fold = FoldConstants(0, dataset.counts(0), np.ones(64, "f"), None, 199, 0.1)
    before = jax.jit(step.initial_state)(0)
    after = jax.jit(step.step)(before, fold, dataset.codes, batch_of([first_trips(dataset, 3)]))
    old, new = (state.params["layer_0"]["from_input"]["bias"] for state in (before, after))
    np.testing.assert_allclose(abs(new - old), rate, rtol=0.02)


@pytest.mark.gpu
def test_a_killed_run_resumes_to_the_same_result(folder, tmp_path):
    arguments = [f"--data={folder}", "--fold=3", *flags_of(dataclasses.replace(TINY, epochs=12))]
    killed, whole = (f"--workdir={tmp_path / name}" for name in ("killed", "whole"))
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "1"}
    with subprocess.Popen(
        command(*arguments, killed), env=environment, stderr=subprocess.PIPE, text=True
    ) as process:
        assert any("epoch 3/12" in line for line in process.stderr)
        process.kill()
    resumed = run_on_one_device(*arguments, killed).stderr
    assert "resuming from epoch" in resumed
    assert "epoch 1/12" not in resumed
    assert "epoch 12/12" in resumed
    run_on_one_device(*arguments, whole)
    for name in ("curve.csv", "out_of_fold.csv"):
        ours, theirs = (tmp_path / run / "folds/3" / name for run in ("killed", "whole"))
        assert ours.read_text() == theirs.read_text()


def test_what_four_devices_saved_restores_on_one(folder, tmp_path):
    model = jaxtrip.train(
        folder, dataclasses.replace(TINY, epochs=2), fold="all", workdir=tmp_path / "run"
    )
    assert model.out_of_fold().scores["model"].targets == sum(model.workdir.data.held_out)
    output = tmp_path / "out.csv"
    run_on_one_device(
        "predict", f"--workdir={tmp_path}/run", f"--data={folder}", f"--output={output}"
    )
    expected = jaxtrip.as_submission(model.recommend(folder))
    pd.testing.assert_frame_equal(pd.read_csv(output, dtype=TEXT), expected)


def test_separate_commands_form_one_ensemble_of_mean_probabilities(folder, trained, tmp_path):
    def probabilities(model):
        found = model.recommend(folder, k=60)
        return found.set_index(["utrip_id", "city_id"])["probability"]

    first = probabilities(jaxtrip.train(folder, TINY, fold=0, workdir=tmp_path / "both"))
    second = probabilities(jaxtrip.train(folder, TINY, fold=1, workdir=tmp_path / "second"))
    shutil.copytree(tmp_path / "second", tmp_path / "added")
    added = jaxtrip.train(folder, TINY, fold=0, workdir=tmp_path / "added")
    mean = ((first + second) / 2).dropna()
    assert added.folds == [0, 1]
    for model in (added, trained):
        ours, expected = probabilities(model).align(mean, join="inner")
        assert len(ours) > 5000
        np.testing.assert_allclose(ours, expected, rtol=1e-3)


def test_another_run_is_refused_and_nothing_changes(world, folder, trained):
    path = trained.workdir.path
    before = contents(path)
    with pytest.raises(JaxtripError, match="cell is gru there and lstm here"):
        jaxtrip.train(folder, dataclasses.replace(TINY, cell="lstm"), workdir=path)
    with pytest.raises(JaxtripError, match=r"the data is .* there and"):
        jaxtrip.train(world.train, TINY, workdir=path)
    assert contents(path) == before


def test_a_fold_is_trained_by_one_command_at_a_time(folder, trained):
    with trained.workdir.lock([1]), pytest.raises(JaxtripError, match="training fold 1"):
        jaxtrip.train(folder, TINY, fold=1, workdir=trained.workdir.path)


def test_a_nan_loss_is_named_and_not_saved(folder, tmp_path):
    with pytest.raises(JaxtripError, match=r"fold 0 turned NaN in epoch 1.*learning_rate"):
        jaxtrip.train(folder, dataclasses.replace(TINY, learning_rate=1e30), workdir=tmp_path)
    assert not list(tmp_path.glob("folds/0/epoch*"))


def test_fewer_trips_than_folds(tmp_path):
    frame = bookings({trip: [1, 2] for trip in range(9)} | {"lone": [1]})
    with pytest.raises(JaxtripError, match=r"at least 10 trips.*has 9"):
        jaxtrip.train(frame, workdir=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    "name", ["run.json", "vocabularies.json", "routes.npz", "trace.npz", "out_of_fold.csv"]
)
def test_a_damaged_workdir_is_named(trained, folder, name, tmp_path):
    shutil.copytree(trained.workdir.path, tmp_path / "run")
    file = next((tmp_path / "run").rglob(name))
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    with pytest.raises(JaxtripError, match="damaged"):
        model = Recommender.load(tmp_path / "run")
        model.out_of_fold()
        model.evaluate(folder)


def test_a_damaged_checkpoint_gives_way_to_the_one_before_and_is_mended(
    trained, folder, tmp_path, capsys
):
    shutil.copytree(trained.workdir.path, tmp_path / "run")
    (tmp_path / f"run/folds/1/epoch-{TINY.epochs}/_METADATA").write_text("{")
    assert len(Recommender.load(tmp_path / "run").recommend(folder))
    assert f"epoch-{TINY.epochs} is damaged" in capsys.readouterr().err
    mended = jaxtrip.train(folder, TINY, fold=1, workdir=tmp_path / "run")
    assert "resuming from epoch" in capsys.readouterr().err
    pd.testing.assert_frame_equal(mended.recommend(folder), trained.recommend(folder), rtol=1e-3)


def test_training_again_mends_every_file_that_follows_from_the_data(trained, folder, tmp_path):
    run = shutil.copytree(trained.workdir.path, tmp_path / "run")
    files = [*run.glob("*.npz"), run / "vocabularies.json", *run.glob("folds/*/*.csv")]
    for file in files[::2]:
        file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    for file in files[1::2]:
        file.unlink()
    mended = jaxtrip.train(folder, TINY, fold=0, workdir=run)
    assert not list(run.rglob("damaged-*"))
    assert mended.out_of_fold().as_json() == trained.out_of_fold().as_json()
    assert mended.evaluate(folder).as_json() == trained.evaluate(folder).as_json()
    pd.testing.assert_frame_equal(mended.workdir.curve(1), trained.workdir.curve(1))


@pytest.mark.parametrize("step", ["fold_run.fit_reranker", "validation.baseline_ranks"])
def test_running_out_of_memory_in_scoring_loses_no_epoch(step, tmp_path, monkeypatch):
    def fail(*_):
        raise MemoryError

    frame = bookings({trip: [1, 100 + trip] for trip in range(40)})
    config = dataclasses.replace(TINY, epochs=1, count_prior=True)
    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(f"jaxtrip.trips.training.{step}", fail)
        jaxtrip.train(frame, config, workdir=tmp_path)
    monkeypatch.setattr("jaxtrip.trips.training.crossval.CrossValidator.run_epoch", fail)
    assert jaxtrip.train(frame, config, workdir=tmp_path).out_of_fold().scores["model"].targets == 4
    monkeypatch.setattr("jaxtrip.trips.reranking.pruned.PrunedCounts.of", fail)
    assert Recommender(tmp_path).folds == [0]  # Nothing is counted again.


def test_a_refit_knows_what_the_fold_held_out_until_more_folds_come(tmp_path):
    """Each trip ends in a city of its own, which the fold that holds it out can never offer."""
    frame = bookings({trip: [1, 100 + trip] for trip in range(40)})
    alone = jaxtrip.train(frame, TINY, workdir=tmp_path)
    with pytest.raises(JaxtripError, match="k must be from 1 to 37"):
        alone.recommend(frame, k=41)
    refit = jaxtrip.train(frame, TINY, refit=True, workdir=tmp_path)
    assert refit.recommend(frame, k=41)["city_id"].nunique() == 41
    assert refit.evaluate(frame).left_out["trained_on"] == 40
    curve = refit.workdir.curve(0)
    best = max(zip(curve["accuracy"], curve["mrr"], curve["epoch"], strict=True))[2]
    assert len(refit.workdir.curve(refit.workdir.refit())) == best
    assert not jaxtrip.train(frame, TINY, fold=1, workdir=tmp_path).is_refit


def test_workdirs_with_other_features_average_their_probabilities(world, folder, trained, tmp_path):
    other = dataclasses.replace(TINY, ends_trip=True, seed=1, width=8, epochs=1)
    third = jaxtrip.train(folder, other, workdir=tmp_path / "other")
    both = Recommender.load(trained.workdir.path, tmp_path / "other")
    two, one, three = (
        model.recommend(folder, k=60).set_index(["utrip_id", "city_id"])["probability"]
        for model in (trained, third, both)
    )
    ours, expected = three.align(((2 * two + one) / 3).dropna(), join="inner")
    assert len(ours) > 3000
    np.testing.assert_allclose(ours, expected, rtol=1e-4)
    run = json.loads((tmp_path / "other/run.json").read_text())
    run["data"]["fingerprint"] = "other"
    (tmp_path / "other/run.json").write_text(json.dumps(run))
    with pytest.raises(JaxtripError, match="different data"):
        Recommender.load(trained.workdir.path, tmp_path / "other")


def test_a_refit_goes_on_from_its_fold_with_the_same_program(world, tmp_path, caplog):
    config = dataclasses.replace(TINY, epochs=2, refit_epochs=1, learning_rate=1e-4, batch_size=8)
    fold = jaxtrip.train(world.train, config, workdir=tmp_path).workdir.weights(0).params["item"]
    with jax.log_compiles():
        run = jaxtrip.train(world.train, config, refit=True, workdir=tmp_path).workdir
    assert not [line for line in caplog.messages if "Compiling" in line and "_fun" in line]
    assert len(run.curve(run.refit())) == 1
    moved = np.abs(run.weights(run.refit()).params["item"] - fold).mean()
    assert 0 < moved < 0.1 * config.embedding_std


def test_a_resumed_run_keeps_the_plan_that_it_began_with(world, tmp_path, monkeypatch, capsys):
    for fold, dtype in enumerate(["bfloat16", "float32"]):
        chosen = Plan(dtype, block_items=16)
        monkeypatch.setattr("jaxtrip.trips.training.crossval.choose_plan", lambda *_, p=chosen: p)
        jaxtrip.train(world.train, TINY, fold=fold, workdir=tmp_path)
        assert "products in bfloat16" in capsys.readouterr().err
