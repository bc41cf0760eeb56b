import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jaxtrip
from jaxtrip import JaxtripError, hotels
from jaxtrip.core.runs.workdir import FORMAT

TRIPS = ["paper", "best", "log", "travellers"]
HOTELS = ["item2vec", "listing2vec", "hotel2vec", "als", "bpr", "types", "concepts", "queries"]
HOTELS += ["hotels-best"]


@pytest.fixture(scope="module", params=range(1, FORMAT + 1))
def each_format(request, tmp_path_factory):
    path = tmp_path_factory.mktemp(f"format-{request.param}-")
    archive = Path(__file__).with_name(f"format-{request.param}.tar.xz")
    shutil.unpack_archive(archive, path, filter="data")
    return path


@pytest.mark.parametrize("name", TRIPS + HOTELS)
def test_it_opens_and_answers_as_it_did(each_format, name):
    stored = each_format
    if name in ("travellers", "hotels-best") and stored.name.startswith("format-1"):
        pytest.skip("format 1 has no such runs")
    model = (jaxtrip.Recommender.load if name in TRIPS else hotels.load)(stored / name)
    given, expected = (
        pd.read_parquet(stored / f"{name}.{n}.parquet") for n in ("input", "expected")
    )
    pd.testing.assert_frame_equal(model.recommend(given), expected, rtol=1e-3, check_dtype=False)
    if name in TRIPS:
        assert model.out_of_fold().scores["model"].targets > 15
    elif name == "hotels-best":
        assert model.popular(where="price=5")["item_id"].tolist() == ["1"]
        assert model.fitted.changes.removed == ("2",)


@pytest.mark.parametrize("name", ["paper", "best"])
def test_a_run_that_was_stopped_resumes_as_it_would_have_gone_on(name, tmp_path):
    """Each has two epochs of three, and beside it the curve of the undisturbed run."""
    archive = Path(__file__).with_name("format-1-unfinished.tar.xz")
    shutil.unpack_archive(archive, tmp_path, filter="data")
    config = jaxtrip.Recommender(tmp_path / name).workdir.config
    model = jaxtrip.train(tmp_path / "train.parquet", config, refit=False, workdir=tmp_path / name)
    assert "resuming from epoch 2 of 3" in (tmp_path / name / "train.log").read_text()
    expected = pd.read_csv(tmp_path / f"{name}.curve.csv")
    # Dropout now draws other masks. The first epoch's loss is 6 and 70% higher.
    np.testing.assert_allclose(model.workdir.curve(0)["loss"], expected["loss"], rtol=0.015)


def test_a_run_with_earlier_trips_answers_as_it_did_and_trains_on(tmp_path):
    archive = Path(__file__).with_name("format-1-earlier-trips.tar.xz")
    shutil.unpack_archive(archive, tmp_path, filter="data")
    train, expected = (pd.read_parquet(tmp_path / f"{n}.parquet") for n in ("train", "expected"))
    model = jaxtrip.Recommender(tmp_path / "run")
    pd.testing.assert_frame_equal(model.recommend(train), expected, rtol=1e-3, check_dtype=False)
    settings = {"width": 8, "layers": 1, "epochs": 2}
    assert jaxtrip.train(train, settings, fold=1, workdir=tmp_path / "run").folds == [0, 1]


def test_a_run_of_format_1_reads_as_it_did(stored, tmp_path):
    """Then, users did not keep sessions apart, and any number was a time."""
    clicks = pd.DataFrame({"session_id": 1, "user_id": [*"aabb"], "item_id": [1, 2, 3, 4]})
    clicks = clicks.assign(timestamp=[5, 6, 7, 8])
    assert hotels.load(stored / "als").recommend(clicks)["session_id"].unique().tolist() == [1]
    log = pd.read_parquet(stored / "log.input.parquet")[:4]
    log = log.assign(session_id=1, user_id=[*"aabb"])
    found = jaxtrip.Recommender(stored / "log").recommend(log)
    assert found["session_id"].unique().tolist() == [1]


@pytest.mark.parametrize("load", [jaxtrip.Recommender.load, hotels.load])
def test_a_newer_format_is_refused_by_name(load, tmp_path):
    (tmp_path / "run.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(JaxtripError, match="has format 99"):
        load(tmp_path)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


@pytest.mark.parametrize(("name", "file"), [("best", "routes.npz"), ("als", "model.npz")])
def test_a_pickle_in_a_workdir_is_not_run(stored, name, file, tmp_path):
    shutil.copytree(stored / name, tmp_path / "run")
    trap = Trap(tmp_path / "sprung")
    np.savez(tmp_path / "run" / file, fold=np.array([trap]), json=np.array([trap]))
    with pytest.raises(JaxtripError, match="damaged"):
        (jaxtrip.Recommender.load if name in TRIPS else hotels.load)(tmp_path / "run")
    assert not trap.path.exists()
    pickle.loads(pickle.dumps(trap))
    assert trap.path.exists()
