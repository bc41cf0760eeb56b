"""What every method must do."""

import json

import numpy as np
import pandas as pd
import pytest
from gensim.models import KeyedVectors

from jaxtrip import JaxtripError, hotels
from jaxtrip.hotels import workdir
from jaxtrip.hotels.config import METHODS, method_named

pytestmark = pytest.mark.parametrize("method", METHODS)


def styles(method):
    world = hotels.HotelWorld()
    if method == "queries":
        return world.searches.groupby("query")["style"].first()
    return world.catalog.set_index(world.catalog["item_id"].astype("str"))["style"]


def test_similar_hotels_share_the_planted_style(fitted, method):
    model, planted = fitted(method)[0], styles(method)
    asked = model.popular(k=30)["item_id"]
    same = [planted[model.similar(hotel, k=3)["item_id"]] == planted[hotel] for hotel in asked]
    assert np.mean(same) > 0.6  # Chance is a sixth.


def test_it_beats_popularity_on_held_out_sessions(fitted, method):
    model, tables = fitted(method)
    scores = model.evaluate(tables["test"]).known_market_scores
    assert scores["model"].interval[0] > scores["popularity"].interval[1]


def test_recommendations_are_distinct_new_and_in_the_market(fitted, method):
    model, tables = fitted(method)
    item = "query" if method == "queries" else "item_id"
    owner = "user_id" if method in ("types", "queries") else "session_id"
    found, test = model.recommend(tables["test"], k=5), tables["test"]
    assert set(found["session_id"]) == set(test[owner])
    assert (found.groupby("session_id")["item_id"].nunique() == 5).all()
    assert found.groupby("session_id")["score"].is_monotonic_decreasing.all()
    assert found.merge(test, left_on=["session_id", "item_id"], right_on=[owner, item]).empty
    if method != "queries":
        markets = tables["catalog"].set_index("item_id")["market"][found["item_id"]]
        assert list(markets) == list(test.groupby(owner)["market"].last()[found["session_id"]])


def test_a_saved_model_answers_alike_alone_and_in_any_row_order(fitted, method):
    model, tables = fitted(method)
    test, expected = tables["test"], model.recommend(tables["test"])
    loaded = hotels.load(model.workdir)
    pd.testing.assert_frame_equal(loaded.recommend(test.sample(frac=1, random_state=0)), expected)
    alone = loaded.recommend(test[test["user_id"] == test["user_id"].iloc[0]])
    together = expected[expected["session_id"].isin(alone["session_id"])]
    np.testing.assert_allclose(alone["score"], together["score"], atol=1e-4)


def test_a_restored_model_saves_what_was_saved_and_adds_hotels_alike(fitted, method, tmp_path):
    model, tables = fitted(method)
    loaded = hotels.HotelRecommender(str(model.workdir))
    workdir.save(tmp_path, loaded.fitted)
    with np.load(model.workdir / "model.npz") as first, np.load(tmp_path / "model.npz") as second:
        assert json.loads(first["json"].tobytes()) == json.loads(second["json"].tobytes())
        assert set(first) == set(second)
        for key in set(first) - {"json"}:
            np.testing.assert_array_equal(first[key], second[key], strict=True)
    if "catalog" in tables:
        new = tables["catalog"][:3].assign(item_id=["a", "b", "c"])
        pd.testing.assert_frame_equal(
            loaded.with_hotels(new).vectors(), model.with_hotels(new).vectors(), check_exact=True
        )


def test_the_same_seed_gives_the_same_vectors_in_any_row_order(fitted, method):
    tables = fitted(method)[1]

    def vectors(rows, seed):
        config = method_named(method, epochs=1, width=4, seed=seed, ranker=False)
        return hotels.fit(rows, config, catalog=tables.get("catalog")).vectors()

    train = tables["train"][:1500]
    first = vectors(train, 1)
    pd.testing.assert_frame_equal(first, vectors(train[::-1], 1), check_exact=True)
    assert not first.equals(vectors(train, 2))


def test_exports_load_elsewhere_under_the_users_ids(fitted, method, tmp_path):
    model = fitted(method)[0]
    expected = model.vectors()
    model.export(tmp_path / "out.parquet")
    table = pd.read_parquet(tmp_path / "out.parquet").set_index("item_id").drop(columns="origin")
    np.testing.assert_array_equal(table.loc[expected.index], expected)
    if method == "queries":
        with pytest.raises(JaxtripError, match="has a space"):
            model.export(tmp_path / "out.txt")
        return
    for name in ("out.txt", "out.bin"):
        model.export(tmp_path / name)
        theirs = KeyedVectors.load_word2vec_format(tmp_path / name, binary=name == "out.bin")
        np.testing.assert_array_equal(theirs[list(expected.index)], expected)
