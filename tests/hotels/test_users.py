"""Users, ratings, counts, and splits by time."""

import numpy as np
import pandas as pd
import pytest

from jaxtrip import JaxtripError, hotels

ALS = hotels.ALS(width=4)


@pytest.fixture(scope="module")
def stays():
    """Each of 200 users keeps to one of four groups of ten hotels, with a stay a month."""
    generator = np.random.default_rng(0)
    rows = [
        (f"u{user}", 10 * (user % 4) + hotel, f"2025-{month + 1:02}-01 12:{user % 60:02}")
        for user in range(200)
        for month, hotel in enumerate(generator.permutation(10)[:5])
    ]
    return pd.DataFrame(rows, columns=["user_id", "item_id", "time"])


@pytest.mark.parametrize("method", ["als", "bpr"])
def test_a_user_gets_one_list_without_their_history(stays, method, tmp_path):
    hotels.fit(stays, hotels.ALS(width=4) if method == "als" else "bpr", workdir=tmp_path)
    model, had = hotels.load(tmp_path), set(stays.query("user_id == 'u1'")["item_id"])
    with_stranger = pd.concat([stays[:10], stays[:1].assign(user_id=None)])
    assert set(model.recommend(with_stranger, by_user=True)["user_id"]) == {"u0", "u1"}
    for given in ({"events": stays}, {"events": stays[9:10]}, {"users": ["u1", "u2"]}):
        found = model.recommend(k=5, by_user=True, **given).query("user_id == 'u1'")
        assert set(found["item_id"].astype(int)) == set(range(10, 20)) - had
    found = model.recommend(users=["u1", "stranger"], k=1)
    assert (found["basis"].tolist(), found.attrs["unknown"]) == (
        ["model", "popular"],
        {"user_id": 1},
    )


def test_a_model_without_users_names_the_methods_that_have_them(fitted):
    with pytest.raises(JaxtripError, match=r"keeps no users\. Fit --method=als or bpr"):
        fitted("listing2vec")[0].recommend(users=["u1"])
    with pytest.raises(JaxtripError, match=r"search needs a model of concepts.*--method=concepts"):
        fitted("listing2vec")[0].search("beach")


@pytest.mark.parametrize("top", [5, 10, 100])
def test_a_poor_rating_is_no_liking(stays, top):
    awful = pd.DataFrame({"user_id": stays["user_id"].unique(), "item_id": 99, "stars": top / 5})
    rated = pd.concat([stays.drop(columns="time").assign(stars=top), awful])
    catalog = pd.DataFrame({"id": [*range(40), 99], "lat": 0, "lon": 0})
    assert hotels.fit(rated, ALS).popular(k=1)["item_id"].item() == "99"
    columns = hotels.EventColumns(rating_column="stars")
    model = hotels.fit(rated, ALS, columns=columns, catalog=catalog)
    assert "99" not in model.popular(k=100)["item_id"].tolist()
    # One row cannot show the scale, so the fit's is kept.
    asked = pd.DataFrame({"user_id": "new", "item_id": [1, 12], "stars": [top, top / 5]})
    found = model.recommend(asked, k=100, by_user=True)["item_id"].tolist()
    assert (set(found[:9]), 12 in found) == (set(range(10)) - {1}, False)


@pytest.mark.parametrize("method", ["als", "bpr"])
def test_counts_weigh_and_need_no_order(stays, method):
    """Each user also has one visit to each of three hotels of the next group."""
    own = stays.drop(columns="time").assign(count=30)
    other = (
        own.groupby("user_id").head(3).assign(item_id=lambda t: (t["item_id"] + 10) % 40, count=1)
    )
    columns = hotels.EventColumns(weight_column="count")

    def share_of_own(table):
        found = hotels.fit(table, method, columns=columns).recommend(users=own["user_id"], k=5)
        return np.mean(
            found["item_id"].astype(int) // 10 == found["user_id"].str[1:].astype(int) % 4
        )

    both = pd.concat([own, other])
    assert share_of_own(both) > share_of_own(both.assign(count=31 - both["count"])) + 0.2


@pytest.mark.parametrize(
    ("method", "columns", "message"),
    [
        ("best", {"weight_column": "n"}, "is for --method=als and bpr"),
        ("als", {"min_rating": 3}, "needs a column of ratings"),
        ("als", {"rating_column": "n"}, "give --min_rating"),
        ("als", {"weight_column": "debt"}, "is negative"),
        ("best", {"time_column": "none"}, "als and bpr need neither"),
    ],
)
def test_what_cannot_be_used_is_named(stays, method, columns, message):
    with pytest.raises(JaxtripError, match=message):
        hotels.fit(stays.assign(n=500, debt=-1), method, columns=hotels.EventColumns(**columns))


def test_a_table_of_stays_can_be_bookings(stays):
    columns = hotels.EventColumns(default_action="booking")
    assert hotels.inspect(stays, columns=columns).details["actions"] == {"booking": 1000}


def test_compare_splits_by_time_and_agrees_with_fit_and_evaluate(stays):
    found = hotels.compare(stays, test_after="2025-04-15", methods=[ALS, "hotel2vec"], k=6)
    assert list(found.skipped) == ["hotel2vec"]
    assert (
        found.table.loc["als", "hit_rate"] > 0.95 > 0.3 > found.table.loc["popularity", "hit_rate"]
    )
    by_hand = hotels.fit(stays[stays["time"] < "2025-04-15"], ALS)
    pd.testing.assert_frame_equal(
        hotels.fit(stays, ALS, test_after="2025-04-15").vectors(), by_hand.vectors()
    )
    report = by_hand.evaluate(stays, test_after="2025-04-15")
    assert report.ranks["model"].tolist() == found.ranks["als"].tolist()
    assert report.history.tolist() == [4] * 200
    assert (
        hotels.fit(stays, ALS).evaluate(stays, test_after="2025-04-15").left_out["trained_on"]
        == 200
    )


def test_compare_holds_back_a_tenth(stays):
    assert 90 <= hotels.compare(stays, methods=[ALS]).as_json()["targets"] <= 100
    timeless = hotels.compare(stays.drop(columns="time"), methods=[ALS, "best"])
    assert (len(timeless.ranks["als"]), timeless.skipped) == (
        20,
        {"best": "it needs times or steps"},
    )
    with pytest.raises(JaxtripError, match="no event is after 2030-01-01"):
        hotels.compare(stays, test_after="2030-01-01")
    with pytest.raises(JaxtripError, match="must be such as 2025-06-30"):
        hotels.compare(stays, test_after="01/02/2025")
