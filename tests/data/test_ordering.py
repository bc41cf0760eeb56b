"""One set of rules for files, frames and requests, for trips and hotels. Seeded property tests."""

import numpy as np
import pandas as pd
import pytest

import jaxtrip
from jaxtrip.data.event_logs import read_events
from jaxtrip.data.io.options import Conventions
from jaxtrip.data.io.writing import write_table
from jaxtrip.data.one_trip import read_trip
from jaxtrip.data.ordering import TieBreakers, order_rows
from jaxtrip.data.schema import SESSIONS
from jaxtrip.data.stays import read_stays
from tests.helpers import bookings, sessions

READERS = {"trips": read_stays, "hotels": read_events}


def messy_log(seed, rows=300):
    """With many ties, repeats, and rows that differ only in dwell."""
    rng = np.random.default_rng(seed)
    limits = {"session_id": 25, "step": 3, "item_id": 5, "dwell": 2}
    log = pd.DataFrame({name: rng.integers(limit, size=rows) for name, limit in limits.items()})
    return log.assign(user_id=log["session_id"] // 2)


@pytest.mark.parametrize("seed", range(5))
def test_it_equals_sorting_distinct_tuples(seed):
    rng = np.random.default_rng(seed)
    rows = rng.integers(-2, 3, (400, 4)) * [1, 10**17, 1, 1]
    keys = [pd.Series(rows[:, 0]), pd.Series(rows[:, 1])]
    order = order_rows(keys, lambda tied: TieBreakers(rows[tied, 2], rows[tied, 2:] @ [10, 1]))
    expected = sorted(set(map(tuple, rows)))
    assert list(map(tuple, rows[order.rows])) == expected
    assert order.repeats == len(rows) - len(expected)
    assert order.ties == len(expected) - len({row[:2] for row in expected})


@pytest.mark.parametrize("kind", READERS)
@pytest.mark.parametrize(
    ("seed", "name"), list(enumerate(["a.csv", "a.jsonl.gz", "a.xlsx", "a.feather"]))
)
def test_row_order_id_spelling_and_the_format_change_nothing(kind, seed, name, tmp_path):
    log, rng = messy_log(seed), np.random.default_rng(seed)
    respelled = log.sample(frac=1, random_state=seed)
    for column in ("session_id", "user_id", "item_id"):
        forms = rng.choice(["{}", "{}.0", " {}.00 "], len(log))
        respelled[column] = list(map(str.format, forms, respelled[column]))
    write_table(respelled, tmp_path / name)
    expected, found = (READERS[kind](source) for source in (log, tmp_path / name))
    pd.testing.assert_frame_equal(*(x.frame.reset_index(drop=True) for x in (found, expected)))
    assert found.reading.ties == expected.reading.ties > 0
    assert found.reading.set_aside == expected.reading.set_aside != {}


def test_trips_and_hotels_order_a_log_alike():
    log = messy_log(0).drop(columns="dwell")
    assert read_stays(log).items.tolist() == read_events(log).frame["item"].tolist()


@pytest.mark.parametrize("kind", READERS)
def test_ties_favour_no_item(kind):
    log = sessions({n: ["inn", "villa"] for n in range(400)}).assign(step=0)
    read = READERS[kind](log)
    assert (read.frame.filter(like="item")[::2] == "inn").mean().item() == pytest.approx(
        0.5, abs=0.1
    )
    assert read.reading.ties == 400


@pytest.mark.parametrize("kind", READERS)
def test_two_users_sessions_with_one_id_stay_two_and_a_login_splits_nothing(kind):
    log = sessions({"shared": "abcd", "login": "ab"}).assign(user_id=[*"uvuv", None, "w"])
    frame = READERS[kind](log).frame.astype(object)
    items = frame.filter(like="item").iloc[:, 0].groupby(frame.filter(like="session").iloc[:, 0])
    assert items.agg("".join).to_dict() == {"u/shared": "ac", "v/shared": "bd", "login": "ab"}


def test_a_user_column_can_be_turned_off_and_is_not_guessed_against_the_data():
    log = sessions({0: "abcd"}).assign(user_id=list("uvuv"))
    assert jaxtrip.inspect(log, jaxtrip.Columns(user_column="none")).sessions == 1
    assert jaxtrip.inspect(log.assign(user_id=range(4))).reading.unused == ["user_id"]


@pytest.fixture(scope="module", params=["today", "format 1"])
def model(request, one_fold, stored):
    return one_fold if request.param == "today" else jaxtrip.Recommender(stored / "paper")


@pytest.mark.parametrize("seed", range(6))
def test_next_equals_recommend_with_ties_and_repeats(model, seed):
    rng = np.random.default_rng(seed)
    trip = bookings({seed: rng.integers(1, 5, 7)}).assign(
        device_class=rng.choice(["MOBILE", "x"], 7)
    )
    trip[["checkin", "checkout"]] = trip[["checkin", "checkout"]].to_numpy()[
        rng.integers(3, size=7)
    ]
    trip = trip.iloc[rng.integers(7, size=8)].reset_index(drop=True)
    following = bookings({seed: [0]}, start="2016-09-01")[: seed % 2]
    expected = model.recommend(pd.concat([trip, following]))
    found = model.next(trip.to_dict("records"), next(iter(following.to_dict("records")), None))
    assert found.items == expected["city_id"].astype("str").tolist()
    np.testing.assert_allclose(found.probabilities, expected["probability"], rtol=1e-4)


def test_a_request_without_an_id_keeps_tied_stays_as_given():
    for cities in (["1", "2"], ["2", "1"]):
        stays = [{"item_id": city, "step": 1} for city in cities * 2]
        assert read_trip(stays, None, SESSIONS, Conventions()).frame["item_id"] == cities
