"""Users' histories, times and places, in a world where each is planted."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient

import jaxtrip
from jaxtrip.core.vocabulary import Vocabulary
from jaxtrip.data.stays import read_stays
from jaxtrip.main import main
from jaxtrip.serving.app import create_app
from jaxtrip.trips.evaluation.baselines import user_history
from jaxtrip.trips.inputs.histories import Histories
from jaxtrip.trips.inputs.prefixes import open_prefixes
from tests.helpers import assert_same_answers, sessions

COLUMNS = jaxtrip.Columns(user_column="user", order_column="time", known_next="time")
TOWNS, NEW = 60, 60
"""Towns lie on a line, and one more lies unvisited beside town 30."""
PLACES = pd.DataFrame({"id": range(TOWNS + 1), "latitude": [*range(TOWNS), 30.1], "longitude": 0})
PLACES["name"] = "Town " + PLACES["id"].astype("str")


def outings(users, weeks, seed):
    """From anywhere to the next town, and then to the user's own place for noon or for evening."""
    rng, rows = np.random.default_rng(seed), []
    for user in users:
        haunts = rng.choice(TOWNS, 2, replace=False)
        for week in range(weeks):
            day = pd.Timestamp("2024-01-01") + pd.Timedelta(weeks=week, days=rng.integers(5))
            start, is_late = rng.integers(TOWNS - 1), rng.integers(2)
            stops = (8, start), (9, start + 1), (12 + 8 * is_late, haunts[is_late])
            rows += [(user, day + pd.Timedelta(hours=hour), town) for hour, town in stops]
    return pd.DataFrame(rows, columns=["user", "time", "item_id"])


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    log, workdir = outings(range(100), 10, seed=0), tmp_path_factory.mktemp("travellers")
    settings = {"width": 16, "epochs": 5}
    return jaxtrip.train(
        log, settings, columns=COLUMNS, places=PLACES, refit=False, workdir=workdir
    )


@pytest.fixture(scope="module")
def later():
    """Users whom the model has never seen."""
    log = outings(range(1000, 1030), 10, seed=1)
    return log.assign(time=log["time"] + pd.Timedelta(weeks=20))


def asking(log):
    """Each user's last row, without its item."""
    return log.assign(
        item_id=log["item_id"].astype("Int64").where(log.duplicated("user", keep="last"))
    )


def test_the_history_tells_the_place_and_the_time_tells_which(model, later):
    assert (model.config.split, model.config.count_prior) == ("time", True)
    answers = later.groupby("user")["item_id"].last().to_numpy()

    def accuracy(log, k):
        lists = model.recommend(log, k, latest=True)["item_id"].to_numpy().reshape(-1, k)
        return (lists == answers[:, None]).any(axis=1).mean()

    live = asking(later).dropna()
    assert accuracy(asking(later), 1) > 0.9
    assert accuracy(live, 4) > 0.9 > 0.75 > accuracy(live, 1)
    assert accuracy(asking(later).groupby("user").tail(3), 2) < 0.3


def test_a_stranger_gets_what_the_crowd_does(model):
    assert [model.next([town], k=1).items for town in (5, 17, 44)] == [["6"], ["18"], ["45"]]


def test_nothing_later_and_no_other_user_moves_a_prediction(model, later):
    def of_fifth_trip(log):
        return model.recommend(log).query("session_id == '1000/5'").reset_index(drop=True)

    is_own_past = (later["user"] == 1000) & (later.groupby("user").cumcount() < 15)
    changed = later.assign(item_id=later["item_id"].where(is_own_past, 7))
    expected = of_fifth_trip(later)
    for log in (changed, later[is_own_past]):
        pd.testing.assert_frame_equal(of_fifth_trip(log), expected, rtol=1e-3)
    earlier_changed = later.assign(item_id=later["item_id"].mask(later.index < 12, 7))
    assert of_fifth_trip(earlier_changed)["item_id"].tolist() != expected["item_id"].tolist()


def test_evaluate_equals_predicting_without_the_target(model, later):
    last_trips = later.groupby("user").tail(1)
    truth = last_trips.assign(session_id=last_trips["user"].astype("str") + "/10")
    concealed = model.evaluate(asking(later), truth, k=10)
    shown = model.evaluate(later, k=10)
    is_last = read_stays(later, COLUMNS).trip_ids.str.endswith("/10")
    for name in ("model", "live", "user_history", "nearest"):
        np.testing.assert_array_equal(shown.ranks[name][is_last], concealed.ranks[name])


def test_a_request_with_a_history_equals_predict_and_has_names(model, later):
    log = asking(later)[:30]
    rows = json.loads(log.assign(time=log["time"].astype("str")).to_json(orient="records"))
    afterwards = {"item_id": 7, "time": "2030-01-01 10:00"}
    body = {"history": [afterwards, *rows[:27]], "stays": rows[27:29], "next": rows[29]}
    reply = TestClient(create_app(model)).post("/v1/next", json=body).json()
    found, expected = pd.DataFrame(reply["recommendations"]), model.recommend(log, latest=True)
    assert found["name"].tolist() == [f"Town {town}" for town in expected["item_id"]]
    np.testing.assert_allclose(found["probability"], expected["probability"], rtol=2e-3)
    assert "history after the last stay" in reply["ignored"]


