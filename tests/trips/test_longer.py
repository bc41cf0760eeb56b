"""More epochs, patience, `k` and `on_epoch`."""

import dataclasses
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jaxtrip
from jaxtrip import JaxtripError
from jaxtrip.core.runs.workdir import RUN
from jaxtrip.trips.training.stopping import is_out_of_patience
from tests.helpers import TINY, assert_trees_close


def tiny(**settings):
    return dataclasses.replace(TINY, **settings)


def assert_same_run(model, expected, fold=0):
    run, other = model.workdir, expected.workdir
    assert_trees_close(run.weights(fold), other.weights(fold), rtol=1e-5, atol=1e-6)
    pd.testing.assert_frame_equal(run.curve(fold), other.curve(fold))
    pd.testing.assert_frame_equal(run.out_of_fold(fold), other.out_of_fold(fold))


def test_more_epochs_end_as_one_longer_run(world, one_fold, tmp_path, capsys):
    short = jaxtrip.train(world.train, tiny(epochs=2), refit=True, workdir=tmp_path)
    assert short.is_refit
    longer = jaxtrip.train(world.train, TINY, workdir=tmp_path)
    assert "ends as one run of that length would" in capsys.readouterr().err
    assert_same_run(longer, one_fold)
    assert not longer.is_refit  # That one had followed the shorter fold.
    assert longer.version == one_fold.version != short.version
    with pytest.raises(JaxtripError, match="epochs is 4 there and 3 here"):
        jaxtrip.train(world.train, tiny(epochs=3), workdir=tmp_path)
    unnamed = {k: v for k, v in dataclasses.asdict(TINY).items() if k != "epochs"}
    assert jaxtrip.train(world.train, unnamed, workdir=tmp_path).config.epochs == 4


def test_a_reranker_and_a_refit_follow_the_longer_fold(world, tmp_path):
    def train(epochs, name):
        settings = {"width": 8, "learning_rate": 0.01, "schedule": "constant", "epochs": epochs}
        config = jaxtrip.Config.preset("best", **settings)
        return jaxtrip.train(world.train, config, workdir=tmp_path / name)

    train(1, "stepwise")
    stepwise, whole = train(2, "stepwise"), train(2, "whole")
    assert_same_run(stepwise, whole)
    assert stepwise.is_refit
    assert stepwise.version == whole.version


def test_folds_that_are_not_named_keep_answering(trained, folder, tmp_path):
    shutil.copytree(trained.workdir.path, tmp_path, dirs_exist_ok=True)
    model = jaxtrip.train(folder, tiny(epochs=5), fold=1, workdir=tmp_path)
    assert model.folds == [0, 1]
    assert [len(model.workdir.curve(fold)) for fold in (0, 1)] == [4, 5]
    model = jaxtrip.train(folder, tiny(epochs=5), fold=[0, 1], workdir=tmp_path)
    assert len(model.workdir.curve(0)) == 5


def test_a_refused_command_changes_nothing(one_fold, world, tmp_path):
    shutil.copytree(one_fold.workdir.path, tmp_path, dirs_exist_ok=True)
    before = (tmp_path / RUN).read_text()
    with pytest.raises(JaxtripError, match="seed is 0 there and 1 here"):
        jaxtrip.train(world.train, tiny(epochs=9, seed=1), workdir=tmp_path)
    assert (tmp_path / RUN).read_text() == before


def test_a_run_of_format_1_goes_on_and_an_annealed_one_says_how(tmp_path, capsys):
    archive = Path(__file__).parents[1] / "stored/format-1-unfinished.tar.xz"
    shutil.unpack_archive(archive, tmp_path, filter="data")
    config = jaxtrip.Recommender(tmp_path / "best").config
    data, path = tmp_path / "train.parquet", tmp_path / "best"
    jaxtrip.train(data, config, refit=False, workdir=path)
    run = jaxtrip.Recommender(path).workdir
    parts, curve = (
        run.restore(0, "model", "validation"),
        run.curve(0),
    )  # As format 1 saved a last epoch.
    shutil.rmtree(run.folder(0) / "epoch-3")
    run.save(0, parts, curve)
    model = jaxtrip.train(data, dataclasses.replace(config, epochs=4), refit=False, workdir=path)
    assert "returns to where a run of 4 epochs has it" in capsys.readouterr().err
    assert len(model.workdir.curve(0)) == 4
    np.testing.assert_allclose(model.workdir.curve(0)["loss"][:3], curve["loss"], rtol=0.02)


def test_patience_counts_epochs_since_the_first_best():
    def ends(accuracies, patience):
        return is_out_of_patience(pd.DataFrame({"accuracy": accuracies, "mrr": 0}), patience)

    assert not ends([0.1, 0.3, 0.2], 2)
    assert ends([0.1, 0.3, 0.2, 0.3], 2)
    assert not ends([0.1, 0.3, 0.2, 0.4], 2)
    assert not ends([0.3, 0.2, 0.1], 0)


def test_each_fold_ends_when_its_patience_does_and_keeps_its_best(world, tmp_path):
    config = tiny(epochs=60, patience=2, k=7)
    model = jaxtrip.train(world.train, config, fold=[0, 1, 2], workdir=tmp_path)
    curves = [model.workdir.curve(fold) for fold in model.folds]
    assert model.folds == [0, 1, 2]
    assert len({len(curve) for curve in curves}) > 1
    for curve in curves:
        best = curve.sort_values(["accuracy", "mrr"], ascending=False, kind="stable").iloc[0]
        assert best["epoch"] == len(curve) - 2
    report = model.out_of_fold()
    assert report.k == report.ranks["popularity"].max() == 7 >= report.ranks["model"].max() > 4
    again = jaxtrip.train(world.train, config, fold=[0, 1, 2], workdir=tmp_path)
    assert again.version == model.version


def test_a_callback_ends_a_fold_and_the_same_call_without_it_goes_on(world, one_fold, tmp_path):
    seen = []

    def until_second(scores):
        seen.append(scores)
        return np.bool_(scores.epoch == 2) or 7

    model = jaxtrip.train(world.train, TINY, on_epoch=until_second, workdir=tmp_path)
    expected = one_fold.workdir.curve(0)[:2]
    np.testing.assert_allclose(pd.DataFrame(seen).drop(columns="fold"), expected, rtol=1e-6)
    assert model.out_of_fold().scores["model"].targets > 0
    assert_same_run(jaxtrip.train(world.train, TINY, workdir=tmp_path), one_fold)


def test_a_callbacks_error_comes_through_and_loses_no_earlier_epoch(world, tmp_path):
    with pytest.raises(ZeroDivisionError):
        jaxtrip.train(world.train, TINY, on_epoch=lambda e: 1 / (e.epoch - 3), workdir=tmp_path)
    assert jaxtrip.Recommender(tmp_path).workdir.epochs_done(0) == 2
