import numpy as np
import pandas as pd
import pytest

from jaxtrip import JaxtripError
from jaxtrip.data.actions import Action
from jaxtrip.data.catalog import read_catalog
from jaxtrip.data.event_logs import read_events
from jaxtrip.data.schema import EventColumns


def by_session(events):
    return events.frame.astype(object).groupby("session")["item"].agg("".join).to_dict()


@pytest.mark.parametrize("spell", [str, lambda t: t.timestamp(), lambda t: t.value // 10**6])
def test_sessions_are_cut_after_thirty_idle_minutes(spell):
    times = [pd.Timestamp("2020-01-01 23:00") + pd.Timedelta(minutes=n) for n in (0, 30, 61, 62, 5)]
    frame = pd.DataFrame(
        {"user_id": list("uuuuv"), "timestamp": map(spell, times), "item_id": list("abcde")}
    )
    assert by_session(read_events(frame[::-1])) == {"u/1": "ab", "u/2": "cd", "v/1": "e"}


@pytest.mark.parametrize("dates", [["2020-03-01", "2019-01-01"], [20200301, 20190101]])
def test_dates_alone_group_by_user_and_strangers_stay_apart(dates):
    frame = pd.DataFrame({"Who": [7, 7, -1, -1], "date": dates * 2, "listing_id": list("abcd")})
    found = by_session(read_events(frame, EventColumns(user_column="who")))
    assert (found.pop("7"), sorted(found.values())) == ("ba", ["c", "d"])


def test_bad_events_are_named():
    frame = pd.DataFrame({"session_id": [1], "step": 1, "item_id": 1, "action": "teleport"})
    with pytest.raises(JaxtripError, match="row 0, column action: 'teleport' is not an action"):
        read_events(frame)
    with pytest.raises(JaxtripError, match="count of days"):
        read_events(frame.assign(action="click", time=45123.5).drop(columns="step"))
    with pytest.raises(JaxtripError, match=r"no column step or timestamp.*--order_column"):
        read_events(frame.drop(columns="step"))


def test_a_catalog_as_people_spell_it():
    frame = pd.DataFrame(
        {
            "id": ["007", "NAT", "3"],
            "price": ["$1,250.00", "80", None],
            "amenities": ['["Wifi", "Caf\\u00e9, bar"]', "Wifi|Pool", None],
        }
    )
    catalog = read_catalog(pd.concat([frame, frame[:1]]))
    np.testing.assert_equal(
        catalog.frame["price"][["007", "NAT", "3"]].tolist(), [1250, 80, np.nan]
    )
    assert list(catalog.amenity_names) == ["Café, bar", "Pool", "Wifi"]
    assert catalog.of(pd.Index(["NAT", "x", "007"])).amenities.toarray().tolist() == [
        [0, 1, 1],
        [0, 0, 0],
        [1, 0, 1],
    ]
    for column, cell, problem in [
        ("price", "1,250", "thousands or a decimal"),
        ("lat", 91, "outside"),
        ("id", 1, "twice"),
    ]:
        with pytest.raises(JaxtripError, match=problem):
            read_catalog(frame.assign(**{column: cell}))


@pytest.mark.parametrize(
    "prices", [["1.250,5", "3,25"], ["1,250.5", "3.25"], ["1250,50 €", "3,250"], ["1250.5", "3.25"]]
)
def test_a_column_tells_what_its_commas_mean(prices):
    catalog = read_catalog(pd.DataFrame({"id": [1, 2], "price": prices}))
    assert catalog.frame["price"].tolist() == [1250.5, 3.25]


def test_the_real_files_load_as_they_are_spelled(real_data):
    rio = read_events(real_data / "trivago_rio/clickouts.csv.gz")
    assert (len(rio.starts), rio.shown.positions.max()) == (4591, 24)
    raw = read_events(real_data / "trivago_sessions_100k/events.parquet")
    assert (raw.actions == Action.BOOKING).sum() == 13_597
    dublin = read_events(real_data / "airbnb_dublin_inquiries/contacts.tsv.gz")
    assert (dublin.actions == Action.BOOKING).sum() == 2174
    folder = real_data / "inside_airbnb_singapore"
    assert len(read_events(folder / "reviews.csv.gz").starts) == 32_992
    listings = read_catalog(folder / "listings.csv.gz").frame
    assert listings.loc["71609", ["type", "price", "rating"]].tolist() == [
        "Private room",
        150,
        4.44,
    ]


def test_a_users_sessions_stay_in_one_piece():
    frame = pd.DataFrame(
        {"user_id": "u", "session_id": list("1122"), "step": [1, 2, 1, 2], "item_id": list("abac")}
    )
    assert by_session(read_events(frame, by_user=True)) == {"u": "abac"}


@pytest.mark.parametrize(
    "cell", ["Kids' pool, TV", """{"Kids' pool",TV}""", str(["Kids' pool", "TV"])]
)
def test_other_spellings_of_a_list(cell):
    assert list(read_catalog(pd.DataFrame({"id": [1], "amenities": cell})).amenity_names) == [
        "Kids' pool",
        "TV",
    ]
