import json
import logging

import jax
import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient

import jaxtrip
from jaxtrip import hotels
from jaxtrip.serving.app import create_app

STAY = {"city_id": 1}


@pytest.fixture(scope="module")
def client(stored):
    models = [hotels.load(stored / name) for name in ("listing2vec", "concepts", "queries")]
    return TestClient(
        create_app(jaxtrip.Recommender.load(stored / "best"), models, {"1": "Ærø Ost"})
    )


def records(frame):
    return json.loads(frame.to_json(orient="records", date_format="iso", double_precision=15))


@pytest.mark.parametrize("spelling", ["as it is", "text", "shuffled and live"])
def test_answers_equal_predicts(client, stored, spelling):
    trips = pd.read_parquet(stored / "best.input.parquet")
    trips = trips[trips["utrip_id"].isin(trips["utrip_id"].unique()[:12])]
    if spelling == "text":
        trips = trips.astype("str").assign(checkin=trips["checkin"].dt.strftime("%d %b %Y"))
    if spelling == "shuffled and live":
        trips = trips[trips["city_id"] != 0].sample(frac=1, random_state=0)
    expected = jaxtrip.Recommender.load(stored / "best").recommend(trips, k=5)
    for trip, stays in trips.groupby("utrip_id"):
        is_next = stays["city_id"].astype(int) == 0
        following = records(stays[is_next])[0] if is_next.any() else None
        body = {"stays": records(stays[~is_next]), "next": following}
        body |= {"last": True} if following else {}
        found = pd.DataFrame(
            client.post("/v1/next", json=body | {"k": 5}).json()["recommendations"]
        )
        theirs = expected[expected["utrip_id"] == trip]
        assert found["id"].tolist() == theirs["city_id"].astype("str").tolist()
        np.testing.assert_allclose(found["probability"], theirs["probability"], rtol=1e-4)


def test_a_logs_features_mean_the_same_in_a_record(stored):
    model = jaxtrip.Recommender.load(stored / "log")
    log = pd.read_parquet(stored / "log.input.parquet")
    session = log[log["session_id"] == log["session_id"].iloc[0]].astype({"item_id": object})
    session.iloc[-1, session.columns.get_loc("item_id")] = None
    found = model.next(records(session[:-1][::-1]), records(session[-1:])[0])
    np.testing.assert_allclose(
        found.probabilities, model.recommend(session)["probability"], rtol=1e-4
    )


def test_what_is_unknown_is_answered_and_named(client):
    stays = [{"City ID": 1.0, "colour": "red"}, {"city_id": "Atlantis", "device_class": "watch"}]
    reply = client.post("/v1/next", json={"stays": stays}).json()
    assert len(reply["recommendations"]) == 4
    assert reply["unknown"] == {"city_id": ["Atlantis"], "device_class": ["watch"]}
    assert reply["ignored"] == ["colour"]


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ("{", "body"),
        ("[]", "body"),
        ("[" * 100_000, "body"),
        ('{"stays": [{"city_id": "\\ud800"}]}', "stays.0.city_id"),
        ('{"stays": [{"city_id": NaN}]}', "stays.0.city_id"),
        ('{"stays": [{"city_id": 1, "\\ud800": 1}]}', "stays.0"),
        ({}, "stays"),
        ({"stays": [STAY], "last": "yes"}, "last"),
        ({"stays": []}, "stays"),
        ({"stays": [STAY] * 257}, "stays"),
        ({"stays": [STAY], "k": 0}, "k"),
        ({"stays": [STAY], "k": 101}, "k"),
        ({"stays": [STAY], "k": True}, "k"),
        ({"stays": [STAY], "K": 3}, "K"),
        ({"stays": [STAY, {}]}, "stays.1.city_id"),
        ({"stays": [{"city_id": [1]}]}, "stays.0.city_id"),
        ({"stays": [{"city_id": 1.2345678901234568e18}]}, "stays.0.city_id"),
        ({"stays": [STAY | {"checkin": "2016-02-30"}]}, "stays.0.checkin"),
        ({"stays": [STAY], "next": {"checkin": "01/02/2016"}}, "next.checkin"),
        (
            {"stays": [STAY | {"checkin": "2016-02-02", "checkout": "2016-02-01"}]},
            "stays.0.checkout",
        ),
        ({"stays": [STAY | {"note": "x" * 900}] * 1200}, "body"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_body_gets_a_4xx_that_names_the_field(client, body, field):
    content = body if isinstance(body, str) else json.dumps(body)
    reply = client.post("/v1/next", content=content, headers={"Content-Type": "application/json"})
    assert reply.status_code in (413, 422)
    assert reply.json()["detail"][0]["field"].startswith(field)


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"events": [{"item_id": 1, f"column {n}": 1} for n in range(250)]}, "events"),
        ({"candidates": [1, None]}, "candidates.1"),
    ],
    ids=["wide events", "null candidate"],
)
def test_a_bad_session_gets_a_422(client, body, field):
    reply = client.post("/v1/hotels/rank", json=body)
    assert (reply.status_code, reply.json()["detail"][0]["field"]) == (422, field)


