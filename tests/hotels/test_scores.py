"""`evaluate` must give what a guest would get, beside the rules that need no model."""

import numpy as np
import pandas as pd
import pytest

from jaxtrip import JaxtripError, hotels
from tests.helpers import sessions

QUICK = hotels.Listing2Vec(width=16, ranker=False)


def test_the_headline_is_what_recommend_delivers_to_guests_who_change_market(fitted):
    model, rng = fitted("item2vec")[0], np.random.default_rng(0)
    firsts, is_moved = rng.integers(1, 49, 200), np.arange(200) < 150
    test = sessions({n: [a, a + 6, a + (60 if is_moved[n] else 12)] for n, a in enumerate(firsts)})
    test["session_id"] += 10**6
    hits = model.recommend(test[test["step"] < 2]).merge(test[test["step"] == 2])
    figures = model.evaluate(test).as_json()
    assert 0 < figures["accuracy"] == len(hits) / 200 <= 0.25
    assert figures["known_market"]["accuracy"] > figures["accuracy"]
    assert figures["changed_market"] == 150


def test_the_last_clicked_rule_and_new_bookings_by_hand(fitted):
    """One guest books the hotel just clicked, and one a hotel that was not clicked."""
    test = sessions({"again": [3, 3], "new": [3, 2]})
    test = test.assign(action=["click", "booking"] * 2, impressions=[None, "1|2|3"] * 2)
    mrr = fitted("item2vec")[0].evaluate(test).booked_mrr
    assert mrr["bookings"].to_dict() == {"all": 2, "not_yet_clicked": 1}
    assert mrr["last_clicked"].tolist() == pytest.approx([(1 + 1 / 3) / 2, 1 / 3])
    assert mrr["order_shown"].tolist() == pytest.approx([(1 / 3 + 1 / 2) / 2, 1 / 2])


def test_other_actions_between_the_clicks_do_not_hide_a_training_file():
    rng = np.random.default_rng(0)
    log = sessions({n: [a, "price", b] for n, (a, b) in enumerate(rng.integers(99, size=(50, 2)))})
    log["action"] = np.where(log["item_id"] == "price", "change of sort order", "clickout item")
    assert hotels.fit(log, hotels.ALS(epochs=1)).evaluate(log).scores == {}


def test_unknown_values_are_counted_and_a_table_of_nothing_else_is_refused(fitted):
    model = fitted("item2vec")[0]
    events = sessions({0: [1, "x"], 1: ["y"]}).assign(market=["Market 1", "Market 1", "Atlantis"])
    expected = {"item_id": 2, "market": 1, "sessions_without_known_item": 1}
    assert model.recommend(events).attrs["unknown"] == model.evaluate(events).unknown == expected
    with pytest.raises(JaxtripError, match="'01' where training had '1'"):
        model.recommend(sessions({0: ["01"], 1: ["02"]}))


@pytest.mark.parametrize("method", ["item2vec", "als", "bpr"])
def test_data_that_links_no_two_hotels_is_refused(method):
    with pytest.raises(JaxtripError, match=r"has two (hotels|different items)"):
        hotels.fit(pd.DataFrame({"user_id": range(30), "step": 0, "item_id": range(30)}), method)


@pytest.mark.parametrize("setting", [{"booked_weight": 5}, {"alignment": 9}, {"min_dwell": 5}])
def test_a_setting_that_would_do_nothing_is_refused(setting):
    with pytest.raises(JaxtripError, match=f"{next(iter(setting))} would do nothing"):
        hotels.fit(sessions({0: "ab"}), hotels.Listing2Vec(**setting))
