import dataclasses
import json

import numpy as np
import pandas as pd
import pytest

import jaxtrip
from jaxtrip import Columns, JaxtripError
from jaxtrip.data.stays import read_stays
from jaxtrip.main import main
from jaxtrip.trips.inputs.encoding import encode, fit_vocabularies
from jaxtrip.trips.inputs.features import features_for
from tests.helpers import TINY, flags_of, sessions

LONGER = dataclasses.replace(TINY, epochs=10, embedding_std=0.05)


def counting(count, seed):
    """Sessions that count round a ring of 30 items, one of which is called 0."""
    rng = np.random.default_rng(seed)
    return sessions(
        {n: (rng.integers(30) + np.arange(rng.integers(2, 7))) % 30 for n in range(count)}
    )


def test_a_plain_log_from_training_to_a_score(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        assert main([*arguments, "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    bot = sessions({"bot": np.arange(700) % 30})
    pd.concat([counting(600, 0), bot]).to_csv("train.csv")
    test = pd.concat([counting(50, 1), bot.assign(step=bot["step"] + 1)]).astype(
        {"session_id": str}
    )
    test = test.assign(session_id="new " + test["session_id"])
    test.to_parquet("test.parquet")
    run("--data=train.csv", "--workdir=run", *flags_of(LONGER))
    given = "--workdir=run", "--data=test.parquet"
    figures = run("evaluate", *given, "--targets=all", "--k=20")
    assert figures["targets"] == len(test) - 51
    assert figures["hit_rate"] == 1
    assert figures["ndcg"] >= figures["mrr"] > 0.8
    assert figures["baselines"]["transitions"]["mrr"] == 1

    run("predict", *given, "--output=next.csv", "--k=2")
    assert list(pd.read_csv("next.csv").columns) == ["session_id", "item_id_1", "item_id_2"]
    last = test.groupby("session_id").tail(1)
    last.assign(item_id=(last["item_id"] + 1) % 30).to_csv("truth.csv")
    assert run("score", "--predictions=next.csv", "--truth=truth.csv")["accuracy"] > 0.9


def test_a_feature_of_the_next_step_is_used_only_if_marked_known(tmp_path):
    """The price gives the hotel away, and nothing else tells anything."""
    hotels = np.random.default_rng(0).integers(16, size=3000)
    log = pd.DataFrame(
        {"Visit": np.arange(3000) // 3, "Hotel": hotels, "price": 50.5 + 10 * hotels}
    )
    log["at"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(3000), "min")
    names = {"session_column": "visit", "order_column": "at", "item_column": "Hotel"}
    blind = Columns(**names, numeric=["price"], dates=["at"])
    told = dataclasses.replace(blind, known_next=["price"])

    scores = jaxtrip.train(log, LONGER, columns=blind, workdir=tmp_path / "a").out_of_fold().scores
    assert scores["model"].accuracy < 0.45
    with pytest.raises(JaxtripError, match="known_next"):
        jaxtrip.train(log, LONGER, columns=told, workdir=tmp_path / "a")
    model = jaxtrip.train(log, LONGER, columns=told, workdir=tmp_path / "b")
    scores = model.out_of_fold().scores
    assert scores["model"].accuracy > 0.9
    assert scores["live"].accuracy < 0.45
    asking = log[:3].assign(Hotel=[1, 2, None], price=[60.5, 70.5, 9999])
    assert 15 in model.recommend(asking)["Hotel"].tolist()


@pytest.mark.parametrize(
    "steps",
    [
        ["2", "10", "10.5"],
        [1700000000000000001, 1700000000000000002, 1700000000000000003],
        ["2024-03-31T02:30:00+02:00", "2024-03-31T01:00:00Z", "2024-03-31T01:00:00.5Z"],
        ["2/13/2024 9:00 AM", "2/13/2024 1:00 PM", "10/1/2024"],
        pd.to_datetime(["2024-01-01 09:00", "2024-01-01 10:00", "2024-01-02 00:00"], utc=True),
    ],
    ids=["numbers", "nanoseconds", "zones", "month first", "timestamps"],
)
def test_steps_are_ordered_by_value(steps):
    log = sessions({"s": "bca"}).assign(step=steps)
    assert read_stays(log.iloc[[2, 0, 1]]).items.tolist() == list("bca")


def test_a_mostly_constant_number_still_gets_bins():
    log = sessions({"s": range(200)}).assign(discount=np.r_[np.zeros(195), 1:6])
    stays = read_stays(log, Columns(numeric=["discount"]))
    features = features_for(stays.schema, TINY)
    assert len(set(encode(features, stays, fit_vocabularies(features, stays))[:-1, 1])) == 6


def test_tied_steps_do_not_sort_the_items():
    log = sessions({n: range(2) for n in range(400)}).assign(step=0)
    assert (read_stays(log).items[::2] == "0").mean() == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize(
    ("change", "columns", "message"),
    [
        ({"step": [1, 2, "x"]}, {}, "row 2, column step: 'x' is not a number"),
        ({"item_id": [1, None, 2]}, {}, "row 1, column item_id: the cell is empty"),
        ({"price": ["1", "", "1;5"]}, {"numeric": ["price"]}, "'1;5' is not a number"),
        ({}, {"categorical": ["item_id"]}, "one role"),
        ({}, {"known_next": ["item_id"]}, "not among the features"),
    ],
)
def test_bad_logs_name_the_cause(change, columns, message):
    with pytest.raises(JaxtripError, match=message):
        read_stays(sessions({"s": "abc"}).assign(**change), Columns(**columns))
