"""Ids, categories, numbers, lists and times, each against its value written out by hand."""

import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import jaxtrip
from jaxtrip import JaxtripError
from jaxtrip.core.vocabulary import Vocabulary
from jaxtrip.data.io import cells, lists, times
from jaxtrip.data.io.headers import Wanted
from jaxtrip.data.io.options import Conventions
from jaxtrip.data.io.tables import Table, read_table

MISSING = ["", " ", "NULL", "null", "\\N", "None", "nan", "NaN", "N/A", "#N/A", "<NA>", None]


def table(values, remembered=None, **more):
    conventions = Conventions(formats={"x": remembered or {}})
    return Table("t", pd.DataFrame({"x": values}), conventions, **more)


def listed(column):
    return column.astype(object).where(column.notna(), None).tolist()


def test_one_list_of_missing_values_and_na_is_a_category():
    for read in (cells.id_column, cells.number_column):
        assert read(table([*MISSING, "NA"]), "x").isna().all()
    assert listed(cells.category_column(table([*MISSING, "NA"]), "x")) == [None] * 12 + ["NA"]


def test_ids_by_hand():
    same = ["48", " 48 ", "48.0", "48.00", "48,00", "48.000", 48, 48.0]
    assert set(cells.id_column(table(same), "x")) == {"48"}
    distinct = ["007", "7", "1234567890123456789", "1e5", "a", "A", "NAN", "NAT", "1.000", "8.183"]
    assert listed(cells.id_column(table(distinct), "x")) == distinct


def test_a_category_takes_its_commonest_spelling_unless_the_run_knows_one():
    given = table(["new  york", "New York", " New York", "PARIS", "paris"])
    assert listed(cells.category_column(given, "x")) == ["New York"] * 3 + ["PARIS"] * 2
    known = Vocabulary.of(["NEW YORK", "Paris", "paris"])
    assert listed(cells.category_column(given, "x", known)) == ["NEW YORK"] * 3 + ["Paris", "paris"]


def test_an_id_that_a_run_knows_stays_as_it_is():
    known = Vocabulary.of(["NA", "48.00"])
    assert listed(cells.id_column(table(["NA", "48.00", "5.00"]), "x", known)) == [
        "NA",
        "48.00",
        "5",
    ]


@pytest.mark.parametrize(
    "spelled",
    [
        ["1250.5", "3.25"],
        ["1.250,5", "3,25"],
        ["$1,250.50", "3.25"],
        ["1250,50 €", "3,250"],
        ["1 250,5", "3,25"],
        ["1\N{NO-BREAK SPACE}250,5 EUR", "3,25 EUR"],
        ["1'250.5", "CHF 3.25"],
        ["1.2505e+03", "3.25E0"],
        ["1.250,5", 3.25],
    ],
    ids=str,
)
def test_a_column_tells_what_its_marks_mean(spelled):
    assert cells.number_column(table(spelled), "x").tolist() == [1250.5, 3.25]


@pytest.mark.parametrize(
    ("spelled", "separator", "thousands"),
    [("1.250 €", ",", ","), ("1.250", ",", ","), ("1.251", ";", ","), ("1,250", ",", ".")],
)
def test_a_mark_that_could_be_either_is_asked_for_or_remembered(spelled, separator, thousands):
    def read(**remembered):
        return cells.number_column(table([spelled, "95"], remembered, separator=separator), "x")[0]

    with pytest.raises(JaxtripError, match=r"row 0.*--decimal"):
        read()
    assert read(decimal=thousands) > 1249
    with jaxtrip.reading(decimal="point" if thousands == "," else "comma"):
        assert read(decimal=thousands) < 2


def test_a_remembered_mark_gives_way_to_what_is_plain():
    plain = table(["1.25", "1.250"], {"decimal": ","})
    assert cells.number_column(plain, "x").tolist() == [1.25, 1.25]
    assert cells.number_column(table(["48.856", "2.352"]), "x").tolist() == [48.856, 2.352]


@pytest.mark.parametrize(
    "cell",
    [
        "Kids' pool, TV",
        "Kids' pool|TV",
        "Kids' pool; TV;",
        """{"Kids' pool",TV}""",
        """["Kids' pool", "TV", null]""",
        str(["Kids' pool", "TV"]),
        str(("Kids' pool", "TV")),
        str(np.array(["Kids' pool", "TV"])),
        np.array(["Kids' pool", "TV"], object),
    ],
    ids=str,
)
def test_spellings_of_a_list(cell):
    lengths, entries = lists.list_column(table([cell, None, "[]"]), "x")
    assert (lengths.tolist(), listed(cells.id_column(entries, "x"))) == (
        [2, 0, 0],
        ["Kids' pool", "TV"],
    )


