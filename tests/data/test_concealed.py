"""City 0 of bookings."""

import numpy as np
import pytest

import jaxtrip
from jaxtrip import JaxtripError
from jaxtrip.data.stays import read_stays
from tests.helpers import bookings


def test_zeros_with_one_country_are_a_city_and_that_is_said(capsys):
    stays = read_stays(bookings({"a": [0, 1, 0], "b": [2, 0, 1]}).assign(hotel_country="Gondal"))
    assert stays.items.tolist() == list("010201")
    assert "city_id 0 is a city in 3 stays" in capsys.readouterr().err


def test_last_zeros_without_a_country_are_concealed():
    table = bookings({"a": [1, 0], "b": [2, 1, 0]})
    assert np.flatnonzero(read_stays(table).concealed).tolist() == [1, 4]


def test_zeros_that_may_be_either_need_the_flag():
    table = bookings({"a": [1, 0, 2], "b": [2, 1, 0]})
    with pytest.raises(JaxtripError, match=r"of 2 zeros, 1 are in mid-trip.*--concealed=none"):
        read_stays(table)
    for choice, count in (("none", 0), ("0", 2)):
        with jaxtrip.reading(concealed=choice):
            assert read_stays(table).concealed.sum() == count
