"""Rules, probabilities, plans and explanations, against what plain calls and pandas give."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest

import jaxtrip
from jaxtrip import JaxtripError
from tests.helpers import sessions

CITIES = [*"ABCDEFG"]
PLACES = pd.DataFrame(
    {
        "id": CITIES,
        "Name": ["Ayr", "Bath", "Cork", "Derry", "Ely", "Fife", "Goole"],
        "Country": ["Gondal", "Gondal", "Côte, Nord", "Elbonia", "Elbonia", None, "Gondal"],
        "lat": [10, 20, 30, 40, 50, 60, 70],
        "lon": 1,
        "Postal Town": [f"town {n}" for n in range(7)],
    }
)


def tours(seed, users):
    rng, rows = np.random.default_rng(seed), []
    for user, trip in itertools.product(range(users), range(3)):
        city = rng.integers(7)
        for step in range(rng.integers(2, 5)):
            time = pd.Timestamp("2024-01-01") + pd.Timedelta(days=30 * trip, hours=step)
            rows.append((f"u{user}", f"{seed}-{user}-{trip}", time, CITIES[city]))
            city = (city + rng.choice([0, 1, 1, 2, user % 7])) % 7
    return pd.DataFrame(rows, columns=["user_id", "session_id", "time", "item_id"])


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """Seven cities, with users, times, places and the reranker."""
    columns = jaxtrip.Columns(user_column="user_id", order_column="time")
    settings, workdir = {"width": 8, "epochs": 2, "refit_lone_fold": False}, tmp_path_factory
    return jaxtrip.train(
        tours(0, 60), settings, columns=columns, places=PLACES, workdir=workdir.mktemp("small")
    )


@pytest.fixture(params=["one fold", "two folds", "reranked"])
def each_kind(request, one_fold, trained, world, tmp_path):
    if request.param == "reranked":
        config = jaxtrip.Config.preset("best", width=8, epochs=2)
        return jaxtrip.train(world.train, config, refit=False, workdir=tmp_path), world.test
    return (one_fold if request.param == "one fold" else trained), world.test


def test_a_list_is_the_whole_ranking_with_the_rest_struck_out(each_kind):
    model, data = each_kind
    whole = model.recommend(data, model.largest_k)
    stays = data[data["city_id"] != 0].sort_values(["checkin", "checkout"])
    regions, rng = model.items()["region"], np.random.default_rng(0)
    country = regions.value_counts().index[1]
    each = whole.sample(frac=0.02, random_state=0)[["utrip_id", "city_id"]]
    few = rng.choice(whole["city_id"].unique(), 3, replace=False)

    def is_in(pairs):
        keys = ["utrip_id", "city_id"]
        return pd.MultiIndex.from_frame(whole[keys]).isin(pd.MultiIndex.from_frame(pairs[keys]))

    is_local = (regions[whole["city_id"].astype(str)] == country).to_numpy()
    for rules, is_kept in [
        ({"exclude_visited": True}, ~is_in(stays)),
        ({"exclude_current": True}, ~is_in(stays.groupby("utrip_id").tail(1))),
        (
            {"where": f"country={country.upper()}", "exclude_visited": True},
            is_local & ~is_in(stays),
        ),
        ({"candidates": few}, whole["city_id"].isin(few)),
        ({"candidates": each}, is_in(each)),
    ]:
        found, expected = (
            model.recommend(data, 5, **rules),
            whole[is_kept].groupby("utrip_id").head(5),
        )
        assert found["utrip_id"].tolist() == expected["utrip_id"].tolist()
        assert found["city_id"].tolist() == expected["city_id"].tolist()
        np.testing.assert_allclose(found["probability"], expected["probability"], rtol=1e-4)
        wide = jaxtrip.as_submission(found)
        assert wide["utrip_id"].tolist() == whole["utrip_id"].unique().tolist()
        assert wide.iloc[:, 1:].stack().dropna().tolist() == expected["city_id"].tolist()

    table = model.probabilities(data)
    np.testing.assert_allclose(table.sum(axis=1), 1, rtol=1e-3)
    by_pair = table.stack()[pd.MultiIndex.from_frame(whole[["utrip_id", "city_id"]])]
    np.testing.assert_allclose(by_pair, whole["probability"], rtol=1e-4)
    some = model.probabilities(data, [few[1], "Atlantis", few[0]])
    np.testing.assert_allclose(some, table.assign(Atlantis=0)[some.columns], rtol=1e-5)


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("country=Gondal", "ABG"),
        ("Country == 'gondal'", "ABG"),
        ("region!=Gondal", "CDE"),
        ("country=cote nord", "C"),
        ("country=Elbonia|Côte, Nord", "CDE"),
        (["latitude>20", "lat <= 50", "id!=D"], "CE"),
        ("lat=10|70", "AG"),
        ("Postal Town=town 3", "D"),
        ("name=bath", "B"),
        ("lat<0", ""),
    ],
)
def test_conditions(small, where, expected):
    assert "".join(sorted(small.next(["A"], k=7, where=where).items)) == expected


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("contry=Gondal", "no column 'contry': the nearest are 'country'"),
        ("country=Gondol", "no country 'Gondol': the nearest are 'Gondal'"),
        ("latitude", "In a shell, put it in quotes"),
        ("lat=>3", "write a column"),
        ("country>3", "holds text"),
        ("lat>3 and lat<9", "takes one number"),
        ("lat>nan", "takes one number"),
        ("lat>__import__('os').getpid()", "takes one number"),
        (["lat>1"] * 33, "at most 32 conditions"),
        ([3], "must be a text"),
    ],
)
def test_a_bad_condition_is_named(small, where, message):
    with pytest.raises(JaxtripError, match=message):
        small.next(["A"], where=where)


def test_newer_places_serve_the_rules(small):
    today = pd.DataFrame({"id": [*"ABC"], "Price": ["$90", "$1,200.00", None]})
    model = jaxtrip.Recommender(small.workdir.path, places=today)
    assert model.next(["C"], where=["price<200", "country=Gondal"]).items == ["A"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A\nB\n", ["AB", "AB"]),
        ("\ufeffAvailable\r\nB\r\nZ\r\n", ["B", "B"]),
        ("name;Item ID\nx;C\ny;A\n", ["AC", "AC"]),
        ("session_id,item_id\n1,A\n2,B\n1,C\n9,D\n", ["AC", "B"]),
        ("session_id,candidates\n2,A|B\n", ["", "AB"]),
        ("user_id,id\nv,G\n", ["", "G"]),
        ("day,item_id\n1,A\n2,A\n", "name that column session_id or user_id"),
        ("customer_id,item_id\n1,A\n2,B\n", "several lists, by one of customer_id"),
        ("guests,item_id\n1,A\n2,B\n", ["AB", "AB"]),
        ("session_id,item_id\n7,A\n", "no session_id in common"),
        ("id\nZ\n", "knows no item_id of the candidates"),
        ("1,A\n2,B\n", "needs a header"),
    ],
)
def test_files_of_candidates(small, tmp_path, text, expected):
    (file := tmp_path / "candidates.csv").write_text(text)
    data = pd.DataFrame({"session_id": [1, 2], "user_id": [*"uv"], "item_id": "A"})
    data["time"] = "2025-01-01"
    if isinstance(expected, str):
        with pytest.raises(JaxtripError, match=expected):
            small.recommend(data, candidates=file)
        return
    wide = jaxtrip.as_submission(small.recommend(data, candidates=file)).set_index("session_id")
    assert ["".join(sorted(wide.loc[trip].dropna())) for trip in (1, 2)] == expected
    by_dict = small.recommend(data, candidates={1: [*expected[0]], 2: [*expected[1]]})
    pd.testing.assert_frame_equal(jaxtrip.as_submission(by_dict), wide.reset_index())
    by_series = small.recommend(data, candidates=pd.Series([*map(list, expected)], [1, 2]))
    pd.testing.assert_frame_equal(by_series, by_dict)


def exhaustive(model, stays, history, steps):
    """Every path's probability, by asking `next` after each stop."""
    paths = {(): 1.0}
    for _ in range(steps):
        answers = {path: model.next([*stays, *path], k=7, history=history) for path in paths}
        paths = {
            (*path, item): paths[path] * probability
            for path, answer in answers.items()
            for item, probability in zip(answer.items, answer.probabilities, strict=True)
        }
    return paths


