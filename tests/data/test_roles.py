"""Which column of hotel events takes which role, and what is said of it."""

import numpy as np
import pandas as pd
import pytest

from jaxtrip import JaxtripError, hotels
from jaxtrip.data.catalog import read_catalog
from jaxtrip.data.event_logs import read_events
from jaxtrip.hotels import EventColumns


@pytest.fixture
def log():
    """60 sessions of three clicks, each among the six hotels of one of two towns."""
    rng = np.random.default_rng(0)
    sessions = np.arange(60).repeat(3)
    hotel = 6 * (sessions % 2) + np.concatenate([rng.permutation(6)[:3] for _ in range(60)])
    return pd.DataFrame({"session_id": sessions, "step": [0, 1, 2] * 60, "item_id": hotel + 100})


def towns_of(numbers):
    return np.array(["Paris", "Rome"])[np.asarray(numbers) % 2]


def test_a_city_is_the_market_only_if_hotels_keep_to_it(log, capsys):
    of_hotel = log.assign(city=towns_of(log["session_id"]))
    of_visitor = log.assign(city=towns_of(log["session_id"] // 2))
    assert hotels.inspect(of_hotel).markets == 2
    assert hotels.inspect(of_visitor).markets == 0
    assert "city is not taken for the market" in capsys.readouterr().err
    assert hotels.inspect(of_visitor, columns=EventColumns(market_column="city")).markets == 2
    turned_off = hotels.inspect(of_hotel, columns=EventColumns(market_column="none"))
    assert (turned_off.markets, turned_off.reading.unused) == (0, ["city"])


def test_a_column_that_was_not_the_market_in_training_is_not_at_prediction(log, tmp_path):
    log = log.assign(city=towns_of(log["session_id"] // 2))
    hotels.fit(log, hotels.ALS(width=4, epochs=1), workdir=tmp_path)
    assert hotels.load(tmp_path).recommend(log[:2])["basis"].unique().tolist() == ["model"]


def test_a_named_order_beats_a_guessed_time(log):
    backwards = log.assign(timestamp=1_700_000_000 - log["step"], position=log.pop("step"))
    events = read_events(backwards, EventColumns(order_column="position"))
    assert events.frame["order"].tolist() == [0, 1, 2] * 60


def test_a_named_column_must_be_there(log):
    with pytest.raises(JaxtripError, match="has no column town"):
        read_events(log, EventColumns(market_column="town"))


@pytest.mark.parametrize("stranger", ["NA", "None", "nan", "NULL", "\\N", "-1", None])
def test_visitors_without_a_name_are_not_one_person(stranger, capsys):
    times = 1_700_000_000 + np.arange(30)
    log = pd.DataFrame({"user_id": stranger, "timestamp": times, "item_id": np.arange(30)})
    assert hotels.inspect(log).sessions == 30
    assert "30 rows have no user" in capsys.readouterr().err


def test_a_user_with_a_large_share_is_pointed_out(log, capsys):
    hotels.inspect(log.assign(user_id=log["session_id"].mask(log["session_id"] < 30, "guest")))
    assert "the user 'guest' has 50% of the rows" in capsys.readouterr().err


def test_a_logs_action_names_are_mapped_and_remembered(log, tmp_path):
    log = log.assign(event=["View", "cart", "transaction"] * 60)
    with pytest.raises(JaxtripError, match="--actions=cart:ACTION,transaction:ACTION"):
        read_events(log, EventColumns(action_column="event"))
    columns = EventColumns(action_column="event", actions=["Transaction:booking", "cart:ignore"])
    seen = hotels.inspect(log, columns=columns).as_json()
    assert seen["actions"] == {"click": 60, "booking": 60}
    assert seen["set_aside"] == {"other_actions": 60}
    hotels.fit(log, hotels.ALS(width=4, epochs=1), columns=columns, workdir=tmp_path)
    model, later = hotels.load(tmp_path), log[:3].replace({"cart": "wishlist"})
    with pytest.raises(JaxtripError, match="wishlist:ACTION"):
        model.recommend(later)
    found = model.with_actions(["wishlist:ignore"]).recommend(later)
    pd.testing.assert_frame_equal(found, model.recommend(log[:3]))


@pytest.mark.parametrize("flags", [[0, 0, 1], [0.0, 0.0, 1.0], [False, False, True], [*"001"]])
def test_a_flag_of_bookings(log, flags):
    columns = EventColumns(action_column="is_booking", actions="1:booking")
    seen = hotels.inspect(log.assign(is_booking=flags * 60), columns=columns)
    assert seen.details["actions"] == {"click": 120, "booking": 60}


def test_clicks_that_differ_only_in_dwell_do_not_depend_on_row_order(log):
    twice = pd.concat([log.assign(dwell=5), log.assign(dwell=50)], ignore_index=True)
    one, other = (read_events(rows).frame.reset_index(drop=True) for rows in (twice, twice[::-1]))
    pd.testing.assert_frame_equal(one, other)
    assert len(one) == 360


def test_the_catalogue_follows_the_events_columns_and_spellings(log):
    log = log.rename(columns={"item_id": "spot"}).assign(town=towns_of(log["session_id"]))
    catalog = pd.DataFrame({"id": ["a", "b"], "spot": ["100.00", "999"], "town": " PARIS"})
    columns = EventColumns(item_column="spot", market_column="town")
    model = hotels.fit(log, hotels.ALS(width=4, epochs=1), catalog=catalog, columns=columns)
    assert model.markets == ["Paris", "Rome"]
    grown = model.with_hotels(pd.DataFrame({"spot": [998], "town": "rome"}))
    markets = grown.hotels().set_index("item_id")["market"]
    assert (len(markets), markets["999"], markets["998"]) == (14, "Paris", "Rome")


@pytest.mark.parametrize("header", ["id", "hotel_id", "property_code"])
def test_the_catalogues_id_is_the_column_that_has_the_events_hotels(header):
    catalog = pd.DataFrame({"item_id": [1, 2], "hotel": ["Grand", "Little"], header: [101, 102]})
    found = read_catalog(catalog, event_ids=pd.Index(["101", "102", "103"]))
    assert found.frame.index.tolist() == ["101", "102"]
    with pytest.raises(JaxtripError, match=r"none of the events' hotels.*'1'.*'h7'"):
        read_catalog(catalog, event_ids=pd.Index(["h7"]))


def test_amenities_and_types_ignore_letter_case_also_when_hotels_are_added(log):
    amenities = ["Wifi; Pool", "wifi", "Wifi "] * 4
    catalog = pd.DataFrame({"id": range(100, 112), "amenities": amenities, "type": "Hostel"})
    assert read_catalog(catalog).amenity_names.tolist() == ["Pool", "Wifi"]
    model = hotels.fit(log, hotels.Hotel2Vec(width=4, epochs=1), catalog=catalog)
    usual, shouted, bare = (
        model.with_hotels(pd.DataFrame([{"id": "new", "amenities": listed, "type": kind}]))
        .vectors()
        .loc["new"]
        for listed, kind in [("Pool", "Hostel"), ("POOL", "HOSTEL"), ("Sauna", "Tent")]
    )
    assert usual.tolist() == shouted.tolist() != bare.tolist()


def test_a_catalogues_decimal_mark_is_remembered(log, tmp_path):
    catalog = pd.DataFrame({"id": [100, 101], "price": ["1.250 €", "89,50 €"]})
    hotels.fit(log, hotels.ALS(width=4, epochs=1), catalog=catalog, workdir=tmp_path)
    new = pd.DataFrame({"id": ["new"], "price": "2.400 €"})
    with pytest.raises(JaxtripError, match="--decimal"):
        read_catalog(new)
    assert hotels.add(tmp_path, new).fitted.model.inventory.facts["price"].iloc[-1] == 2400


def test_a_later_table_is_read_by_the_columns_of_the_fit(log, capsys):
    catalog = log.assign(city=towns_of(log["session_id"]))[["item_id", "city"]]
    log = log.rename(columns={"item_id": "hotel_id"}).assign(user_id=log["session_id"])
    model = hotels.fit(log, hotels.ALS(width=4, epochs=1), catalog=catalog)
    three = pd.DataFrame({"user_id": [*"abc"], "session_id": 1, "step": 0, "hotel_id": 106})
    expected = model.recommend(three, k=2)
    assert expected["session_id"].unique().tolist() == ["a/1", "b/1", "c/1"]
    with_others = model.recommend(three.assign(item_id=100, city="Paris"), k=2)
    pd.testing.assert_frame_equal(with_others, expected)
    candidates = pd.DataFrame({"user_id": [*"ab"], "session_id": 1, "hotel_id": 107})
    assert model.rank(three, candidates)["session_id"].tolist() == ["a/1", "b/1"]
    capsys.readouterr()
    model.recommend(three.rename(columns={"hotel_id": "listing_id"}))
    assert "item: listing_id" in capsys.readouterr().err


def test_a_time_of_small_numbers_only_breaks_the_ties_of_a_date():
    days, clocks = ["2016-08-14", "2016-08-14", "2016-08-13"], [90500, 100, 235900]
    log = pd.DataFrame({"session_id": 1, "date": days, "time": clocks, "item_id": [*"cba"]})
    assert read_events(log).frame["item"].tolist() == [*"abc"]
