"""Bookings under any names, and trips that are cut from users' rows."""

import numpy as np
import pandas as pd
import pytest

from jaxtrip import Columns, Config, JaxtripError, hotels
from jaxtrip.data.places import read_places
from jaxtrip.data.schema import BOOKINGS
from jaxtrip.data.stays import read_stays
from jaxtrip.trips.inputs.dataset import load_dataset
from tests.helpers import bookings, sessions

NAMES = {
    "user_column": "Traveller",
    "item_column": "destination",
    "checkin_column": "arrival",
    "checkout_column": "departure",
}
STAYS = pd.DataFrame(
    [
        ("ann", "Oslo", "2024-01-01", "2024-01-20"),
        ("ann", "Voss", "2024-01-02", "2024-01-03"),
        ("ann", "Bodø", "2024-01-23", "2024-01-24"),
        ("ann", "Rome", "2024-01-28", "2024-01-29"),
        ("bob", "Pisa", "2024-01-29", "2024-01-30"),
    ],
    columns=list(NAMES.values()),
)


def test_bookings_under_other_names_are_encoded_as_the_challenges(world, dataset):
    renamed = {"utrip_id": "tour", "city_id": "town", "hotel_country": "land"}
    table = world.train.rename(columns=renamed | {"checkin": "from", "checkout": "to"})
    roles = {
        "session": "tour",
        "item": "town",
        "region": "land",
        "checkin": "from",
        "checkout": "to",
    }
    columns = Columns(**{f"{role}_column": name for role, name in roles.items()})
    np.testing.assert_array_equal(load_dataset(table, Config(), columns).codes, dataset.codes)


def test_the_challenges_layout_needs_no_names_and_no_optional_column(capsys):
    table = bookings({"t": [1, 2]})
    assert read_stays(table).schema == BOOKINGS
    bare = table[["utrip_id", "city_id", "checkin"]]
    assert read_stays(bare).schema.columns == tuple(bare)
    assert read_stays(bare, BOOKINGS).frame["device_class"].isna().all()
    assert "has no column checkout, hotel_country" in capsys.readouterr().err
    with pytest.raises(JaxtripError, match="has no column price"):
        read_stays(bare, Columns(numeric="price"))


@pytest.mark.parametrize(
    ("gap", "trips"),
    [("", {"ann/1": 3, "ann/2": 1, "bob/1": 1}), ("4d", {"ann/1": 4, "bob/1": 1})],
)
def test_trips_are_cut_at_gaps_from_the_last_check_out(gap, trips, capsys):
    stays = read_stays(STAYS[::-1], Columns(**NAMES, gap=gap))
    assert dict(zip(stays.trip_ids, stays.lengths, strict=True)) == trips
    assert f"pauses of over {gap or '3d'}" in capsys.readouterr().err


def test_users_who_only_return_after_months_are_one_trip_each_unless_a_gap_is_given():
    log = sessions(dict.fromkeys(range(30), "abc")).rename(columns={"session_id": "user_id"})
    log["time"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(90 * log.pop("step"), "D")
    stays = read_stays(log)
    assert set(stays.lengths) == set(read_stays(log[:3], stays.schema).lengths) == {3}
    assert set(read_stays(log, Columns(gap="1d")).lengths) == {1}


def test_a_log_is_cut_alike_for_trips_and_hotels_and_strangers_stay_apart():
    minutes = pd.to_timedelta([0, 90, 211, 0, 1], "min")
    log = pd.DataFrame({"user_id": [7, 7, 7, None, -1], "item_id": range(5)})
    log["time"] = pd.Timestamp("2024-01-01 09:00") + minutes
    assert read_stays(log, Columns(gap="2h")).lengths.tolist() == [2, 1, 1, 1]
    assert hotels.inspect(log, columns=hotels.EventColumns(gap="2h")).sessions == 4


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"gap": "3"}, "a number with a unit"),
        ({"gap": "3d", "session_column": "Traveller", "user_column": ""}, "gap would do nothing"),
        ({"order_column": "arrival"}, "ordered by their check-in"),
        ({"user_column": ""}, "--session_column or --user_column"),
    ],
)
def test_roles_that_do_not_fit_are_named(more, message):
    with pytest.raises(JaxtripError, match=message):
        read_stays(STAYS, Columns(**NAMES | more))


def test_places_get_their_kinds_from_the_cells(capsys):
    table = pd.DataFrame(
        {
            "Code": list("abcde"),
            "Name": list("ABCDE"),
            "Lat": ["59,9", "60,6", "67,3", "41,9", None],
            "Lon": [10.7, 6.4, 14.4, 12.5, None],
            "Country": ["Norway", "norway", "Norway", "Italy", "Italy"],
            "zip": [1, 1, 2, 2, 3],
            "price": ["$5", "$7", "$1,200", "", "$9"],
            "address": [f"{n} High Street" for n in range(5)],
        }
    )
    stays = read_stays(sessions({0: "abz"}))
    places = read_places(table, stays)
    assert (places.categories, places.numbers) == (["region", "zip"], ["price"])
    assert places.frame.loc["c", ["latitude", "name", "price"]].tolist() == [67.3, "C", 1200]
    assert places.frame["region"].nunique() == 2
    said = capsys.readouterr().err
    assert "only for rules: address" in said
    assert "5 places, of which 3 have no visit; 1 visited ones are not listed" in said
    for bad, message in (
        (table.assign(Lat=91), "outside -90 to 90"),
        (table.drop(columns="Lon"), "no column longitude"),
        (table.assign(Code=list("vwxyq")), "none of the events' places"),
        (table.assign(id=list("aabcd")), "listed twice"),
    ):
        with pytest.raises(JaxtripError, match=message):
            read_places(bad, stays)