def test_plans_are_those_of_an_exhaustive_search(small):
    table = tours(1, 2)
    trip, earlier = (
        table[table["session_id"].isin(ids)] for ids in (["1-1-2"], ["1-1-0", "1-1-1"])
    )
    stays, history = trip.to_dict("records"), earlier.to_dict("records")
    paths, visited = exhaustive(small, stays, history, 3), {*trip["item_id"]}
    home, now = trip["item_id"].iloc[[0, -1]]

    def is_fresh(stops):
        return len({*stops} - visited) == len(stops)

    for options, is_kept in [
        ({"repeats": True}, lambda path: True),
        ({}, is_fresh),
        ({"end": home}, lambda path: is_fresh(path[:2]) and path[2] == home),
        ({"repeats": True, "where": "country=Gondal"}, lambda path: {*path} <= {*"ABG"}),
        ({"repeats": True, "exclude_visited": True}, lambda path: not {*path} & visited),
        (
            {"repeats": True, "exclude_current": True, "end": "C"},
            lambda path: (
                path[2] == "C" and all(a != b for a, b in itertools.pairwise([now, *path]))
            ),
        ),
    ]:
        expected = sorted(filter(is_kept, paths), key=paths.get, reverse=True)[:5]
        of_table = small.plan(table, 3, 5, beam=49, **options).set_index("session_id").loc["1-1-2"]
        for found in (of_table, small.plan(stays, 3, 5, history=history, beam=49, **options)):
            assert [*found.filter(like="item_id").itertuples(index=False, name=None)] == expected
            np.testing.assert_allclose(found["probability"], [*map(paths.get, expected)], rtol=2e-3)
    assert small.plan(stays, steps=7).empty


