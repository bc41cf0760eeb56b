"""Training rows must be known in a changed export, and honest rows must not be taken for them."""

import numpy as np
import pandas as pd
import pytest

from jaxtrip import Columns
from jaxtrip.data.event_logs import read_events
from jaxtrip.data.recognition.chance import NEW
from jaxtrip.data.recognition.rows import recognise
from jaxtrip.data.recognition.trace import Trace
from jaxtrip.data.stays import read_stays
from tests.helpers import bookings, sessions

START = pd.Timestamp("2024-03-01")


def clicks(seed, items=200, sessions=300, days=30):
    """Sessions of 4 to 7 clicks, each of its own user, with ids that start from 0."""
    rng = np.random.default_rng(seed)
    log = pd.DataFrame({"session_id": np.arange(sessions).repeat(rng.integers(4, 8, sessions))})
    pauses = pd.Series(rng.integers(20, 200, len(log))).groupby(log["session_id"]).cumsum()
    seconds = rng.integers(days * 86_400, size=sessions)[log["session_id"]] + pauses
    return log.assign(
        user_id=log["session_id"] + 1000,
        item_id=rng.integers(items, size=len(log)),
        time=START + pd.to_timedelta(seconds, "s"),
        price=rng.integers(50, 200, len(log)).astype(float),
    )


def stepped(log):
    return log.assign(step=log.groupby("session_id").cumcount()).drop(columns="time")


def as_trips(log):
    order = "time" if "time" in log else "step"
    return Trace.of_stays(read_stays(log, Columns(order_column=order, numeric="price")))


def as_hotels(log):
    return Trace.of_events(read_events(log))


def share_known(read, table, trained):
    trace = read(table)
    return np.mean(recognise(trace, read(trained))[trace.item != 0] != NEW)


def with_other_actions(log):
    sorts = log.assign(action="change of sort order", item_id="price", time=log["time"] + SECOND)
    return pd.concat([log.assign(action="clickout item"), sorts]).sort_values("time")


SECOND = pd.Timedelta(seconds=1)
EDITS = {
    "oldest row dropped": lambda log: log[log.duplicated("session_id")],
    "newest row dropped": lambda log: log[log.duplicated("session_id", keep="last")],
    "a cent more": lambda log: log.assign(price=log["price"] + 0.01),
    "a few sessions": lambda log: log[log["session_id"] < 5],
    "no users": lambda log: log.drop(columns="user_id"),
}
EDITS_OF_TIMES = {
    "cut to minutes": lambda log: log.assign(time=log["time"].dt.floor("min")),
    "rounded to minutes": lambda log: log.assign(time=log["time"].dt.round("min")),
    "cut to dates": lambda log: log.assign(time=log["time"].dt.floor("D")),
    "local time": lambda log: log.assign(time=log["time"] + pd.Timedelta(hours=5.5)),
    "renamed": lambda log: log.assign(session_id=log["session_id"] + 7, user_id=log["user_id"] * 2),
    "renamed and cut to minutes": lambda log: log.drop(columns="user_id").assign(
        session_id=-log["session_id"], time=log["time"].dt.floor("min")
    ),
    "renamed without the oldest row": lambda log: log.drop(columns="user_id").assign(
        session_id=-log["session_id"]
    )[log.duplicated("session_id")],
    "steps for times": stepped,
    "rounded up": lambda log: log.assign(time=log["time"].dt.ceil("min")),
    "each in its own zone": lambda log: log.assign(
        time=log["time"] + pd.to_timedelta(log["session_id"] % 20 - 8, "h")
    ),
    "dates of another zone": lambda log: log.assign(
        time=(log["time"] - pd.Timedelta(hours=8)).dt.floor("D")
    ),
}
readers = pytest.mark.parametrize("read", [as_trips, as_hotels])


