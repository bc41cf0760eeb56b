"""Rules over the catalogue, carousels, and vectors for an index."""

import numpy as np
import pandas as pd
import pytest
from usearch.index import Index

from jaxtrip import JaxtripError, hotels
from jaxtrip.core.numerics.topk import as_bits, largest_products
from jaxtrip.hotels.inference import hotel_model
from tests.helpers import sessions

RULES = ["price<300", "stars>=3"]


def ids(table):
    return table["item_id"].astype(int).tolist()


@pytest.mark.parametrize("call", ["recommend", "rank", "similar", "popular", "search"])
def test_a_list_is_the_whole_ranking_with_the_rest_struck_out(fitted, call):
    model, tables = fitted("concepts" if call == "search" else "best")
    catalog, available = tables["catalog"], range(1, 61, 2)
    passing = set(catalog.query(" and ".join(RULES))["item_id"]) & set(available)
    given = {"recommend": [sessions({0: [5, 11]})], "similar": [5], "popular": ["Market 1"]}
    if call == "rank":
        listed = pd.DataFrame({"session_id": 0, "item_id": available})
        whole = model.rank(sessions({0: [5]}), listed)
        found = model.rank(sessions({0: [5]}), listed, where=RULES, columns="price")[:3]
    else:
        arguments = given.get(call, ["quiet", "Market 1"])
        whole = getattr(model, call)(*arguments, k=100)
        found = getattr(model, call)(
            *arguments, k=3, where=RULES, candidates=available, columns=["Price"]
        )
    assert ids(found) == [hotel for hotel in ids(whole) if hotel in passing][:3] != ids(whole)[:3]
    assert found["rank"].tolist() == [1, 2, 3]
    assert found["price"].tolist() == catalog.set_index("item_id")["price"][ids(found)].tolist()


@pytest.fixture(scope="module")
def inns(tmp_path_factory):
    """Only a, b and c are clicked. e is alone in its town, and nothing is known of where f is."""
    catalog = pd.DataFrame(
        {
            "Listing ID": [*"abcdef"],
            "Name": ["Anchor", "Bell", "Crown", "Dove", "Elm", "Fox"],
            "City": ["X", "X", "X", "X", "Y", "X"],
            "lat": [50, 50.01, 50.02, 50.03, 50.5, None],
            "lon": [0, 0, 0, 0, 0, None],
            "properties": ["wifi|pool", "wifi", "", "pool", "wifi", ""],
        }
    )
    workdir, log = tmp_path_factory.mktemp("inns"), sessions({0: "abc", 1: "ab", 2: "ag"})
    hotels.fit(log, hotels.Listing2Vec(width=4), catalog=catalog, workdir=workdir)
    return hotels.load(workdir)


def test_any_column_can_be_named_under_its_own_header(inns):
    def left(*where):
        return "".join(sorted(inns.popular(where=where)["item_id"]))

    assert left() == "abcde"  # g is not in the catalogue, and f has no vector.
    assert left("name=bell|Crown") == "bc"
    assert left("properties=pool") == "ad"
    assert left("amenities=wifi", "amenities!=pool", "city=X") == "b"
    found = inns.popular(k=1, columns=["name", "properties"])
    assert found.iloc[0, -2:].tolist() == ["Anchor", "pool|wifi"]
    with pytest.raises(JaxtripError, match="no column 'nmae': the nearest are 'name'"):
        inns.popular(columns="nmae")


def test_each_session_may_have_its_own_candidates(inns):
    found = inns.recommend(sessions({0: "a", 1: "a", 2: "b"}), candidates={0: [*"ab"], 1: ["d"]})
    assert found["item_id"].fillna("").tolist() == ["b", "d", ""]


def test_one_list_is_ranked_for_all_and_its_own_prices_count(fitted):
    model, events = fitted("best")[0], sessions({0: [5], 1: [6]})
    assert len(model.rank(events, [1, 2, 3])) == 6
    priced = pd.DataFrame({"item_id": [1, 2], "price": [1, 9999]})
    assert ids(model.rank(events, priced, where="price<2")) == [1, 1]


def test_every_hotel_has_a_full_carousel_and_each_entry_its_basis(inns):
    found = inns.similar_all(k=4)
    lists = found.groupby("hotel_id").agg({"item_id": "".join, "basis": list})
    assert list(lists.index) == [*"abcdef"]
    assert lists.loc["a", "item_id"] == "".join(inns.similar("a")["item_id"]) + "e"
    assert lists.loc["a", "basis"] == ["similar"] * 3 + ["nearby"]
    assert lists.loc["e"].tolist() == ["dcba", ["nearby"] * 4]
    assert lists.loc["f"].tolist() == ["abcd", ["popular"] * 4]
    wide = inns.similar_all(k=2, where="name=Elm", wide=True).set_index("hotel_id").fillna("")
    assert wide.sum(axis=1).tolist() == ["e", "e", "e", "e", "", ""]


@pytest.mark.parametrize(("count", "k"), [(3, 5), (2100, 10), (300, 299)])
def test_the_largest_products_against_a_sort(count, k):
    generator = np.random.default_rng(count)
    queries, keys = (generator.normal(size=(n, 5)).astype(np.float32) for n in (400, count))
    bias, masks = keys[:, 0], generator.random((400, count)) < 0.7
    bits = np.array([*map(as_bits, masks)])
    values, best = largest_products(queries, keys, bias, k, bits.__getitem__)
    products = np.where(masks, queries @ keys.T + bias, -np.inf)
    products = np.pad(products, [(0, 0), (0, 400)], constant_values=-np.inf)
    np.testing.assert_allclose(values, -np.sort(-products)[:, :k], atol=1e-5)
    np.testing.assert_allclose(np.take_along_axis(products, best, axis=1), values, atol=1e-5)


def test_many_sessions_get_what_few_do(fitted, monkeypatch):
    model, tables = fitted("als")
    expected = model.recommend(tables["test"], where=RULES)
    monkeypatch.setattr(hotel_model, "_WORTH_COMPILING", 0)
    pd.testing.assert_frame_equal(model.recommend(tables["test"], where=RULES), expected, atol=1e-4)


@pytest.mark.parametrize("method", ["listing2vec", "hotel2vec", "als", "bpr", "types"])
def test_a_real_index_gives_the_models_ranking(fitted, method, tmp_path):
    model, tables = fitted(method)
    model.export(tmp_path / "index.parquet", retrieval=True)
    table, events = pd.read_parquet(tmp_path / "index.parquet"), tables["test"][:40]
    queries, expected = model.query_vectors(events), model.recommend(events, 5, keep_clicked=True)
    assert {"price", "stars", "amenities"} < set(table.columns)
    for (session, query), market in zip(queries.iterrows(), queries.attrs["markets"], strict=True):
        offered = table[table["market"] == market]
        index = Index(ndim=len(query), metric="ip", dtype="f32")
        index.add(offered.index.to_numpy(), np.ascontiguousarray(offered[queries.columns]))
        found = index.search(np.ascontiguousarray(query), 5, exact=True)
        wanted = expected[expected.iloc[:, 0] == session]
        np.testing.assert_allclose(1 - found.distances, wanted["score"], atol=1e-4)
        if method != "types":  # Hotels of one type tie.
            assert ids(table.loc[found.keys]) == ids(wanted)
