import numpy as np
import pandas as pd
import pytest

import jaxtrip
from jaxtrip import JaxtripError
from jaxtrip.data.recognition.format_1 import target_hashes
from jaxtrip.data.recognition.trace import Trace
from jaxtrip.data.schema import BOOKINGS
from jaxtrip.data.stays import read_stays
from tests.helpers import bookings, dated


def read(source):
    return read_stays(source, BOOKINGS)


def test_values_by_hand(clean):
    stays = read(clean)
    assert list(stays.trip_ids) == ["1000027_1", "1000033_1"]
    assert stays.positions.tolist() == [0, 1, 2, 0, 1]
    assert stays.concealed.tolist() == [False, False, True, False, False]
    assert stays.frame["checkout"][2] == pd.Timestamp(2016, 8, 14)


def test_stays_on_the_same_dates_do_not_depend_on_row_order():
    frame = bookings({"t": [3, 0, 2, 1]}).assign(checkin="2016-01-01", checkout="2016-01-02")
    assert read(frame).fingerprint == read(frame[::-1]).fingerprint
    assert read(frame).concealed[-1]


def test_ambiguous_dates_are_refused():
    clean = bookings({"t": [1, 2]}, start="2016-02-01")
    ambiguous = dated(clean, "%d/%m/%Y")
    with pytest.raises(JaxtripError, match=r"day-first or month-first.*--date_order"):
        read(ambiguous)
    with jaxtrip.date_order("day_first"):
        assert read(ambiguous).fingerprint == read(clean).fingerprint
    with jaxtrip.date_order("month_first"):
        assert read(ambiguous).frame["checkin"][1] == pd.Timestamp(2016, 2, 2)
        assert read(ambiguous).frame["checkin"][0] == pd.Timestamp(2016, 1, 2)
    assert read(ambiguous.assign(booked="25/12/2015")).fingerprint == read(clean).fingerprint


def test_what_is_set_aside_or_odd_is_counted(capsys):
    frame = bookings({"t": [1, 2, 3]})
    frame.loc[0, "checkout"] = "2016-08-03"
    assert read(pd.concat([frame, frame[1:]])).items.tolist() == ["1", "2", "3"]
    assert capsys.readouterr().err.splitlines() == [
        "set aside 2 rows that repeat another",
        "kept 1 stays that overlap the one before",
    ]


@pytest.mark.parametrize("seed", range(3))
def test_row_order_and_renamed_ids_do_not_change_what_is_read(world, seed):
    frame, rng = world.train.drop_duplicates(["utrip_id", "checkin"]), np.random.default_rng(seed)
    renamed, back = frame.sample(frac=1, random_state=seed), {}
    for name in ("utrip_id", "city_id"):
        old = frame[name].astype("str").unique()
        back[name] = dict(zip([f"x{n}" for n in rng.permutation(len(old))], old, strict=True))
        renamed[name] = renamed[name].astype("str").map({v: k for k, v in back[name].items()})
    found = read(renamed).frame.astype(object)
    found = found.assign(
        **{name: found[name].map(old_ids).astype(object) for name, old_ids in back.items()}
    )
    found = found.sort_values("utrip_id", kind="stable", ignore_index=True)
    pd.testing.assert_frame_equal(found, read(frame).frame.astype(object))


def test_hashes_never_change(clean):
    """Workdirs store them, so a library that changed them would let trained targets be scored."""
    stays = read(clean)
    assert Trace.of_stays(stays).session[0] == 1619755328
    assert target_hashes(stays, np.array([0]), stays.items[1:2]).to_numpy().tolist() == [
        [10073713075969392803, 15173407603036015925]
    ]


def test_both_releases_of_the_real_test_file_read_alike(real_data):
    github = read(real_data / "booking/test_set.csv")
    challenge = read(real_data / "booking_challenge_release/booking_test_set.csv")
    pd.testing.assert_frame_equal(github.frame, challenge.frame)
    assert github.concealed[github.starts + github.lengths - 1].sum() == 57
