import json
import pickle
import shutil

import numpy as np
import pandas as pd
import pytest

import jaxtrip
from jaxtrip import JaxtripError, hotels

TRIPS = ["paper", "best", "log"]
HOTELS = ["item2vec", "listing2vec", "hotel2vec", "als", "bpr", "types", "concepts", "queries"]


@pytest.mark.parametrize("name", TRIPS + HOTELS)
def test_it_opens_and_answers_as_it_did(stored, name):
    model = (jaxtrip.Recommender.load if name in TRIPS else hotels.load)(stored / name)
    given, expected = (
        pd.read_parquet(stored / f"{name}.{n}.parquet") for n in ("input", "expected")
    )
    pd.testing.assert_frame_equal(model.recommend(given), expected, rtol=1e-3, check_dtype=False)
    if name in TRIPS:
        assert model.out_of_fold().scores["model"].targets > 20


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
