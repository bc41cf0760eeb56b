"""A catalogue that changes, and a fit that goes on from yesterday's."""

import numpy as np
import pandas as pd
import pytest

from jaxtrip import JaxtripError, hotels
from tests.helpers import sessions

QUICK = hotels.ALS(width=4, epochs=2)
LOG = sessions({0: "abc", 1: "ab", 2: "ad", 3: "ae"})
CATALOG = pd.DataFrame(
    {"id": [*"abcd"], "city": "X", "price": 100, "lat": 0, "lon": 0, "view": "sea"}
)


def on_offer(model):
    found = model.popular(columns=["price", "view"]).set_index("item_id").sort_index()
    return {id: "{market} {price:g} {view}".format(**row) for id, row in found.iterrows()}


def test_corrections_additions_and_removals_apply_and_last(tmp_path):
    def fit(workdir, catalog=CATALOG, **more):
        return hotels.fit(LOG, QUICK, catalog=catalog, workdir=tmp_path / workdir, **more)

    assert fit("1").hotels().set_index("item_id")["status"]["e"] == "not_in_catalogue"
    hotels.add(
        tmp_path / "1", pd.DataFrame({"id": ["b", "c"], "city": ["Y", None], "price": [None, 5]})
    )
    hotels.add(tmp_path / "1", CATALOG[:1].assign(id="new"))
    model = hotels.remove(tmp_path / "1", ["a"])
    expected = {"b": "Y 100 sea", "c": "X 5 sea", "d": "X 100 sea", "new": "X 100 sea"}
    assert on_offer(model) == on_offer(hotels.load(tmp_path / "1")) == expected
    assert model.recommend(sessions({0: "a"}))["basis"].iloc[0] == "model"
    listed = pd.DataFrame({"session_id": 0, "item_id": [*"ad"]})
    assert model.rank(sessions({0: "c"}), listed)["item_id"].tolist() == ["d"]

    (tmp_path / "1/model.npz").write_bytes(b"damaged")
    assert on_offer(fit("1")) == expected
    assert on_offer(fit("2", init_from=tmp_path / "1")) == expected
    assert on_offer(fit("3", None, init_from=tmp_path / "2")) == expected
    hotels.add(tmp_path / "3", pd.DataFrame({"id": ["d"], "price": 1}))
    newer = CATALOG.assign(price=[100, 9, 7, 100])[:3]
    expected = {"b": "Y 9 sea", "c": "X 7 sea", "new": "X 100 sea"}
    assert on_offer(fit("4", newer, init_from=tmp_path / "3")) == expected
    assert "a" in on_offer(hotels.add(tmp_path / "4", pd.DataFrame({"id": ["a"]})))


def test_a_few_rows_are_no_catalogue_and_a_header_keeps_its_meaning():
    model = hotels.fit(LOG, QUICK).with_hotels(pd.DataFrame({"id": ["a", "new"], "price": 5}))
    assert len(hotels.fit(LOG, init_from=model).popular()) == 5
    model = hotels.fit(LOG, QUICK, catalog=CATALOG.assign(room_type="room", property_type="inn"))
    model = model.with_hotels(pd.DataFrame({"id": ["a"], "property_type": "tent"}))
    found = model.popular(k=1, columns=["room_type", "property_type"])
    assert found.iloc[0, -2:].tolist() == ["room", "tent"]


def test_adding_the_same_catalogue_moves_no_hotel_from_its_events_market():
    model = hotels.fit(LOG.assign(market="Z"), QUICK, catalog=CATALOG)
    assert on_offer(model.with_hotels(CATALOG)) == on_offer(model)
    with pytest.raises(JaxtripError, match="rooms holds numbers, and cannot take 'lots'"):
        model.with_hotels(CATALOG.assign(rooms=3)).with_hotels(CATALOG.assign(rooms="lots"))


@pytest.mark.parametrize("method", ["best", "hotel2vec", "als", "bpr"])
def test_tonights_vectors_stay_near_yesterdays_and_a_new_hotel_is_learned(fitted, method):
    yesterday, tables = fitted(method)
    log = tables["train"]
    new = log[log["session_id"].isin(log.query("item_id == 5")["session_id"][:20])]
    new = new.assign(session_id=-new["session_id"] - 1, item_id=new["item_id"].replace(5, -5))
    catalog = pd.concat([tables["catalog"], tables["catalog"][4:5].assign(item_id=-5)])
    new = new.assign(user_id=new["session_id"] - 1)
    tonight = hotels.fit(pd.concat([log, new]), init_from=yesterday, catalog=catalog)
    old, now = yesterday.vectors(), tonight.vectors().loc[yesterday.vectors().index]
    cosines = (old * now).sum(axis=1) / np.linalg.norm(old, axis=1) / np.linalg.norm(now, axis=1)
    assert cosines.median() > 0.95
    assert len(tonight.fitted.losses) <= len(yesterday.fitted.losses) / 3
    assert np.mean(tonight.similar(-5, k=5)["item_id"].astype(int) % 6 == 5) >= 0.6


@pytest.mark.parametrize(
    ("events", "method", "message"),
    [
        (LOG, "bpr", "is a model of als, not of bpr"),
        (LOG, hotels.ALS(width=8), "width must be that of init_from, 4"),
        (LOG[:3], None, "not only the new events"),
    ],
)
def test_what_cannot_go_on_is_refused(events, method, message):
    with pytest.raises(JaxtripError, match=message):
        hotels.fit(events, method, init_from=hotels.fit(LOG, QUICK))
