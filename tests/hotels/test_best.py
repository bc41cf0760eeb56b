"""The default method, and the ranker's use of prices."""

import numpy as np
import pandas as pd

from jaxtrip import hotels
from tests.helpers import sessions


def test_order_is_used_where_vectors_see_none():
    """Sessions walk one way round a ring, so both of a hotel's sides are alike to skip-gram."""
    starts = np.random.default_rng(0).integers(200, size=3000)
    log = sessions({n: (start + np.arange(3)) % 200 for n, start in enumerate(starts)})
    asked = sessions({n: [n, n + 1] for n in range(150)})

    def right_way(method):
        found = hotels.fit(log, method).recommend(asked, k=1)
        return np.mean(found["item_id"].astype(int) == found["session_id"].astype(int) + 2)

    assert right_way(None) > 0.9 > 0.7 > right_way("listing2vec")


def test_an_answer_does_not_depend_on_the_other_sessions_or_on_being_stored(fitted):
    model, tables = fitted("best")
    events = tables["test"][tables["test"]["session_id"].isin(tables["test"]["session_id"][:200])]
    together, stored = model.recommend(events), hotels.load(model.workdir)
    pd.testing.assert_frame_equal(stored.recommend(events), together)
    last = together["session_id"].iloc[-1]
    alone = stored.recommend(events[events["session_id"] == last])
    of_last = together[together["session_id"] == last]
    assert alone["item_id"].tolist() == of_last["item_id"].tolist()
    np.testing.assert_allclose(alone["score"], of_last["score"], atol=1e-3)


def test_a_tiny_log_fits_and_a_workdir_keeps_its_method(tmp_path):
    log = sessions({0: "abc", 1: "ab"})
    model = hotels.fit(log)
    assert model.config.name == "best"
    assert model.recommend(sessions({0: "a"}))["item_id"].tolist() == ["b", "c"]
    hotels.fit(log, "als", workdir=tmp_path)
    assert hotels.fit(log, workdir=tmp_path).config.name == "als"


def test_the_ranker_learns_that_the_cheapest_is_booked():
    generator, rows = np.random.default_rng(0), []
    for session in range(600):
        shown, prices = generator.choice(50, 6, replace=False), generator.integers(50, 300, 6)
        lists = {"impressions": "|".join(map(str, shown)), "prices": "|".join(map(str, prices))}
        chosen = {"item_id": shown[prices.argmin()], "action": "booking", "step": 1}
        rows.append({"session_id": session, "item_id": generator.integers(50), "action": "click"})
        rows.append({"session_id": session, **chosen, **lists})
    model = hotels.fit(pd.DataFrame(rows).fillna({"step": 0}), hotels.Item2Vec(width=8, epochs=1))
    for prices in ([200, 60, 250, 220], [200, 210, 250, 60]):
        offered = pd.DataFrame({"session_id": 0, "item_id": [1, 2, 3, 4], "price": prices})
        assert model.rank(sessions({0: [9]}), offered)["position"].iloc[0] == np.argmin(prices) + 1
