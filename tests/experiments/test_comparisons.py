"""The arithmetic behind the published tables: paired changes, splits and the peers' protocol."""

import importlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from absl import app

from experiments import results
from experiments.accuracy import ablation, retraining
from experiments.hotels import comparison, datasets, protocol, survey
from jaxtrip import hotels
from jaxtrip.core.numerics.metrics import MISS
from tests.helpers import sessions

RANKS, REFERENCE = np.array([1, 2, 4, MISS]), np.array([1, MISS, MISS, MISS])


def ids(log):
    return set(log["session_id"])


def test_a_paired_comparison():
    # The changes in hits are 0, 1, 1, 0. Those in reciprocal rank are 0, 1/2, 1/4, 0.
    assert results.compare(RANKS, REFERENCE) == pytest.approx(
        {
            "accuracy": 75,
            "accuracy_change": 50,
            "accuracy_margin": 1.959964 * 50 / 2,
            "mrr": 43.75,
            "mrr_change": 18.75,
            "mrr_margin": 1.959964 * (100 * 11**0.5 / 16) / 2,
        }
    )


def test_a_hotel_table_cuts_hits_off_at_k_but_not_the_mrr():
    table = comparison.table({"ours": RANKS, "other": REFERENCE}, "other", k=2)
    columns = ["targets", "hit@2", "from", "to", "hit_change", "mrr", "mrr_change"]
    expected = [4, 0.5, 0.15, 0.85, 0.25, 0.4375, 0.1875]
    assert table.loc["ours", columns].tolist() == pytest.approx(expected, abs=1e-4)
    assert not table.loc["other"].filter(regex="change|margin").any()


def test_a_partial_correlation_takes_out_the_third_variable():
    # The plain rank correlations are 0.6 with each other, and 0.8 of each with the third.
    first, second, given = [2, 1, 3, 4], [1, 2, 4, 3], [1, 2, 3, 4]
    expected = (0.6 - 0.8 * 0.8) / (1 - 0.8**2)
    assert survey.partial_rank_correlation(first, second, given) == pytest.approx(expected)


def test_hotel_validation_is_a_part_of_train_and_never_sees_the_test():
    log = sessions({number: [1, 2] for number in range(100)})
    train, test = map(ids, datasets.split(log, "session_id"))
    smaller_train, validation = map(ids, datasets.split(log, "session_id", validation=True))
    assert list(map(len, (train, test, smaller_train, validation))) == [80, 20, 60, 20]
    assert not train & test
    assert smaller_train | validation == train
    assert ids(datasets.split(log[::-1], "session_id")[1]) == test


def test_thinning_an_ablation_keeps_its_validation_sessions():
    log = sessions({number: [1, 2] for number in range(2000)})
    train, validation = map(ids, ablation.split_sessions(log, share=1))
    thinned, same = map(ids, ablation.split_sessions(log, share=0.5))
    assert (len(train | validation), train & validation, same) == (2000, set(), validation)
    assert thinned < train
    assert [len(validation), len(thinned)] == pytest.approx([200, 900], rel=0.15)


def test_every_variant_of_an_ablation_but_the_refit_differs_from_best():
    for is_bookings in (True, False):
        configs = ablation.choose_configs([], is_bookings)
        assert {name for name in configs if configs[name] == configs["best"]} <= {"best", "refit"}
    assert list(ablation.choose_configs(["calendar"], is_bookings=True)) == ["best", "calendar"]
    with pytest.raises(app.UsageError, match="calendar"):
        ablation.choose_configs(["calendar"], is_bookings=False)


def test_retraining_is_scored_on_the_latest_sessions():
    log = sessions({number: [1, 2] for number in range(1, 102)})
    earlier, whole, test = map(ids, retraining.split_by_age(log, share=1))
    assert (earlier, whole, test) == tuple(
        set(range(first, last + 1)) for first, last in ((1, 86), (1, 95), (96, 101))
    )
    assert min(ids(retraining.split_by_age(log, share=0.5)[1])) == 51


def test_the_peers_protocol_gives_the_ranks_of_evaluate():
    world = hotels.HotelWorld(markets=3, hotels_per_market=30, sessions=150)
    clicks = world.clicks[["session_id", "item_id", "market"]].astype({"item_id": "str"})
    train, test = datasets.split(clicks.assign(step=range(len(clicks))), "session_id")
    last_clicks = test.groupby("session_id")["item_id"].last()
    train = train[~train["item_id"].isin(last_clicks.iloc[:3])]  # Some hotels are new.
    model = hotels.fit(train, hotels.ALS(width=4, epochs=2))
    expected = model.evaluate(test).ranks

    def by_model(known, candidates):
        offered = pd.DataFrame({"session_id": 0, "item_id": candidates})
        ranked = model.rank(sessions({0: known}), offered).set_index("item_id")
        return -ranked["rank"][candidates].to_numpy()

    def all_alike(known, candidates):
        return np.zeros(len(candidates))

    scored = protocol.scored_sessions(test, "session_id", "item_id", "step")
    counts = train.drop_duplicates(["session_id", "item_id"])["item_id"].value_counts().sort_index()
    markets = clicks.groupby("item_id")["market"].first()
    for name, score in (("model", by_model), ("popularity", all_alike)):
        ranks = protocol.peer_ranks(scored, counts, markets, score)
        np.testing.assert_array_equal(ranks, expected[name])
    assert MISS in ranks
    assert len(set(ranks)) > 5


def test_a_contenders_warm_up_does_not_count_towards_its_speed(monkeypatch):
    monkeypatch.syspath_prepend(Path(results.__file__).parent)  # As when it is run as a file.
    speed = importlib.import_module("speed")
    turns = [(0, 9.0), (100, 50.0), (400, 2.0), (500, 2.0)]  # The second compiled again.
    replies = [speed.Reply(speed.contenders.Turn(*turn), 0.5, n) for n, turn in enumerate(turns)]
    assert speed.summarise("jaxtrip", replies) == {
        "reading_seconds": 0.5,
        "compile_seconds": 9.0,
        "peak_gigabytes": 3,
        "targets_per_second": 200,
        "fastest_turn": 250,
    }
    assert speed.summarise("pytorch", replies)["compile_seconds"] == 0
