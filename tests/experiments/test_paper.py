import itertools

import numpy as np
import pytest

import jaxtrip
from experiments.paper import prefix_cost, runs, table3, tables
from jaxtrip.data.stays import read_stays
from tests.helpers import bookings

FLAG_FILES = sorted(f"{file.parent.name}/{file.stem}" for file in runs.FLAG_FILES.rglob("*.flags"))


@pytest.mark.parametrize("name", FLAG_FILES)
def test_a_flag_file_gives_the_run_that_its_name_says(name):
    folder, stem = name.split("/")
    cell, tying, *weighted = stem.split("_")
    assert runs.read_config(name) == jaxtrip.Config(
        mode="many_to_many" if folder == "ensemble" else folder,
        cell=cell,
        tied={"tied": True, "untied": False}[tying],
        weighting="share" if weighted == ["weighted"] else "none",
    )
    assert runs.read_flag_file(name).fold == ("all" if folder == "ensemble" else "0")


def test_table3_has_every_combination_once():
    combinations = itertools.product(
        ("many_to_many", "many_to_one"), ("gru", "lstm"), ("tied", "untied"), ("", "_weighted")
    )
    expected = [f"{mode}/{cell}_{tying}{weights}" for mode, cell, tying, weights in combinations]
    assert list(table3.PUBLISHED) == expected
    assert set(FLAG_FILES) - set(expected) == {"ensemble/gru_tied", "ensemble/gru_tied_weighted"}


def test_table3_sets_each_run_against_the_first():
    class TiedIsBetter:
        def out_of_fold_ranks(self, config):
            model = np.array([1, 1, 1, 0] if config.tied else [1, 0, 0, 0])
            return {"model": model, "transitions": np.zeros(4, int)}

    table = table3.make_table(TiedIsBetter())
    assert len(table) == 17
    row = table.loc["many_to_one lstm untied, weighted"]
    assert row[["published", "accuracy", "accuracy_change"]].tolist() == [50.17, 25, -50]
    assert table.loc["transition counts", "accuracy_change"] == -75


@pytest.fixture
def parts():
    train = bookings({"a": [1], "b": [1, 2, 3], "c": [2, 3, 4, 2], "d": [5, 6] * 6})
    return {"train": read_stays(train), "test": read_stays(bookings({"e": [1, 7, 0]}))}


def test_table1(parts):
    table = tables.table1(parts, {"train": 3, "test": 1})
    assert " ".join(table.columns) == "users trips cities stays shortest longest median"
    assert table.loc["train"].tolist() == [3, 4, 6, 20, 1, 12, 3.5]
    assert table.loc["test"].tolist() == [1, 1, 2, 3, 3, 3, 3]


def test_table2(parts):
    table = tables.table2(parts)
    assert table.loc["sequences"].tolist() == [3, 1, 4, 17]
    counts = (table.drop("sequences") * table.loc["sequences"]).round()
    # Trips b, c and d have 2, 3 and 11 moves. Trip e has 2, of which training sees 1.
    assert counts["train"].tolist() == [0, 1, 1, 0, 0, 0, 0, 0, 0, 0, 1]
    assert counts["test"].tolist() == [0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0]
    assert counts["trained on"].tolist() == [1, 1, 1, 0, 0, 0, 0, 0, 0, 0, 1]
    assert counts["all prefixes"].tolist() == [4, 3, 2, 1, 1, 1, 1, 1, 1, 1, 1]


def test_users_are_counted_where_there_are_any():
    stays = bookings({"a": [1, 2], "b": [3]})
    assert tables.count_users(stays) is None
    assert tables.count_users(stays.assign(user_id=[7, 7, 8])) == 2


def test_each_prefix_becomes_a_session():
    log = prefix_cost.as_log(np.array([[1, 2, 3], [4, 5, 6]]), lengths=np.array([1, 2]))
    sessions = log.groupby("session_id")["item_id"].agg(list).tolist()
    assert sessions == [[1, 2], [1, 2, 3], [4, 5], [4, 5, 6]]
