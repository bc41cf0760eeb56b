"""Hotels without clicks: their neighbours, their attributes, and their rank after a refit."""

import shutil

import numpy as np
import pandas as pd
import pytest

from jaxtrip import hotels
from tests.helpers import sessions

QUICK = hotels.Listing2Vec(width=8, epochs=2)


def lent_by(catalog, clicked, cold):
    """The clicked hotels whose mean is the cold one's vector."""
    vectors = hotels.fit(sessions({0: clicked, 1: clicked[::-1]}), QUICK, catalog=catalog).vectors()
    shares, *_ = np.linalg.lstsq(vectors.loc[list(clicked)].T, vectors.loc[cold])
    assert sorted(shares.round(3))[-4:] == [0, 0.333, 0.333, 0.333]
    return "".join(np.array(list(clicked))[shares > 0.1])


def test_neighbours_are_the_nearest_three_of_a_kind_across_the_date_line():
    catalog = pd.DataFrame(
        {
            "item_id": list("xabcdef"),
            "longitude": [179.999, -179.999, -179.99, 179.98, 179.97, 179.999, 179.999],
            "type": ["flat"] * 5 + ["boat", "flat"],
            "price": [100] * 6 + [10],
            "latitude": 0,
        }
    )
    assert lent_by(catalog, "abcdef", "x") == "abc"


@pytest.mark.parametrize(
    ("latitude", "kind", "lenders", "said"),
    [
        (50.0, "flat", "bcd", "same type within 10 miles"),
        (50.0, "boat", "abc", "any kind within 10 miles"),
        (49.6, "flat", "bcd", "same type within 50 miles"),
    ],
)
def test_the_search_widens_by_steps_and_says_so(latitude, kind, lenders, said, caplog):
    catalog = pd.DataFrame(
        {
            "item_id": list("abcdex"),
            "latitude": [50.01, 50.02, 50.03, 50.04, 50.05, latitude],
            "longitude": 0.0,
            "type": ["barn", "flat", "flat", "flat", "flat", kind],
            "price": [10, 20, 30, 40, 50, 500],
        }
    )
    with caplog.at_level("INFO", "jaxtrip"):
        assert lent_by(catalog, "abcde", "x") == lenders
    assert said in caplog.text


@pytest.mark.parametrize("method", ["best", "hotel2vec"])
def test_new_hotels_are_added_without_training(fitted, method, tmp_path):
    model, tables = fitted(method)
    twin = tables["catalog"].iloc[4].to_dict()
    new = pd.DataFrame([twin | {"item_id": "twin"}, twin | {"item_id": "far", "latitude": -80}])
    shutil.copytree(model.workdir, tmp_path / "run")
    hotels.add(tmp_path / "run", pd.concat([new, pd.DataFrame({"item_id": ["blank"]})]))
    grown = hotels.load(tmp_path / "run")
    origins = grown.hotels().set_index("item_id")["origin"]
    assert origins[["twin", "far", "blank"]].tolist() == ["neighbours", "attributes", "none"]
    pd.testing.assert_frame_equal(grown.vectors().loc[model.vectors().index], model.vectors())
    similar = grown.similar("twin", k=5)["item_id"]
    assert all(int(hotel) % 6 == 5 for hotel in similar if hotel != "far")
    offered = set(grown.recommend(sessions({0: ["5", "11"]}), k=12)["item_id"])
    assert "twin" in offered
    assert "blank" not in grown.popular(k=1000)["item_id"].tolist()


@pytest.mark.parametrize("method", ["best", "als", "bpr"])
def test_a_new_hotel_ranks_alike_when_added_and_after_a_refit(fitted, method):
    model, tables = fitted(method)
    new = tables["catalog"].iloc[[4]].assign(item_id=999)
    refitted = hotels.fit(tables["train"], method, catalog=pd.concat([tables["catalog"], new]))
    added, later = (
        m.recommend(sessions({0: [5, 11]}), k=100).query("item_id in (999, '999')")["rank"].item()
        for m in (model.with_hotels(new), refitted)
    )
    assert abs(added - later) <= 3
    assert later < 15


def test_hotel2vec_reads_every_column_of_the_catalogue():
    """Sessions keep to one size of house, or to one view."""
    generator, ids = np.random.default_rng(0), np.arange(40)
    catalog = pd.DataFrame(
        {"item_id": ids, "sleeps": np.where(ids % 2, 16, 1), "view": [*"aabb"] * 10, "city": "X"}
    )
    clicks = {n: generator.choice(ids[n % 4 : 36 : 4], 4, replace=False) for n in range(400)}
    model = hotels.fit(sessions(clicks), hotels.Hotel2Vec(width=16), catalog=catalog)
    for cold in range(36, 40):
        assert {int(hotel) % 4 for hotel in model.similar(cold, k=5)["item_id"]} == {cold % 4}
