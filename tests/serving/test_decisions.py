"""Rules, plans, explanations, batches, metrics and swaps, over HTTP."""

import shutil

import pytest
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families

import jaxtrip
from jaxtrip.serving.app import create_app
from jaxtrip.serving.swapping import ModelPaths, SwappableApp

STAYS = [{"city_id": 1}, {"city_id": 2}]


@pytest.fixture(scope="module")
def model(stored):
    return jaxtrip.Recommender(stored / "best")


@pytest.fixture(scope="module")
def client(model):
    return TestClient(create_app(model))


def ids(entries):
    return [entry["id"] for entry in entries]


def samples(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def test_a_batch_shares_what_its_trips_leave_open(client, model):
    trips = [{"stays": STAYS}, {"stays": STAYS, "k": 2, "exclude_visited": False}]
    trips.append({"stays": STAYS[:1], "candidates": [1, 5, "Atlantis"]})
    body = {"trips": trips, "k": 9, "exclude_visited": True}
    results = client.post("/v1/next", json=body).json()["results"]
    expected = [model.next(STAYS, k=9, exclude_visited=True).items, model.next(STAYS, k=2).items]
    assert [ids(result["recommendations"]) for result in results] == [*expected, ["5"]]
    assert results[2]["unknown"] == {"candidates": ["Atlantis"]}


def test_plans_reasons_and_neighbours_are_pythons(client, model):
    plans = client.post("/v1/plan", json={"stays": STAYS, "steps": 2, "end": 1}).json()["plans"]
    assert [ids(p["stops"]) for p in plans] == model.plan(STAYS, 2, end=1).iloc[
        :, 1:3
    ].values.tolist()
    why = client.post("/v1/explain", json={"stays": STAYS, "item": 3}).json()
    assert why["summary"] == model.explain(STAYS, 3).summary
    assert ids(why["stays"]) == ["1", "2"]
    near = client.get("/v1/similar?item=3&where=stays>20").json()["results"]
    assert ids(near) == model.similar(3, where="stays>20")["city_id"].tolist()
    near = client.get("/v1/similar?item=3&candidates=1&candidates=2").json()["results"]
    assert sorted(ids(near)) == ["1", "2"]
    assert client.get("/v1/similar?item=3&wher=stays>20").status_code == 422


@pytest.mark.parametrize(
    ("path", "body", "field"),
    [
        ("next", {}, "stays"),
        ("next", {"stays": STAYS, "where": "contry=x"}, "where"),
        ("next", {"stays": STAYS, "candidates": "candidates.csv"}, "candidates"),
        ("next", {"stays": STAYS, "trips": []}, "stays"),
        ("next", {"trips": [{"stays": STAYS}, {"stays": [{}]}]}, "trips.1.stays.0.city_id"),
        ("next", {"trips": [{"stays": STAYS}] * 257}, "trips"),
        ("plan", {"stays": STAYS, "end": "Atlantis"}, "end"),
        ("plan", {"stays": STAYS, "steps": 11}, "steps"),
        ("explain", {"stays": STAYS, "item": "Atlantis"}, "item"),
    ],
)
def test_a_fault_names_its_field(client, path, body, field):
    reply = client.post(f"/v1/{path}", json=body)
    assert (reply.status_code, reply.json()["detail"][0]["field"]) == (422, field)


def test_metrics_count_routes_and_unknown_ids(model):
    client = TestClient(create_app(model))
    client.post("/v1/next", json={"stays": [*STAYS, {"city_id": "x"}, {"City ID": "x"}]})
    client.post("/v1/next", json={})
    client.get("/anything/else")
    found = samples(client)
    assert found["jaxtrip_requests_total", "/v1/next", "200"] == 1
    assert found["jaxtrip_requests_total", "other", "404"] == 1
    assert found["jaxtrip_request_seconds_count", "/v1/next"] == 2
    assert found["jaxtrip_unknown_id_share", "trips"] == 0.5


def test_a_swap_keeps_the_columns_that_rules_may_name(stored, tmp_path):
    (places := tmp_path / "places.csv").write_text("id,beach\n1,yes\n2,no\n3,yes\n")
    app = SwappableApp(ModelPaths([stored / "paper"], places=places))
    places.write_text("id,coast\n1,yes\n")
    app.swap()
    client = TestClient(app)
    assert "rules may name beach of trips" in client.get("/healthz").json()["swap_error"]
    assert client.post("/v1/next", json={"stays": STAYS, "where": "beach=yes"}).is_success


def test_a_swap_takes_only_a_model_that_can_answer(stored, tmp_path):
    link, paths = tmp_path / "current", ModelPaths([tmp_path / "current"])
    shutil.copytree(stored / "best", tmp_path / "unfinished")
    shutil.rmtree(tmp_path / "unfinished/folds/0/epoch-3")
    link.symlink_to(stored / "best")
    app = SwappableApp(paths)
    client = TestClient(app)
    for target, error in [
        (tmp_path / "nothing", "does not exist"),
        (tmp_path / "unfinished", "is unfinished"),
        (stored / "log", "name their items city_id"),
        (stored / "paper", None),
    ]:
        stamp = paths.stamp()
        link.unlink()
        link.symlink_to(target)
        assert paths.stamp() != stamp
        app.swap()
        health = client.get("/healthz").json()
        assert error in health["swap_error"] if error else health["swap_error"] is None
        version = jaxtrip.Recommender(stored / ("best" if error else "paper")).version
        assert health["models"][0]["version"] == version
        assert client.post("/v1/next", json={"stays": STAYS}).is_success
    assert samples(client)["jaxtrip_swaps_total", "refused"] == 3
