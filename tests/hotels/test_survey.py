"""Types, concepts and queries."""

import numpy as np
import pandas as pd
import pytest

from jaxtrip import JaxtripError, hotels
from jaxtrip.data.event_logs import read_events
from jaxtrip.hotels.methods.concepts import encoder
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
        ("Hardly clean.", {"clean": -1}),
        ("The staff couldn't be more friendly", {"friendly staff": 1}),
        ("Best hot dog in town", {}),
        ("We never had a problem with noise.", {"quiet": 1}),
        ("The staff could be more helpful.", {"friendly staff": -1}),
        ("Pets are not allowed.", {"pet friendly": -1}),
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
    clean = model.search("clean", market="Market 1", k=60)["item_id"].astype(int)
    assert set(range(1, 61)) - set(clean) == set(range(1, 61, 7))
    with pytest.raises(JaxtripError, match="no concept 'skying': the nearest are 'skiing'"):
        model.search("skying")


@pytest.fixture(scope="module")
def reviewed():
    """By hotel and concept, the praises and the complaints."""
    counts = {("loud", "quiet"): (4, 40), ("calm", "quiet"): (1, 0), ("both", "quiet"): (3, 1)}
    counts |= {("both", "beach"): (2, 0), ("sandy", "beach"): (9, 0), ("inland", "beach"): (0, 0)}
    counts |= {("both", "family friendly"): (1, 0), ("inland", "pet friendly"): (2, 0)}
    rows = [
        (*pair, sentiment)
        for pair, (praise, complaints) in counts.items()
        for sentiment in ["positive"] * praise + ["negative"] * complaints
    ]
    catalog = {
        "id": ["loud", "calm", "both", "sandy", "inland"],
        "city": ["Coast"] * 4 + ["Inland"],
    }
    mentions = pd.DataFrame(rows, columns=["hotel", "concept", "sentiment"])
    return hotels.fit(mentions, "concepts", catalog=pd.DataFrame(catalog))


def test_praise_beats_silence_and_complaints_are_left_out(reviewed):
    found = reviewed.search("quiet", "Coast").set_index("item_id")
    assert (set(found.index[:2]), list(found.index[2:])) == ({"calm", "both"}, ["sandy"])
    assert found.loc["both", ["praise", "complaints"]].tolist() == [3, 1]
    nothing = reviewed.search("beach", "Inland")
    assert nothing.empty
    assert "no good answer" in nothing.attrs["notes"][0]


def test_much_praise_beats_a_little_whatever_else_is_said():
    rows = (
        [("much", "quiet")] * 20 + [("much", "pool")] * 200 + [("little", "quiet"), ("no", "pool")]
    )
    mentions = pd.DataFrame(rows, columns=["hotel", "concept"]).assign(sentiment=1)
    found = hotels.fit(mentions, hotels.Concepts(epochs=3)).search("quiet")
    assert found["item_id"].tolist() == ["much", "little", "no"]


def test_phrases_their_plurals_and_combinations_need_no_encoder(reviewed):
    found = reviewed.search("family-friendly beaches")
    assert found.attrs["concepts"] == ["family friendly", "beach"]
    assert found["item_id"][:2].tolist() == ["both", "sandy"]
    for words, concept in {"kids": "family friendly", "dogs": "pet friendly"}.items():
        assert reviewed.search(words).attrs["concepts"] == [concept]
    assert reviewed.search("not noisy").attrs["concepts"] == ["quiet"]
    assert reviewed.search("a resort that isn't noisy").attrs["concepts"] == ["quiet"]
    for words in ("no dogs", "pet-free hotel", "I don't want a dog", "dogs not allowed"):
        with pytest.raises(JaxtripError, match="the opposite of pet friendly cannot be"):
            reviewed.search(words)


def test_the_encoder_takes_other_words_to_the_nearest_concept(reviewed):
    try:
        encoder.load_encoder()
    except (ImportError, JaxtripError) as error:
        pytest.skip(f"no sentence encoder: {error}")
    found = reviewed.search("a serene place for my kitten")
    assert set(found.attrs["concepts"]) == {"quiet", "pet friendly"}
    assert "'kitten' is taken for pet friendly" in found.attrs["notes"]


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


def test_what_searchers_went_on_to_beats_a_word_of_a_name():
    resorts, cities = ["Zermatt", "Davos"], [f"{name}, Switzerland" for name in ("Bern", "Basel")]
    rows = []
    for user in range(200):
        if user % 2:
            rows += [
                (user, 0, "Switzerland skiing", "text"),
                (user, 1, resorts[user % 4 // 2], "place"),
            ]
        else:
            rows += [(user, step, cities[(user // 2 + step) % 2], "place") for step in (0, 1)]
    model = hotels.fit(pd.DataFrame(rows, columns=["user_id", "step", "query", "kind"]), "queries")
    assert set(model.complete("Switzerland skiing", 2)["place"]) == set(resorts)
    assert model.complete("bas", 1)["place"].item() == "Basel, Switzerland"


def test_types_take_their_buckets_from_the_data_and_skip_an_empty_column(fitted, caplog):
    _, tables = fitted("types")
    catalog, quick = tables["catalog"], hotels.Types(epochs=2)
    in_euros = hotels.fit(tables["train"], quick, catalog=catalog)
    in_yen = hotels.fit(
        tables["train"], quick, catalog=catalog.assign(price=catalog["price"] * 100)
    )
    pd.testing.assert_frame_equal(in_yen.vectors(), in_euros.vectors())
    with caplog.at_level("INFO", "jaxtrip"):
        caplog.clear()
        without = hotels.fit(tables["train"], quick, catalog=catalog.assign(price=None))
    assert len(without.vectors().drop_duplicates()) < len(in_euros.vectors().drop_duplicates())
    assert "listing types are by room, bookings" in caplog.text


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