@pytest.mark.parametrize("market", [2, 2.0, " 2 ", "2.0"])
def test_a_market_is_matched_alike_wherever_it_is_given(client, market):
    def ids(reply):
        return [row["id"] for row in reply.json()["results"]]

    expected = ids(client.get("/v1/hotels/popular?market=2"))
    assert ids(client.get("/v1/hotels/popular", params={"market": market})) == expected != []
    for body in ({"market": market}, {"events": [{"market": market}]}):
        assert ids(client.post("/v1/hotels/rank", json=body)) == expected


def test_the_hotel_routes_equal_the_library(client, stored):
    def ids(reply, key="id"):
        return [row[key] for row in reply.json()["results"]]

    model, get = hotels.load(stored / "listing2vec"), lambda path: client.get(f"/v1/hotels/{path}")
    assert ids(get("similar?hotel=3&k=5")) == model.similar(3, 5)["item_id"].tolist()
    assert get("similar?hotel=x").json()["unknown"] == ["x"]
    assert ids(get("popular?market=nowhere&market=2")) == model.popular("2")["item_id"].tolist()
    events = [
        {"item_id": 3, "query": "spa", "id": 9},
        {"hotel_id": "x"},
        {"item_id": 4, "action": "skip"},
    ]
    frame = pd.DataFrame(
        {"session_id": 0, "step": [0, 1], "item_id": ["3", "4"], "action": ["click", "skip"]}
    )
    reply = client.post("/v1/hotels/rank", json={"events": events})
    assert (ids(reply), reply.json()["unknown"]) == (
        model.recommend(frame)["item_id"].tolist(),
        ["x"],
    )
    reply = client.post("/v1/hotels/rank", json={"events": events, "candidates": [1, "y", 9]})
    candidates = pd.DataFrame({"session_id": 0, "item_id": ["1", "y", "9"]})
    assert ids(reply) == model.rank(frame, candidates)["item_id"].tolist()
    assert ids(client.post("/v1/hotels/rank", json={"market": 2})) == ids(get("popular?market=2"))
    assert (
        ids(get("search?concept=beach&market=1"))
        == hotels.load(stored / "concepts").search("beach", "1")["item_id"].tolist()
    )
    assert client.post("/v1/hotels/rank", json={"market": 0}).json() == {
        "results": [],
        "unknown": ["0"],
    }
    assert client.post("/v1/hotels/rank", json={"events": [{"prop": 1}]}).status_code == 422
    assert "'beach'" in get("search?concept=beech").json()["detail"][0]["message"]
    assert all("Corvia" in place for place in ids(get("complete?query=corv"), "place"))


def test_cities_health_and_schema(client):
    def found(query):
        return [city["id"] for city in client.get(f"/v1/cities?{query}").json()["cities"]]

    assert found("query=ost%20ÆRO") == ["1"]
    by_id = found("query=1&k=3")
    assert by_id[0] == "1"
    assert len(set(by_id)) == 3
    assert client.get("/healthz").json()["status"] == "ok"
    assert "/v1/next" in client.get("/openapi.json").json()["paths"]


def test_no_request_compiles(stored, caplog):
    jax.clear_caches()
    trips, clicks = jaxtrip.Recommender.load(stored / "best"), hotels.load(stored / "listing2vec")

    def compilations():
        return sum("Compiling" in record.message for record in caplog.records)

    with jax.log_compiles(), caplog.at_level(logging.WARNING):
        routes = create_app(trips, [clicks])
        warm = compilations()
        jax.config.update("jax_log_compiles", True)  # The routes run in other threads.
        try:
            for length, k in ((1, 1), (8, 30), (9, 4), (33, 2), (256, 17)):
                body = {"stays": [STAY] * length, "k": k} | {"next": {} if k % 2 else None}
                assert TestClient(routes).post("/v1/next", json=body).is_success
                body = {"events": [{"item_id": 1}] * length, "k": k}
                assert TestClient(routes).post("/v1/hotels/rank", json=body).is_success
                body = {"stays": [STAY] * length, "exclude_visited": True, "where": "stays>3"}
                for path, more in {
                    "next": {"k": k, "candidates": [2] * k},
                    "plan": {"k": k, "steps": 2 + k % 2, "end": 1 if k > 4 else None},
                }.items():
                    assert TestClient(routes).post(f"/v1/{path}", json=body | more).is_success
                body = {"stays": [STAY] * min(length, 40), "item": 2}
                assert TestClient(routes).post("/v1/explain", json=body).is_success
                assert TestClient(routes).get(f"/v1/similar?item=2&k={k}").is_success
            lengths = (1, 3, 32, 33, 256, *[7] * 40)
            trips.answerer.answer([trips.answerer.read([STAY] * length) for length in lengths])
        finally:
            jax.config.update("jax_log_compiles", False)
    assert compilations() == warm > 0
