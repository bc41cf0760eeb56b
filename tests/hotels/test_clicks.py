"""The methods for click sessions: fallbacks, alignment, live ranking and scores."""

import numpy as np
import pandas as pd
import pytest

from jaxtrip import JaxtripError, hotels
from jaxtrip.data.catalog import Catalog
from jaxtrip.data.event_logs import read_events
from jaxtrip.hotels.methods.listing2vec import click_pairs
from jaxtrip.hotels.model.inventory import Inventory
from jaxtrip.hotels.training.epochs import EpochRunner
from jaxtrip.hotels.training.inputs import FitInputs
from tests.helpers import sessions

QUICK = hotels.Listing2Vec(width=16, ranker=False)


def test_the_booked_hotel_is_a_context_beyond_the_window():
    events = read_events(sessions({0: "abcd"}).assign(action=["click"] * 3 + ["booking"]))
    catalog = Catalog.empty()
    inputs = FitInputs(events, Inventory.of(events, catalog), catalog, EpochRunner())
    for is_on, centres in ((False, [3]), (True, [1, 2, 3, 3])):
        parts = click_pairs(hotels.Listing2Vec(window=1, booked_context=is_on), inputs)
        assert sorted(c for part in parts for c in part.centres[part.contexts == 4]) == centres


def test_unknown_hotels_sessions_and_markets(fitted):
    model = fitted("listing2vec")[0]
    events = sessions({"known": [1], "partly": [1, "x"], "new": ["x"], "lost": ["x"]})
    events["market"] = ["Market 1"] * 3 + ["Market 2", "Atlantis"]
    found = model.recommend(events, k=100)
    lists = found.groupby("session_id")["item_id"].agg(list)
    assert found.attrs["unknown"]["item_id"] == 3
    assert lists["known"] == lists["partly"]
    assert sorted(map(int, lists["known"])) == list(range(2, 61))
    assert lists["new"][:25] == model.popular("market 2", k=25)["item_id"].tolist()
    bases = found.groupby("session_id")["basis"].first()
    assert bases[["partly", "new", "lost"]].tolist() == ["model", "popular", "unknown_market"]
    assert hotels.as_lists(found, 100).set_index("session_id").loc["lost"].isna().all()
    assert "1" in set(model.recommend(events[:1], k=60, keep_clicked=True)["item_id"].astype("str"))
    with pytest.raises(JaxtripError, match="no market 'Markte 3': the nearest are 'Market 3'"):
        model.popular("Markte 3")
    with pytest.raises(JaxtripError, match="does not know the hotel 'x'"):
        model.similar("x")


def test_evaluate_equals_recommend_and_leaves_out_training_sessions(fitted):
    model, tables = fitted("listing2vec")
    distinct = tables["test"].drop_duplicates(["session_id", "item_id"])
    distinct = distinct[distinct.duplicated("session_id", keep=False)]
    is_last = ~distinct.duplicated("session_id", keep="last")
    hits = model.recommend(distinct[~is_last]).merge(distinct[is_last])
    assert model.evaluate(distinct).scores["model"].accuracy == len(hits) / is_last.sum()
    report = model.evaluate(tables["train"])
    assert (report.scores, report.left_out["trained_on"]) == (
        {},
        (tables["train"].groupby("session_id")["item_id"].nunique() > 1).sum(),
    )


def test_the_baselines_by_hand():
    """From a, only b is one step away and c two. d is the most popular, and then c."""
    train = {0: "ab", 1: "bc", 2: "c", 3: "c"} | {n: "de" for n in range(4, 8)} | {8: "d"}
    model = hotels.fit(sessions(train), QUICK)
    ranks = model.evaluate(sessions({"x": "ab", "y": "ac", "z": "aq"})).ranks
    assert ranks["popularity"].tolist() == [4, 3, 0]
    assert ranks["cooccurrence"].tolist() == [1, 4, 0]
    assert ranks["random_walk"].tolist() == [1, 2, 0]


def test_alignment_puts_two_brands_in_one_space_and_leaves_the_source_be():
    clicks = hotels.HotelWorld().clicks
    source = hotels.fit(clicks[(clicks["brand"] == "A") & (clicks["item_id"] != 1)], QUICK)
    theirs, other = source.vectors().copy(), clicks[clicks["brand"] == "B"]

    def agreement(model):
        ours = model.vectors().loc[theirs.index]
        return (
            (ours * theirs).sum(axis=1) / np.sqrt((ours**2).sum(axis=1) * (theirs**2).sum(axis=1))
        ).mean()

    config = hotels.Listing2Vec(width=16, seed=1)
    aligned = hotels.fit(other, config, align_to=source)
    assert agreement(aligned) > 0.9 > 0.3 > agreement(hotels.fit(other, config))
    assert all(int(hotel) % 6 == 1 for hotel in aligned.similar(1, k=3)["item_id"])
    pd.testing.assert_frame_equal(source.vectors(), theirs)
    with pytest.raises(JaxtripError, match="16 wide"):
        hotels.fit(other, align_to=source)


