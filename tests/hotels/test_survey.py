"""Types, concepts and queries."""

import numpy as np
import pandas as pd
import pytest

from jaxtrip import JaxtripError, hotels
from jaxtrip.data.event_logs import read_events
from jaxtrip.hotels.methods.concepts.rules import ConceptRules
from jaxtrip.hotels.methods.concepts.tagger import Tagger
from jaxtrip.hotels.methods.registry import read_rules
from jaxtrip.hotels.methods.types.assigner import TypeAssigner
from jaxtrip.hotels.methods.types.rules import TypeRules


def test_a_type_knows_only_what_was_settled_before():
    days = [f"2020-01-{day:02}" for day in range(1, 10)]
    inquiries = pd.DataFrame(
        {
            "id_guest": list("abcd"),
            "id_listing": "flat",
            "ts_contact_at": [days[0], days[1], days[3], days[6]],
            "ts_reply_at": [days[0], days[2], days[3], None],
            "ts_accepted_at": [days[0], None, days[3], None],
            "ts_booking_at": [days[4], None, days[3], None],
            "n_guests": [2, 9, 4, 1],
        }
    )
    events = read_events(inquiries, by_user=True, further_columns=["n_guests"])
    rules = TypeRules.parse(read_rules("types")).of("listing")[-3:]
    found = TypeAssigner(events, np.ones(4, int), {}).types(
        rules, np.arange(4), events.frame["time"].to_numpy()
    )
    assert found.to_dict("list") == {
        "bookings": ["<1", "<1", "<1", "2..<6"],
        "acceptance": ["?", "?", "<0.3", "0.6..<0.9"],
        "guests": ["?", "?", "?", "2.5..<4"],
    }


def test_a_user_without_history_is_ranked_by_type_and_rejections_count(fitted):
    model, tables = fitted("types")
    kinds = tables["catalog"].set_index("item_id")["type"]

    def places(recommender, guests):
        request = {"user_id": ["new"], "timestamp": "2030-01-01", "item_id": None}
        found = recommender.recommend(
            pd.DataFrame(request | {"market": "Market 1", "n_guests": guests}), 60
        )
        return found.groupby(kinds[found["item_id"].astype(int)].to_numpy())["rank"].mean()

    assert (places(model, 1).idxmin(), places(model, 5).idxmin()) == ("hostel", "resort")
    without = hotels.fit(
        tables["train"], hotels.Types(rejection_weight=0), catalog=tables["catalog"]
    )
    assert places(model, 3)["chalet"] > places(without, 3)["chalet"] + 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[user", "cannot read the rules"),
        ("[user]", "need a .user. and a .listing."),
        ("[user]\na = {history='bookings'}\n[listing]", "a of .user. needs edges"),
        ("[user]\na = {column='nowhere'}\n[listing]", "columns of no .user. rule"),
    ],
)
def test_bad_rules_are_named(text, message, tmp_path):
    (tmp_path / "rules.toml").write_text(text)
    with pytest.raises(JaxtripError, match=message):
        hotels.fit(hotels.HotelWorld(sessions=30).inquiries, "types", rules=tmp_path / "rules.toml")


@pytest.mark.parametrize(
    ("review", "expected"),
    [
        ("Very clean.", {"clean": 1}),
        ("It was not clean", {"clean": -1}),
        ("It wasn't very clean.", {"clean": -1}),
        ("No noise at all", {"quiet": 1}),
        ("Clean and noisy", {"clean": 1, "quiet": -1}),
        ("Great breakfast but a terrible pool!", {"breakfast": 1, "pool": -1}),
        ("Family-friendly", {"family friendly": 1}),
        ("We drove past the pool.", {}),
    ],
)
def test_the_tagger(review, expected):
    assert Tagger(ConceptRules(read_rules("concepts")))(review) == expected


def test_concepts_find_hotels_and_hotels_concepts(fitted):
    model = fitted("concepts")[0]
    found = model.search("Family-Friendly", market="Market 2", k=8)["item_id"].astype(int)
    assert found.between(61, 120).all()
    assert (found % 6 == 2).sum() >= 7
    pd.testing.assert_frame_equal(model.search("kid"), model.search("family friendly"))
    assert "skiing" in model.concepts(6, k=3)["concept"].tolist()
    dirtiest = model.search("clean", market="Market 1", k=60)["item_id"].astype(int)[-9:]
    assert (dirtiest % 7 == 1).all()
    with pytest.raises(JaxtripError, match="no concept 'skying': the nearest are 'skiing'"):
        model.search("skying")


def test_a_tower_started_from_hotel2vec_places_hotels_that_nobody_praised(fitted):
    ids = np.arange(1, 61)
    rows = pd.DataFrame({"hotel": ids, "concept": [f"style {n % 6}" for n in ids]})
    rows["sentiment"] = np.where(ids <= 36, "positive", "neutral")
    model = hotels.fit(rows, "concepts", align_to=fitted("hotel2vec")[0])
    right = [model.concepts(n, k=1)["concept"][0] == f"style {n % 6}" for n in ids[36:]]
    assert np.mean(right) > 0.8


@pytest.mark.parametrize("query", ["brétland skiing", "BRETLAND ski", "sk bret", "bretlnd skiing"])
def test_a_query_finds_the_countrys_ski_towns(fitted, query):
    found = fitted("queries")[0].complete(query, k=3)
    assert set(found["place"]) == {f"Town {n}, Brétland" for n in (6, 12, 18)}


def test_a_query_of_nothing_known_says_so(fitted):
    model = fitted("queries")[0]
    assert set(model.complete("zzz")["basis"]) == {"popular"}
    related = model.complete("beach", k=5)
    assert set(related["basis"]) == {"related"}
    assert all(int(place.split()[1][:-1]) % 6 == 1 for place in related["place"])


def test_a_new_listing_has_its_types_vector_and_results_name_their_users(fitted):
    model, tables = fitted("types")
    grown = model.with_hotels(pd.DataFrame({"item_id": ["new"], "type": "hostel", "price": 35}))
    assert (
        int(
            grown.similar("new", k=40, everywhere=True)
            .query("origin == 'learned'")["item_id"]
            .iloc[0]
        )
        % 6
        == 4
    )
    assert model.recommend(tables["test"][:3].assign(session_id=[1, 2, 3])).columns[0] == "user_id"
