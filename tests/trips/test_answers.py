"""What an answer rests on: unknown ids, missing columns, the end of a trip, and idle settings."""

import dataclasses
import json

import numpy as np
import pandas as pd
import pytest

import jaxtrip
from jaxtrip import Config, JaxtripError
from jaxtrip.main import main
from tests.helpers import TINY, bookings, sessions

HOME = 0


@pytest.fixture(scope="module")
def tours(tmp_path_factory):
    """Tours of 3 to 6 stays from city 0, which only the last stay returns to."""
    rng = np.random.default_rng(0)
    routes = {n: [HOME, *rng.integers(1, 13, rng.integers(1, 5)), HOME] for n in range(1500)}
    table = bookings(routes).eval("hotel_country = city_id % 3")
    config = Config.preset("best", width=16, epochs=6)
    return jaxtrip.train(table, config, refit=False, workdir=tmp_path_factory.mktemp("tours"))


def chance_of_home(answer):
    return dict(zip(answer.items, answer.probabilities, strict=True))[str(HOME)]


def test_only_last_says_that_the_trip_ends(tours):
    """After two stops away, one tour in three goes home."""
    route, day = [HOME, 4, 7], {"checkin": "2016-08-04"}
    for following in (None, {}, day):
        assert 0.2 < chance_of_home(tours.next(route, following, k=13)) < 0.5
    assert chance_of_home(tours.next(route, k=13, last=True)) > 0.9
    assert chance_of_home(tours.next(route, day, k=13, last=False)) < 0.1
    assert tours.next(route, {"last": True}) == tours.next(route, last=True)


def test_a_concealed_row_ends_its_trip_even_where_0_is_a_city(tours):
    table = bookings({"t": [HOME, 4, 7, 0]}).assign(hotel_country=[0, 1, 1, None])
    assert tours.recommend(table)["probability"][0] > 0.9


def test_the_country_follows_from_the_city(tours):
    told = [{"city_id": city, "hotel_country": city % 3} for city in (4, 8)]
    assert tours.next([4, 8]) == tours.next(told) != tours.next([told[0], told[0] | {"city_id": 8}])


def test_what_cannot_be_known_of_the_next_stay_is_ignored_and_its_past_is_refused(one_fold):
    stay = {"city_id": 1, "checkin": "2016-08-04", "checkout": "2016-08-06"}
    answer = one_fold.next([stay], {"hotel_country": "Gondal", "city_id": 2}, last=True)
    assert answer == one_fold.next([stay])._replace(ignored=["city_id", "hotel_country", "last"])
    with pytest.raises(JaxtripError, match=r"next\.checkin is before the last stay"):
        one_fold.next([stay], {"checkin": "2016-08-03"})


def test_unknown_values_are_counted_by_column(one_fold, world, tmp_path, capsys):
    table = world.train[world.train["utrip_id"] == world.train["utrip_id"][0]]
    strange = table.assign(utrip_id="strange", city_id="Atlantis", device_class="watch")
    pd.concat([table, strange]).to_csv(tmp_path / "in.csv")
    given = f"--workdir={one_fold.workdir.path}", f"--data={tmp_path}/in.csv", "--json"
    expected = {"city_id": len(table), "device_class": len(table), "sessions_without_known_item": 1}
    for command in (["predict", f"--output={tmp_path}/out.csv"], ["evaluate"]):
        assert main([*command, *given]) == 0
        printed = capsys.readouterr()
        assert json.loads(printed.out)["unknown"] == expected
        assert f"device_class: {len(table)} of {2 * len(table)} values are unknown" in printed.err


def test_ids_that_lost_their_zeros_stop_the_prediction(tmp_path):
    log = sessions({n: [f"{n % 9 + 1:04}", f"{n % 7 + 1:04}"] for n in range(40)})
    model = jaxtrip.train(log, dataclasses.replace(TINY, epochs=1), workdir=tmp_path)
    with pytest.raises(JaxtripError, match="'1' where training had '0001'"):
        model.recommend(log.astype({"item_id": int}))


@pytest.mark.parametrize(
    "setting",
    [{"calendar": True}, {"country_head": 0.3}, {"negatives": 9}],
    ids=str,
)
def test_a_setting_that_would_do_nothing_is_refused(setting, tmp_path):
    log = sessions(dict.fromkeys(range(20), "ab"))
    with pytest.raises(JaxtripError, match=f"{next(iter(setting))} would do nothing"):
        jaxtrip.train(log, Config(**setting), workdir=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_test_period_within_the_training_period_is_pointed_out(one_fold, world):
    report = one_fold.evaluate(world.test, world.truth)
    assert report.as_json()["not_after_training"] > 0.9 * len(world.truth)
    assert "not after the training period" in str(report)
    later = one_fold.evaluate(bookings({"t": [1, 2]}, start="2030-01-01"))
    assert "not after" not in str(later)
