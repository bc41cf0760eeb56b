"""Rules, users and query vectors of hotels over HTTP."""

import pytest
from fastapi.testclient import TestClient

from jaxtrip import hotels
from jaxtrip.serving.app import create_app
from tests.helpers import sessions


@pytest.fixture(scope="module")
def served():
    world = hotels.HotelWorld(1, 24, sessions=300)
    model = hotels.fit(world.clicks, hotels.ALS(width=4, ranker=False), catalog=world.catalog)
    return model, TestClient(create_app(None, [model])), str(world.clicks["user_id"][0])


def test_each_route_gives_what_python_does(served):
    model, client, user = served
    rules = {"where": ["price<250", "stars>2"], "candidates": [*range(1, 20)], "columns": ["price"]}
    events, clicks = {"events": [{"item_id": 5}]}, sessions({0: ["5"]})
    replies = [
        (client.get("/v1/hotels/similar", params=rules | {"hotel": 5}), model.similar(5, **rules)),
        (client.get("/v1/hotels/popular", params=rules), model.popular(**rules)),
        (
            client.get("/v1/hotels/recommend", params=rules | {"user": user}),
            model.recommend(users=[user], **rules),
        ),
        (
            client.post("/v1/hotels/rank", json=events | rules | {"candidates": None}),
            model.recommend(clicks, **rules | {"candidates": None}),
        ),
    ]
    for reply, table in replies:
        found = [[hotel["id"], hotel["price"]] for hotel in reply.json()["results"]]
        assert found == table[["item_id", "price"]].to_numpy().tolist() != []
    query = client.post("/v1/hotels/query_vector", json=events).json()
    assert query == {"vector": model.query_vectors(clicks).iloc[0].tolist(), "market": "Market 1"}


@pytest.mark.parametrize("path", ["similar?hotel=5&", "popular?", "recommend?user=1&"])
@pytest.mark.parametrize("field", ["where", "columns"])
def test_a_slip_in_a_rule_names_its_field(served, path, field):
    reply = served[1].get(f"/v1/hotels/{path}{field}=prize<3")
    assert (reply.status_code, reply.json()["detail"][0]["field"]) == (422, field)