@readers
@pytest.mark.parametrize("edit", EDITS | EDITS_OF_TIMES)
def test_a_changed_export_with_times_is_known(read, edit):
    log = clicks(0)
    assert share_known(read, (EDITS | EDITS_OF_TIMES)[edit](log), log) == 1


@readers
@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("is_renumbered", [False, True])
def test_a_changed_export_with_steps_is_known(read, edit, is_renumbered):
    log = clicks(0)
    changed = stepped(EDITS[edit](log)) if is_renumbered else EDITS[edit](stepped(log))
    assert share_known(read, changed, stepped(log)) == 1


@readers
def test_sessions_are_known_with_their_steps_reversed(read):
    log = stepped(clicks(0))
    assert share_known(read, log.assign(step=-log["step"]), log) == 1


@readers
def test_exports_that_number_their_sessions_by_route_are_new_unless_they_are_the_same(read):
    def by_route(seed):
        routes = np.sort(np.random.default_rng(seed).zipf(1.5, 2000).clip(max=300))
        return sessions({n: [1000, route, 1000] for n, route in enumerate(routes)}).assign(price=1)

    assert share_known(read, by_route(1), by_route(0)) == 0
    assert share_known(read, by_route(0), by_route(0)) == 1


def test_clicks_are_known_without_their_session_column_or_between_other_actions():
    log = clicks(0)
    assert share_known(as_hotels, log.drop(columns="session_id"), log) == 1
    assert share_known(as_hotels, with_other_actions(log), log) == 1
    assert share_known(as_hotels, stepped(with_other_actions(log)), stepped(log)) == 1


@readers
@pytest.mark.parametrize("items", [3, 200])
@pytest.mark.parametrize("form", ["times", "dates", "steps"])
@pytest.mark.parametrize("seed", [1, 2])
def test_strangers_on_common_routes_under_the_same_ids_are_new(read, items, form, seed):
    spell = {"times": pd.DataFrame, "dates": EDITS_OF_TIMES["cut to dates"], "steps": stepped}[form]
    logs = (spell(clicks(n, items, days=5)) for n in (seed, 0))
    assert share_known(read, *logs) == 0


@readers
@pytest.mark.parametrize("spell", [pd.DataFrame, stepped])
def test_only_the_trained_part_of_a_session_that_went_on_is_known(read, spell):
    log = spell(clicks(0, items=20))
    is_trained = log.groupby("session_id").cumcount() < 3
    assert share_known(read, log, log[is_trained]) == is_trained.mean()
    assert share_known(read, log[~is_trained], log[is_trained]) == 0


@readers
@pytest.mark.parametrize("spell", [pd.DataFrame, stepped])
def test_a_few_trained_sessions_are_found_among_many_new_ones(read, spell):
    log, new = clicks(0), clicks(1).eval("session_id = session_id + 300").drop(columns="user_id")
    old = log[log["session_id"] < 3].drop(columns="user_id")
    mixed = spell(pd.concat([old[old.duplicated("session_id")], new], ignore_index=True))
    assert share_known(read, mixed, spell(log)) == (len(old) - 3) / len(mixed)


def test_a_booking_is_known_by_its_city_and_day():
    routes = np.random.default_rng(0).integers(1, 500, (50, 4))
    trained = bookings(dict(enumerate(routes)))

    def share(table):
        return share_known(lambda table: Trace.of_stays(read_stays(table)), table, trained)

    assert share(trained.assign(utrip_id=trained["utrip_id"] + 100, device_class="watch")) == 1
    in_utc = {
        n: pd.to_datetime(trained[n]) - pd.Timedelta(hours=2) for n in ("checkin", "checkout")
    }
    assert share(trained.assign(**in_utc)) == 1
    assert share(bookings(dict(enumerate(routes)), start="2017-08-01")) == 0


def test_honest_real_itineraries_are_new(real_data):
    train, test = (real_data / f"us_flights/{part}.parquet" for part in ("train", "test"))
    assert share_known(lambda file: Trace.of_stays(read_stays(file)), test, train) == 0