def test_a_plan_of_bookings_knows_the_next_dates_and_that_the_trip_goes_on(stored):
    model = jaxtrip.Recommender(stored / "best")
    stays = [{"city_id": 3, "checkin": "2016-08-01", "checkout": "2016-08-03"}]
    dates = {"checkin": "2016-08-03", "checkout": "2016-08-04"}

    def probability(stays, following, last, item):
        return model.next(stays, following, 1, last, candidates=[item]).probabilities[0]

    for _, first, second, found in model.plan(stays, 2, end=3, following=dates).to_numpy():
        steps = [
            probability(stays, dates, False, first),
            probability([*stays, dates | {"city_id": first}], None, True, second),
        ]
        assert (second, found) == ("3", pytest.approx(math.prod(steps), rel=1e-3))


def test_an_explanation_leaves_each_stay_out_and_counts_trips(small):
    stays, history = [*"ABAC"], [*"DDE"]

    def probability(stays, history=history):
        return small.next(stays, k=1, history=history, candidates=["D"]).probabilities[0]

    found = small.explain(stays, "D", history=history)
    effects = [probability(stays) - probability(stays[:n] + stays[n + 1 :]) for n in range(4)]
    np.testing.assert_allclose(found.stays["effect"], effects, atol=1e-4)
    assert found.history_effect == pytest.approx(
        probability(stays) - probability(stays, ()), abs=1e-4
    )
    routes = tours(0, 60).groupby("session_id")["item_id"].agg("".join).str
    counts = [routes.contains(pattern).sum() for pattern in ("C.", "CD", "C.*D")]
    assert found.stays.iloc[-1, -3:].tolist() == counts
    assert f"{counts[1]} of {counts[0]} trips went from Cork to Derry." in found.summary
    assert small.explain(["Atlantis"], "A").stays["trips_went_on"].tolist() == [0]
    with pytest.raises(JaxtripError, match=r"item is not known.*nearest"):
        small.explain(stays, "DD")


def test_the_module_by_hand_gives_the_logits_and_the_probabilities(one_fold, small, world):
    for model, stays in ((small, [*"ABA"]), (one_fold, world.train[:3])):
        by_hand = model.module.apply({"params": model.params}, *model.inputs(stays))[-1, 0, 1:]
        logits = model.logits(stays)
        by_id = pd.Series(np.asarray(by_hand), model.items().index)
        np.testing.assert_allclose(by_id[logits.index], logits, atol=1e-4)
    answer = one_fold.next(stays)
    softmax = np.exp(logits) / np.exp(logits).sum()
    np.testing.assert_allclose(softmax[answer.items], answer.probabilities, rtol=1e-4)


def test_similar_cities_are_by_the_cosine_of_the_exported_vectors(small, tmp_path):
    from gensim.models import KeyedVectors

    assert small.export(tmp_path / "cities.txt") == 7
    peer = KeyedVectors.load_word2vec_format(tmp_path / "cities.txt").most_similar("A")
    found = small.similar("A")
    assert found["item_id"].tolist() == [city for city, _ in peer]
    np.testing.assert_allclose(found["score"], [cosine for _, cosine in peer], atol=1e-5)
    assert sorted(small.similar("A", where="country=Gondal")["name"]) == ["Bath", "Goole"]
    with pytest.raises(JaxtripError, match="belongs to the workdir"):
        small.export(small.workdir.path / "places.parquet")


def test_results_show_as_tables_and_users_text_stays_text(small, stored):
    hostile, hotel_model = ["<script>", "A"], jaxtrip.hotels.load(stored / "als")
    for result in (
        *(small, small.out_of_fold(), small.next(hostile), small.explain(hostile, "B")),
        *(jaxtrip.compare(small, small), jaxtrip.inspect(sessions({1: hostile})), hotel_model),
        hotel_model.evaluate(jaxtrip.hotels.HotelWorld(2, 24, 50, seed=5).events),
    ):
        assert "<table" in result._repr_html_()
        assert "<script>" not in result._repr_html_()