def test_a_request_for_the_next_trips_start_equals_a_row_beyond_the_gap(model, later):
    past, when = later[:30], {"time": pd.Timestamp("2025-01-01 08:00")}
    expected = model.recommend(
        pd.concat([past, pd.DataFrame([when | {"user": 1000}])]), latest=True
    )
    for stays in ([], past[27:]):  # The history has these stays too.
        found = model.next(stays, when, history=past)
        np.testing.assert_allclose(found.probabilities, expected["probability"], rtol=2e-3)


def test_a_place_that_nobody_has_visited_is_offered_beside_its_neighbour(model):
    assert model.items().loc[str(NEW), "stays"] == 0
    assert str(NEW) in model.next([29], k=4).items
    assert str(NEW) not in model.next([5], k=10).items


def test_the_places_are_kept_and_checked(model, later, tmp_path):
    run = shutil.copytree(model.workdir.path, tmp_path / "run")
    (run / "places.parquet").write_bytes(b"cut")
    with pytest.raises(jaxtrip.JaxtripError, match="damaged"):
        jaxtrip.Recommender(run)
    again = {"data": outings(range(100), 10, seed=0), "config": {"width": 16}, "workdir": run}
    with pytest.raises(jaxtrip.JaxtripError, match="hash of the places"):
        jaxtrip.train(**again, places=PLACES[:-1])
    assert jaxtrip.train(**again, places=PLACES, refit=False).next([29]) == model.next([29])


def test_a_run_without_users_says_that_it_ignores_a_history(one_fold, world):
    assert one_fold.next([1], history=[2, 3]) == one_fold.next([1])._replace(ignored=["history"])
    with pytest.raises(jaxtrip.JaxtripError, match="--user_column"):
        one_fold.recommend(world.test, latest=True)


def histories_of(log):
    stays = read_stays(log, jaxtrip.Columns(user_column="user", order_column="time"))
    return Histories.of(stays, Vocabulary.of("abcd").encode(stays.items)), open_prefixes(stays)


def test_the_rule_of_own_successors_by_hand_where_sessions_interleave():
    """The second session ends in a, which b followed once. The first session's d comes later."""
    log = sessions({1: "ccabd", 2: "ca"}).assign(user=1)
    log["time"] = pd.Timestamp("2024-01-01") + pd.to_timedelta([0, 1, 2, 3, 9, 4, 5], "h")
    scores = user_history(*histories_of(log), 5).toarray()[1]
    assert np.argsort(-scores).tolist()[:3] == [2, 3, 1]
    assert scores[4] == 0


def test_a_very_long_history_is_sampled_in_proportion():
    log = sessions({1: "ab" * 10_000 + "c" * 1000}).assign(user=1)
    log["time"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(log["step"], "min")
    histories, prefixes = histories_of(log)
    past = histories.past(prefixes)
    assert len(past.stay) < 1000
    visits = np.bincount(histories.items[past.stay], past.weight)
    np.testing.assert_allclose(visits[1:], [10_000, 10_000, 1000], rtol=0.15)


@pytest.mark.parametrize(("extra", "preset"), [([], "paper"), (["--numeric=user_id"], "best")])
def test_the_first_line_names_the_preset_and_the_last_judges(
    folder, tmp_path, capsys, extra, preset
):
    given = f"--data={folder}", f"--workdir={tmp_path}", "--epochs=1", "--width=8", "--norefit"
    assert main([*given, "--nocount_prior", *extra]) == 0
    printed = capsys.readouterr()
    assert printed.err.startswith(f"preset {preset}")
    last_line = printed.out.splitlines()[-1]
    assert last_line.startswith("The model loses to the best baseline")
    assert ("try --preset=best" in last_line) == (preset == "paper")


def test_requests_answered_together_keep_their_own_histories(model):
    log = outings(range(500, 506), 4, seed=3).astype({"time": "str"})
    questions = []
    for user, (_, rows) in enumerate(log.groupby("user")):
        *history, first, second, third = rows.to_dict("records")
        trip = [first, second][: user % 3]
        questions.append(
            model.answerer.read(trip, {"time": third["time"]}, 3, None, history[user:])
        )
    questions.insert(2, model.answerer.read([5], k=7))
    alone = [model.answerer.answer([question])[0] for question in questions]
    assert_same_answers(model.answerer.answer(questions), alone)
    assert len({answer.items[0] for answer in alone}) > 3


@pytest.mark.gpu
def test_one_models_short_way_gives_what_all_its_probabilities_give(model):
    """An ensemble writes out every item's probability, and a model twice over is the same."""
    log = outings(range(500, 520), 4, seed=3)
    twice = jaxtrip.Recommender(model.workdir.path, model.workdir.path).recommend(log, k=TOWNS + 1)
    found = model.recommend(log, k=TOWNS + 1)
    np.testing.assert_allclose(found["probability"], twice["probability"], rtol=1e-4)
    assert (found["item_id"] == twice["item_id"]).mean() > 0.99
    np.testing.assert_allclose(
        found["probability"].to_numpy().reshape(-1, TOWNS + 1).sum(1), 1, 1e-4
    )
