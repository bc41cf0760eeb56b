import re

import numpy as np
import pandas as pd
import pytest

import jaxtrip
from jaxtrip import JaxtripError, hotels
from jaxtrip.reporting import figures, trips
from jaxtrip.reporting.page import write_report
from jaxtrip.trips.inference.ensemble import Ensemble


def test_two_runs_in_one_file_with_names_as_text(stored, tmp_path):
    names = pd.DataFrame({"id": range(1000), "name": "<script>$a$"})
    write_report([stored / "paper", stored / "best"], tmp_path / "r.html", names=names)
    page = (tmp_path / "r.html").read_text()
    assert "&lt;script&gt;$a$" in page
    assert "<script" not in page
    assert str(stored) not in page
    assert set(re.findall(r'src="(.{10})', page)) == {"data:image"}
    assert page.count("<img") == 10
    for name in ("paper", "best"):
        accuracy = jaxtrip.Recommender.load(stored / name).out_of_fold().scores["model"].accuracy
        assert f"<td>{name}</td><td>{accuracy:.3f}</td>" in page


def test_its_trips_are_those_that_were_scored(stored):
    run = jaxtrip.Recommender.load(stored / "paper").workdir
    table, source = trips.held_out(Ensemble.of(run)), jaxtrip.generate(0.001).train
    scored = pd.concat(map(run.out_of_fold, (0, 1)))
    cities = source.astype({"city_id": "str"}).groupby("utrip_id")["city_id"].agg(list)
    rebuilt = [[*trip.earlier, trip.answer] for trip in table.itertuples()]
    assert rebuilt == cities[scored["utrip_id"]].tolist()


def test_bands_are_named_by_their_ends():
    bands = figures.banded(np.array([0, 1, 4, 5, 99]), [0, 1, 5])
    assert list(bands) == ["0", "1-4", "1-4", "5+", "5+"]


def test_hotels(stored, tmp_path):
    events = stored / "als.input.parquet"
    write_report([stored / "als", stored / "hotel2vec"], tmp_path / "r.html", events=events)
    accuracy = hotels.load(stored / "als").evaluate(events).scores["model"].accuracy
    assert f"<td>als</td><td>{accuracy:.3f}</td>" in (tmp_path / "r.html").read_text()
    with pytest.raises(JaxtripError, match="not of both"):
        write_report([stored / "als", stored / "paper"], tmp_path / "r.html")
    with pytest.raises(JaxtripError, match="belongs to the workdir"):
        write_report([stored / "als"], stored / "als/model.npz")