@pytest.mark.parametrize("cell", [str(np.arange(2000)), "['a', 'b", "[1, 2"])
def test_a_list_that_is_cut_short_is_refused(cell):
    with pytest.raises(JaxtripError, match="is not a list"):
        lists.list_column(table([cell]), "x")


@pytest.mark.parametrize(
    "spelled",
    [
        "2016-08-13 12:05:00",
        "2016-08-13T14:05:00.000+02:00",
        "2016-08-13 14:05:00 UTC+02:00",
        "2016-08-13 14:05 CEST",
        "2016-08-13 14:05:00 +0200 CEST",
        "2016-08-14 01:05+13",
        "2016-08-13 08:35:00-0330",
        "Sat Aug 13 12:05:00 +0000 2016",
        "Sat, 13 Aug 2016 12:05:00 GMT",
        "Sat Aug 13 2016 14:05:00 GMT+0200 (Central European Summer Time)",
        "Saturday, August 13th, 2016 at 8:05 am EDT",
        "13/Aug/2016:12:05:00 +0000",
        "13.08.2016 12:05",
        "8/13/16 12:05 PM",
        "20160813T120500Z",
        "20160813120500",
        20160813120500,
        201608131205,
        "1471089900",
        1471089900.0,
        1471089900_000,
        1471089900_000_000_000,
        pd.Timestamp("2016-08-13 14:05", tz="Europe/Paris"),
    ],
    ids=str,
)
def test_spellings_of_one_instant(spelled):
    assert times.time_column(table([spelled]), "x")[0] == pd.Timestamp(2016, 8, 13, 12, 5)


def test_each_epoch_has_the_unit_that_makes_it_plausible():
    mixed = table([1471089900, 1471089905_000, 1471089901])
    assert times.time_column(mixed, "x").dt.second.tolist() == [0, 5, 1]
    assert times.order_column(mixed, "x").argsort().tolist() == [0, 2, 1]


def test_ten_digits_are_a_compact_hour_unless_the_run_had_epochs():
    assert times.time_column(table([2016081312]), "x")[0] == pd.Timestamp(2016, 8, 13, 12)
    assert times.time_column(table([2016081312], {"epoch_unit": "seconds"}), "x")[0].year == 2033


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["1.4711E+12", "1.4711E+12"], "row 0.*has been rounded"),
        (["1471089900123", "1471089900124", "1,47109E+12"], "row 2.*has been rounded"),
        ([1471100000000, 1471100000000, 1471110000000], "row 0.*has been rounded"),
        ([1471089900, 0], "row 1.*not a plausible time"),
        ([1471089900, 14710899000], "row 1.*not a plausible time"),
        (["2016-08-13", "9999-12-31"], "row 1.*not a plausible time"),
        (["2016-08-13", "1970-01-01"], "row 1.*not a plausible time"),
        ([45123.5], "count of days"),
        (["2016-08-13 14:05 IST"], "is not a time"),
        (["2016-08-13 25:05"], "is not a time"),
        (["05:00.0"], "is not a date"),
        (["01/02/2016"], "--date_order"),
    ],
    ids=str,
)
def test_a_time_that_cannot_be_right_is_refused_by_row(values, message):
    with pytest.raises(JaxtripError, match=message):
        times.time_column(table(values), "x")


def test_a_remembered_date_order_gives_way_to_what_is_plain():
    def month(*values):
        return times.time_column(table(values, {"date_order": "day_first"}), "x")[0].month

    assert (month("01/02/2016"), month("01/02/2016", "01/13/2016")) == (2, 1)


@pytest.mark.parametrize("named", ["date", "time", "date,time"])
@pytest.mark.parametrize(
    "clocks", [["2:05 PM", "9:00 AM"], [datetime.time(14, 5), datetime.time(9)]]
)
def test_a_day_and_a_time_of_day_in_two_columns(named, clocks):
    log = pd.DataFrame({"session_id": 1, "date": "13/08/2016", "time": clocks, "item_id": [1, 2]})
    found = jaxtrip.inspect(log, jaxtrip.Columns(order_column=named))
    assert (found.first, found.last) == ("2016-08-13T09:00:00Z", "2016-08-13T14:05:00Z")
    assert (found.reading.roles["order"], found.reading.unused) == ("date,time", [])


def test_a_decimal_zero_of_any_scale_is_the_id_0():
    ids = pa.table({"id": pa.array([0, 48]).cast(pa.decimal128(38, 10))})
    assert cells.id_column(read_table(ids, Wanted(["id"])), "id").tolist() == ["0", "48"]