def test_similarity_features_are_cosines_to_each_markets_centroid(fitted):
    model = fitted("item2vec")[0]
    events = sessions({0: [1, 2, 61, 3]}).assign(action=["click", "click", "click", "skip"])
    found = model.rank(events, pd.DataFrame({"session_id": 0, "item_id": ["x", 7, 67]}))
    assert found["item_id"].iloc[-1] == "x"
    vectors = model.vectors()

    def cosine(hotel, *others):
        vector, centroid = vectors.loc[hotel], vectors.loc[list(others)].mean()
        return vector @ centroid / np.linalg.norm(vector) / np.linalg.norm(centroid)

    for hotel, row in found[:2].set_index("item_id").iterrows():
        expected = max(cosine(hotel, "1", "2"), cosine(hotel, "61")), cosine(hotel, "3")
        assert (row["click_similarity"], row["skip_similarity"]) == pytest.approx(
            expected, abs=1e-5
        )


def test_hotels_shown_above_the_chosen_one_are_skips(fitted):
    events = sessions({0: [2, 4]}).assign(impressions=[None, "['1', '2', '3', '4', '5']"])
    found = fitted("item2vec")[0].rank(events).sort_values("position")
    assert found["is_skip"].tolist() == [True, False, True, False, False]


def test_the_ranker_beats_an_order_that_says_nothing_and_gains_by_each_click(fitted):
    model, tables = fitted("listing2vec")
    ranks = model.evaluate(tables["test"]).booked_ranks
    assert ranks.loc[0, "ranker"] < 0.6 * ranks.loc[0, "order_shown"]
    assert ranks.loc[0, "model"] < ranks.loc[4, "model"]


def test_brief_clicks_are_not_learned_from():
    events = sessions({0: "abc", 1: "ab"}).assign(dwell=[60, None, 5, 60, 60])
    assert hotels.fit(events, QUICK).hotels()["item_id"].tolist() == ["a", "b"]


def test_the_real_cities_beat_the_peers(real_data):
    folder = real_data / "trivago_cities"
    scores = hotels.fit(folder / "train.csv.gz").evaluate(folder / "test.csv.gz").scores
    assert scores["popularity"].accuracy == pytest.approx(0.279, abs=0.002)
    assert scores["model"].accuracy > 0.338


def test_a_fit_that_failed_does_not_block_its_workdir(tmp_path):
    events = sessions({0: "abc", 1: "ab"})
    with pytest.raises(JaxtripError, match="needs a catalog"):
        hotels.fit(events, "hotel2vec", workdir=tmp_path)
    hotels.fit(events, QUICK, workdir=tmp_path)
    assert hotels.load(tmp_path).config == QUICK


def test_a_bot_counts_for_a_hundred_bookings_at_most(fitted):
    events = sessions({"bot": np.arange(10_000) % 50 + 1, "human": [1, 7]}).assign(action="booking")
    assert fitted("item2vec")[0].evaluate(events).booked_ranks.loc[0, "bookings"] == 102


def test_a_part_of_the_training_log_is_recognised_however_it_is_cut():
    clicks = hotels.HotelWorld(sessions=300).clicks.drop(columns=["session_id", "action"])
    report = hotels.fit(clicks, QUICK).evaluate(clicks[len(clicks) // 2 :])
    assert report.as_json()["targets"] == 0
    assert report.left_out["trained_on"] > 100


def test_a_change_of_market_is_counted_and_a_search_alone_is_a_session(fitted):
    model = fitted("item2vec")[0]
    assert model.evaluate(sessions({"moved": [1, 61], "stayed": [1, 7]})).moved == 1
    search = sessions({0: ["Paris"]}).assign(action="search for destination", city="Market 2")
    assert (
        model.recommend(search)["item_id"].tolist() == model.popular("Market 2")["item_id"].tolist()
    )


def test_an_added_hotel_gets_a_market_and_can_be_corrected_but_not_blanked(fitted):
    model, tables = fitted("hotel2vec")
    new = tables["catalog"][:1].assign(item_id="new").drop(columns="market")
    model = model.with_hotels(new)
    moved = model.with_hotels(pd.DataFrame({"item_id": ["new", "1"], "market": "Market 2"}))
    for grown, expected in ((model, "Market 1"), (moved, "Market 2")):
        assert set(grown.hotels().set_index("item_id")["market"][["new", "1"]]) == {expected}
    pd.testing.assert_frame_equal(moved.vectors().drop("new"), model.vectors().drop("new"))
    assert moved.hotels().set_index("item_id")["origin"]["new"] == "neighbours"
