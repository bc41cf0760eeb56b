import jax
import numpy as np
import pandas as pd
import pytest
import scipy.special

import jaxtrip
from jaxtrip import JaxtripError
from jaxtrip.trips.model.extensions import build_model
from tests.helpers import bookings


def test_recommendations_are_distinct_real_cities_in_the_callers_ids(world, trained):
    found = trained.recommend(world.test, k=5)
    assert list(found.columns) == ["utrip_id", "rank", "city_id", "probability"]
    assert set(found["utrip_id"]) == set(world.test["utrip_id"])
    assert set(found["city_id"]) <= set(world.train["city_id"])
    trips = found.groupby("utrip_id")
    assert (trips["city_id"].nunique() == 5).all()
    assert trips["probability"].is_monotonic_decreasing.all()
    as_text = trained.recommend(world.test.astype({"city_id": "str"}), k=5)
    assert as_text["city_id"].tolist() == [str(city) for city in found["city_id"]]


def test_the_whole_catalogue_sums_to_one_and_more_is_refused(world, trained):
    cities = world.train["city_id"].nunique()
    found = trained.recommend(world.test, k=cities)
    np.testing.assert_allclose(found.groupby("utrip_id")["probability"].sum(), 1, rtol=1e-5)
    for k in (0, cities + 1):
        with pytest.raises(JaxtripError, match=f"k must be from 1 to {cities}"):
            trained.recommend(world.test, k=k)


def test_without_a_concealed_row_nothing_is_known_of_the_next_stay(world, one_fold):
    stay = world.train.iloc[:1]
    workdir = one_fold.workdir
    vocabularies, weights = workdir.vocabularies(), workdir.weights(0)
    day = stay["checkin"].iloc[0]
    values = stay[["city_id", "hotel_country", "booker_country", "affiliate_id", "device_class"]]
    values = [*values.iloc[0], day.day_of_week, day.month, day.year]
    values.append((stay["checkout"].iloc[0] - day).days)
    named = zip(workdir.features.current, values, strict=True)
    codes = [vocabularies[name].values.get_loc(str(value)) + 1 for name, value in named] + [0] * 5
    model = build_model(workdir.config, workdir.features, tuple(map(len, vocabularies.values())))
    inputs = np.array([[codes]]), np.zeros((1, 1), int)
    logits = jax.jit(model.apply)({"params": weights.params}, *inputs)[0, 0]
    logits = logits[weights.counts["item"] > 0]
    expected = np.sort(scipy.special.softmax(logits))[::-1][:4]
    np.testing.assert_allclose(one_fold.recommend(stay)["probability"], expected, rtol=1e-4)


def test_a_trip_is_predicted_alike_alone_and_among_others(world, trained):
    trip = world.test[world.test["utrip_id"] == world.truth["utrip_id"][7]]
    odd = bookings({"unknown cities": ["x", "y"], "no history": [0], "long": [1, 2] * 150})
    together = trained.recommend(pd.concat([world.test, odd]).astype({"city_id": "str"}))
    assert together.groupby("utrip_id")["city_id"].nunique().tolist() == [4] * (
        len(world.truth) + 3
    )
    alone = trained.recommend(trip.astype({"city_id": "str"}))
    among_others = together[together["utrip_id"] == trip["utrip_id"].iloc[0]].reset_index(drop=True)
    pd.testing.assert_frame_equal(among_others, alone, rtol=1e-4)


def test_stays_after_the_concealed_one_are_not_used(trained):
    whole, cut = (bookings({"t": cities}) for cities in ([1, 2, 0, 3], [1, 2, 0]))
    pd.testing.assert_frame_equal(trained.recommend(whole), trained.recommend(cut))
    with jaxtrip.reading(concealed="0"), pytest.raises(JaxtripError, match="t has more than one"):
        trained.recommend(bookings({"t": [1, 0, 0]}))


def test_evaluate_equals_the_score_of_predict(world, trained):
    report = trained.evaluate(world.test, world.truth)
    scored = jaxtrip.score(jaxtrip.as_submission(trained.recommend(world.test)), world.truth)
    assert not any(report.left_out.values())
    assert vars(report.scores["model"]).items() <= scored.items()
    assert sum(group["model"].targets for group in report.by_length.values()) == len(world.truth)


def test_live_and_every_prefix_equal_predicting_from_a_cut_file(world, trained):
    def accuracy(given, truth):
        return jaxtrip.score(jaxtrip.as_submission(trained.recommend(given)), truth)["accuracy"]

    visible = world.test[world.test["city_id"] != 0]
    scores = trained.evaluate(world.test, world.truth).scores
    assert scores["live"].accuracy == accuracy(visible, world.truth)
    assert scores["live"].mrr != scores["model"].mrr

    later = {name: visible[name] + pd.Timedelta(weeks=104) for name in ("checkin", "checkout")}
    new = visible.assign(**later)
    places = new.groupby("utrip_id").cumcount()
    every_prefix = trained.evaluate(new, targets="all")
    assert every_prefix.scores["model"].targets == (places > 0).sum()
    assert every_prefix.by_length["3"]["model"].accuracy == accuracy(
        new[places < 2], new[places == 2]
    )


def test_evaluate_leaves_out_what_the_run_has_seen(world, trained, one_fold):
    trips = sum(trained.workdir.data.held_out)
    renamed = world.train.assign(utrip_id="new " + world.train["utrip_id"])
    edited = world.train.assign(device_class="watch")
    for frame in (world.train, renamed, edited):
        report = trained.evaluate(frame)
        assert (report.left_out["trained_on"], report.scores) == (trips, {})
    visible = world.test[world.test["city_id"] != 0]
    assert trained.evaluate(visible).left_out["trained_on"] == len(world.truth)
    assert one_fold.evaluate(visible).scores["model"].targets == len(world.truth)
    held_out = one_fold.out_of_fold().scores["model"].targets
    left_out = one_fold.evaluate(world.train).left_out
    assert (left_out["trained_on"], left_out["chose_the_epoch"]) == (trips - held_out, held_out)


def test_a_new_trip_under_an_old_id_is_scored(world, trained):
    reused = bookings({world.train["utrip_id"][0]: [1, 2, "Atlantis"]}, start="2019-01-01")
    scores = trained.evaluate(reused).scores
    assert {(row.targets, row.accuracy) for row in scores.values()} == {(1, 0)}


def test_a_stranger_who_only_begins_like_a_trained_trip_is_scored(world, trained):
    known = world.train[world.train["utrip_id"] == world.train["utrip_id"].mode()[0]]
    copy = known[:5].assign(utrip_id="copy")
    stranger = known[:4].assign(utrip_id="stranger", city_id=[*known["city_id"][:2], 998, 999])
    report = trained.evaluate(pd.concat([copy, stranger]), targets="all")
    assert (report.left_out["trained_on"], report.scores["model"].targets) == (4, 3)
