import gzip
import json
import stat

import numpy as np
import pandas as pd
import pytest
from python_calamine import CalamineWorkbook

from jaxtrip import JaxtripError, hotels
from jaxtrip.data.io.cells import id_column
from jaxtrip.data.io.headers import Wanted
from jaxtrip.data.io.tables import read_table
from jaxtrip.data.io.writing import write_table

IDS = ["007", "=1+1", "@home", "-3", "Côte, d'Or", "12345678901234567890", "http://a.example"]
ELSEWHERE = {
    "a.CSV": lambda path: pd.read_csv(path),
    "a.csv.GZ": lambda path: pd.read_csv(path, compression="gzip"),
    "a.tsv.zip": lambda path: pd.read_csv(path, sep="\t"),
    "a.json": lambda path: pd.DataFrame(json.loads(path.read_bytes())),
    "a.jsonl.gz": lambda path: pd.read_json(path, lines=True, precise_float=True),
    "a.Parquet": pd.read_parquet,
    "a.feather": pd.read_feather,
    "a.XLSX": lambda path: pd.read_excel(path, engine="calamine"),
}


@pytest.mark.parametrize("name", ELSEWHERE)
def test_the_name_picks_the_format_and_ids_come_back_as_they_were(name, tmp_path):
    frame = pd.DataFrame({"id": IDS, "score": np.arange(7) / 8})
    write_table(frame, tmp_path / name)
    assert ELSEWHERE[name](tmp_path / name)["score"].tolist() == frame["score"].tolist()
    assert id_column(read_table(tmp_path / name, Wanted(["id"])), "id").tolist() == IDS


def test_no_cell_of_text_is_a_formula(tmp_path):
    write_table(pd.DataFrame({"=id": ["=1+1", "+A1+B1", "-3"]}), tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text().split() == ["'=id", "'=1+1", "'+A1+B1", "-3"]


@pytest.mark.parametrize("name", ["a.npy", "a", "a.gz", "a.xls"])
def test_an_unknown_ending_is_refused(name, tmp_path):
    with pytest.raises(JaxtripError, match=r"end its name in one of \.csv"):
        write_table(pd.DataFrame({"a": [1]}), tmp_path / name)
    assert not [*tmp_path.iterdir()]


def test_long_and_infinite_cells_survive_a_sheet_or_are_refused(tmp_path):
    write_table(pd.DataFrame({"id": [2**60 + 1], "score": -np.inf}), tmp_path / "a.xlsx")
    rows = CalamineWorkbook.from_path(tmp_path / "a.xlsx").get_sheet_by_index(
        0, load_merged_cells=False
    )
    assert rows.to_python()[1] == [str(2**60 + 1), "-inf"]
    with pytest.raises(JaxtripError, match="32,767 characters"):
        write_table(pd.DataFrame({"id": ["x" * 40_000]}), tmp_path / "b.xlsx")
    with pytest.raises(JaxtripError, match="infinite"):
        write_table(pd.DataFrame({"score": [np.inf]}), tmp_path / "b.json")


def test_rewriting_a_file_keeps_its_mode(tmp_path):
    (tmp_path / "a.csv").touch(0o600)
    write_table(pd.DataFrame({"a": [1]}), tmp_path / "a.csv")
    assert stat.S_IMODE((tmp_path / "a.csv").stat().st_mode) == 0o600


def test_vectors_are_exported_as_the_name_says(stored, tmp_path):
    model = hotels.load(stored / "als")
    for name in ("v.bin", "v.BIN.gz", "v.txt"):
        model.export(tmp_path / name)
    binary = (tmp_path / "v.bin").read_bytes()
    assert gzip.decompress((tmp_path / "v.BIN.gz").read_bytes()) == binary
    assert binary != (tmp_path / "v.txt").read_bytes()
    with pytest.raises(JaxtripError, match="end its name"):
        model.export(tmp_path / "v.npy")


def test_an_export_replaces_no_workdirs_file_and_no_training_data(stored, tmp_path):
    clicks = tmp_path / "clicks.csv"
    hotels.HotelWorld(1, 12, 50).clicks.to_csv(clicks, index=False)
    hotels.fit(clicks, hotels.ALS(width=4, epochs=1), workdir=tmp_path / "run")
    model, moved, content = hotels.load(tmp_path / "run"), tmp_path / "b.csv", clicks.read_bytes()
    (tmp_path / "link.csv").symlink_to(moved)
    clicks.rename(moved)
    for output in (moved, tmp_path / "link.csv"):
        with pytest.raises(JaxtripError, match="was trained on that file"):
            model.export(output)
    with pytest.raises(JaxtripError, match="belongs to the workdir paper"):
        model.export(stored / "paper/folds/0/curve.csv")
    assert moved.read_bytes() == content
    assert model.export(tmp_path / "run/vectors.csv") == len(model.vectors())
