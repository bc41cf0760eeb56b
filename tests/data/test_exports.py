"""Tables as particular programs write them."""

import datetime

import numpy as np
import pandas as pd
import pytest

import jaxtrip
from jaxtrip import JaxtripError
from jaxtrip.data.catalog import read_catalog
from jaxtrip.data.event_logs import read_events
from jaxtrip.data.io.options import Conventions


def log(**columns):
    length = len(next(iter(columns.values())))
    return pd.DataFrame({"session_id": "s", "step": range(length), "item_id": "h"} | columns)


def read(frame, role, **keywords):
    return read_events(frame, **keywords).frame.sort_index()[role].astype("str").tolist()


def test_a_stray_quote_is_told_from_text_of_several_lines(tmp_path):
    file = tmp_path / "a.csv"
    file.write_text('session_id,search,item_id,step\nab,"old,ritz,1\nc9,spa,adlon,2\nc9,4",x,3\n')
    with pytest.raises(JaxtripError, match="row 2: a quote opens here"):
        read_events(file)
    texts = ["Buses:\n12, 14, 36 stop outside", "Quiet.\n\nClean.", "Good, 4\n2, by chance"]
    pd.DataFrame({"id": [1, 2, 3], "about": texts, "price": 5}).to_csv(file, index=False)
    assert len(read_catalog(file).frame) == 3


def test_an_encoding_can_be_for_one_file_alone(tmp_path):
    log(market=["München"]).to_csv(tmp_path / "log.csv")
    pd.DataFrame({"id": ["h"], "city": "München"}).to_csv(tmp_path / "h.csv", encoding="cp1252")
    with pytest.raises(JaxtripError, match=r"--encoding=h\.csv:cp1252"):
        jaxtrip.hotels.inspect(tmp_path / "log.csv", catalog=tmp_path / "h.csv")
    with jaxtrip.reading(encoding="h.csv:cp1252"):
        assert jaxtrip.hotels.inspect(tmp_path / "log.csv", catalog=tmp_path / "h.csv").markets == 1


def test_parquet_parts_keep_ids_whatever_each_parts_types(tmp_path):
    log(item_id=["007", "008"]).to_parquet(tmp_path / "by_item", partition_cols=["item_id"])
    assert read(tmp_path / "by_item", "item") == ["007", "008"]
    (tmp_path / "parts").mkdir()
    log(item_id=[5], market=[None]).to_parquet(tmp_path / "parts/0.parquet")
    log(item_id=["005"], market=["Rome"]).to_parquet(tmp_path / "parts/1.parquet")
    assert read(tmp_path / "parts", "item") == ["5", "005"]


def test_a_frames_named_index_is_a_column():
    assert read(log(item_id=[1, 2]).set_index(["session_id", "step"]), "item") == ["1", "2"]


@pytest.mark.parametrize(
    ("spelled", "ids"),
    [
        (["1,000", "1", "1,234"], ["1000", "1", "1234"]),
        (["48,000", "7,000"], ["48", "7"]),
        (["99999", "1e+05", "1.2e+07"], ["99999", "100000", "12000000"]),
    ],
)
def test_formatted_ids(spelled, ids):
    assert read(log(item_id=spelled), "item") == ids


@pytest.mark.parametrize(
    ("cells", "names"),
    [
        (['{TV,Wifi,"Shampoo; soap"}'], ["Shampoo; soap", "TV", "Wifi"]),
        (["Wifi, Bar (free; new)", "Wifi, TV"], ["Bar (free; new)", "TV", "Wifi"]),
        (
            ["[Free Wifi]", "[Children's pool, Kid's club]"],
            ["Children's pool", "Free Wifi", "Kid's club"],
        ),
        (["{'tv', 'wifi'}", "set()"], ["tv", "wifi"]),
        (["TV\nWifi"], ["TV", "Wifi"]),
    ],
)
def test_lists_of_amenities(cells, names):
    frame = pd.DataFrame({"id": range(len(cells)), "amenities": cells})
    assert read_catalog(frame).amenity_names.tolist() == names
    with pytest.raises(JaxtripError, match="is not a list"):
        read_catalog(frame.assign(amenities='{"pool": false}'))


@pytest.mark.parametrize(
    "prices", [["R$ 1.250", "R$ 2.400"], ["1.250", "2.400"], ["$1.250", "$2.400"]]
)
def test_the_decimal_flag_settles_only_the_columns_in_doubt(prices):
    frame = pd.DataFrame({"id": [1, 2], "price": prices, "lat": ["48.137", "9.181"]})
    with pytest.raises(JaxtripError, match="--decimal"):
        read_catalog(frame)
    with jaxtrip.reading(decimal="comma"):
        facts = read_catalog(frame).frame
    assert facts[["price", "latitude"]].to_numpy().tolist() == [[1250, 48.137], [2400, 9.181]]


def test_prices_as_price_lists_print_them():
    frame = pd.DataFrame({"id": range(4), "price": ["89,-", " $-  ", "250 zł", "1 250,5 €"]})
    np.testing.assert_equal(read_catalog(frame).frame["price"].tolist(), [89, np.nan, 250, 1250.5])


@pytest.mark.parametrize(
    "spelled",
    [
        "13-AUG-2016 01.05.00.000000 PM",
        "[13/Aug/2016:06:05:00 -0700]",
        "Aug 13 2016  1:05:00:000PM",
    ],
)
def test_times_of_databases_and_web_servers(spelled):
    assert read(log(timestamp=[spelled]), "time") == ["2016-08-13 13:05:00"]


def test_a_year_of_two_digits_is_last_unless_first_is_likelier():
    assert read(log(date=["13/08/16", "14/08/16"]), "time") == ["2016-08-13", "2016-08-14"]
    doubtful = log(date=["16-08-13", "16-08-14"])
    with pytest.raises(JaxtripError, match="day_first or year_first"):
        read_events(doubtful)
    with jaxtrip.reading(date_order="year_first"):
        assert read(doubtful, "time") == ["2016-08-13", "2016-08-14"]


def test_the_runs_date_order_beats_that_of_an_unused_column():
    trained = Conventions({"date": {"date_order": "day_first"}})
    frame = log(date=["01/02/2024"], signup="12/25/2023")
    assert read(frame, "time", conventions=trained) == ["2024-02-01"]
    assert read(frame, "time") == ["2024-01-02"]


def test_damaged_times_are_refused_and_midnights_are_not():
    with pytest.raises(JaxtripError, match="may have swapped"):
        read_events(log(date=[datetime.datetime(2024, 12, 3), "13/03/2024"]))
    with pytest.raises(JaxtripError, match="rounded"):
        read_events(log(timestamp=np.array([1.7e9, 1.7e9 + 300], np.float32)))
    assert read(log(timestamp=[1_710_720_000_000] * 3), "time") == ["2024-03-18"] * 3
