import numpy as np
import pandas as pd
import pytest

from jaxtrip import JaxtripError
from jaxtrip.data.hashes import fingerprint, target_hashes
from jaxtrip.data.schema import BOOKINGS
from jaxtrip.data.stays import read_stays
from tests.helpers import bookings


@pytest.fixture
def clean():
    frame = bookings({"1000027_1": [8183, 15626, 0], "1000033_1": [55, 8183]}, start="2016-08-11")
    return frame.assign(hotel_country=["NA", "Côte, Haute", None, "NA", "NA"])


def read(source):
    return read_stays(source, BOOKINGS)


def dated(frame, form):
    days = {name: pd.to_datetime(frame[name]).dt.strftime(form) for name in BOOKINGS.dates}
    return frame.assign(**days)


def csv(frame, **options):
    return frame.to_csv(index=False, **options)


SAVED_AS = {
    "plain": csv,
    "semicolons": lambda frame: csv(frame, sep=";"),
    "a comma in a header": lambda frame: csv(frame.assign(**{"price, eur": 1}), sep=";"),
    "tabs": lambda frame: csv(frame, sep="\t"),
    "quoted": lambda frame: csv(frame, quoting=1),
    "bom and crlf": lambda frame: "\ufeff" + csv(frame, lineterminator="\r\n"),
    "title": lambda frame: "Bookings, by utrip_id\n\n" + csv(frame),
    "empty rows": lambda frame: "\n" + csv(frame).replace("\n", "\n\n,,,,,,,\n"),
    "headers": lambda frame: csv(frame.rename(columns=lambda c: f" {c.title().replace('_', ' ')}")),
    "shuffled": lambda frame: csv(frame.iloc[[2, 4, 0, 3, 1], ::-1]),
    "index column": lambda frame: frame.to_csv(),
    "float ids": lambda frame: csv(frame.astype({"city_id": float, "affiliate_id": float})),
    "zones": lambda frame: csv(dated(frame, "%Y-%m-%dT23:30:00-08:00")),
    "day first": lambda frame: csv(dated(frame, "%d.%m.%Y")),
    "month first": lambda frame: csv(dated(frame, "%m/%d/%y 2:00 PM")),
    "named month": lambda frame: csv(dated(frame, "%d %b %Y")),
    "compact dates": lambda frame: csv(dated(frame, "%Y%m%d")),
}


def test_values_by_hand(clean):
    stays = read(clean)
    assert list(stays.trip_ids) == ["1000027_1", "1000033_1"]
    assert stays.positions.tolist() == [0, 1, 2, 0, 1]
    assert stays.concealed.tolist() == [False, False, True, False, False]
    assert stays.frame["checkout"][2] == pd.Timestamp(2016, 8, 14)


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_as_people_save_it_reads_like_the_frame(clean, form, tmp_path):
    (tmp_path / "a.csv").write_bytes(SAVED_AS[form](clean).encode())
    pd.testing.assert_frame_equal(read(tmp_path / "a.csv").frame, read(clean).frame)


@pytest.mark.parametrize("name", ["a.csv.gz", "a.csv.zip", "a.csv.bz2", "a.csv.xz", "a.parquet"])
def test_compressed_and_parquet(clean, name, tmp_path):
    typed = clean.astype(dict.fromkeys(BOOKINGS.dates, "datetime64[ns]"))
    (typed.to_parquet if name.endswith("parquet") else typed.to_csv)(tmp_path / name)
    assert fingerprint(read(tmp_path / name)) == fingerprint(read(clean))


def test_ids_stay_as_they_are(tmp_path):
    ids = ["007", "1234567890123456789", "1e5", "7", "NA"]
    bookings({"t": ids}).to_csv(tmp_path / "a.csv")
    assert read(tmp_path / "a.csv").items.tolist() == ids


def test_stays_on_the_same_dates_do_not_depend_on_row_order():
    frame = bookings({"t": [3, 0, 2, 1]}).assign(checkin="2016-01-01", checkout="2016-01-02")
    assert fingerprint(read(frame)) == fingerprint(read(frame[::-1]))
    assert read(frame).concealed[-1]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: "", "is empty"),
        (lambda text: text.splitlines()[0], "has no rows"),
        (lambda text: text.replace("city_id", "town"), "has no column city_id"),
        (lambda text: text.replace("device_class", "city_id"), "no column device_class"),
        (lambda text: text.replace("08-14", "02-30"), "row 4, column checkout: '2016-02-30'"),
        (lambda text: "A title\n\n" + text.replace("2016-08-14", ""), "row 6, column checkout"),
        (lambda text: text.replace("08-14", "08-01"), "row 4, column checkout: .* before"),
        (lambda text: text.replace(",55,", ",,"), "row 5, column city_id: the cell is empty"),
        (lambda text: text.replace(",55,", ",5,5,"), "Expected 8 fields in line 5"),
    ],
)
def test_bad_files_name_the_cause(clean, spoil, message, tmp_path):
    (tmp_path / "a.csv").write_text(spoil(csv(clean)), encoding="utf-8")
    with pytest.raises(JaxtripError, match=f"a.csv.*{message}"):
        read(tmp_path / "a.csv")


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.csv.zip", "a.tar.gz", "a.parquet"])
def test_junk_bytes_are_refused(name, tmp_path):
    (tmp_path / name).write_bytes(np.random.default_rng(0).bytes(500))
    with pytest.raises(JaxtripError, match=name):
        read(tmp_path / name)


def test_ambiguous_dates_are_refused():
    with pytest.raises(JaxtripError, match="day-first or month-first"):
        read(dated(bookings({"t": [1, 2]}, start="2016-02-01"), "%d/%m/%Y"))


def test_ids_that_a_float_has_rounded_are_refused():
    with pytest.raises(JaxtripError, match="lost digits"):
        read(bookings({"t": [1.0, 1234567890123456789.0]}))


def test_hashes_never_change(clean):
    """Workdirs store them, so a library that changed them would let trained targets be scored."""
    stays = read(clean)
    assert target_hashes(stays, np.array([0]), stays.items[1:2]).tolist() == [
        [10073713075969392803, 15173407603036015925]
    ]


def test_both_releases_of_the_real_test_file_read_alike(real_data):
    github = read(real_data / "booking/test_set.csv")
    challenge = read(real_data / "booking_challenge_release/booking_test_set.csv")
    pd.testing.assert_frame_equal(github.frame, challenge.frame)
    assert github.concealed[github.starts + github.lengths - 1].sum() == 57
