import gzip
import zipfile

import numpy as np
import pandas as pd
import pytest

import jaxtrip
from jaxtrip import JaxtripError
from jaxtrip.data.hashes import fingerprint, target_hashes
from jaxtrip.data.schema import BOOKINGS
from jaxtrip.data.stays import read_stays
from jaxtrip.data.writing import write_table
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
    "old macs": lambda frame: csv(frame, lineterminator="\r"),
    "a title with a quote": lambda frame: 'Exported from "bookings\n' + csv(frame),
    "duplicates": lambda frame: csv(pd.concat([frame, frame[1:3]])),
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
        (lambda text: text.replace(",55,", ",5,5,"), "row 5 has more cells than the header's 8"),
    ],
)
def test_bad_files_name_the_cause(clean, spoil, message, tmp_path):
    (tmp_path / "a.csv").write_text(spoil(csv(clean)), encoding="utf-8")
    with pytest.raises(JaxtripError, match=f"a.csv.*{message}"):
        read(tmp_path / "a.csv")


@pytest.mark.parametrize(
    "name", ["a.csv", "a.csv.gz", "a.csv.zip", "a.tar.gz", "a.parquet", "a.xlsx"]
)
def test_junk_bytes_are_refused(name, tmp_path):
    (tmp_path / name).write_bytes(np.random.default_rng(0).bytes(500))
    with pytest.raises(JaxtripError, match=name):
        read(tmp_path / name)


def test_ambiguous_dates_are_refused():
    clean = bookings({"t": [1, 2]}, start="2016-02-01")
    ambiguous = dated(clean, "%d/%m/%Y")
    with pytest.raises(JaxtripError, match=r"day-first or month-first.*--date_order"):
        read(ambiguous)
    with jaxtrip.date_order("day_first"):
        assert fingerprint(read(ambiguous)) == fingerprint(read(clean))
    with jaxtrip.date_order("month_first"):
        assert read(ambiguous).frame["checkin"][1] == pd.Timestamp(2016, 2, 2)
        assert read(ambiguous).frame["checkin"][0] == pd.Timestamp(2016, 1, 2)
    assert fingerprint(read(ambiguous.assign(booked="25/12/2015"))) == fingerprint(read(clean))


def test_unicode_text_and_a_workbook_read_like_the_frame(clean, tmp_path):
    (tmp_path / "a.txt").write_text(csv(clean, sep="\t"), encoding="utf-16")
    with pd.ExcelWriter(tmp_path / "a.xlsx", engine="xlsxwriter") as book:
        pd.DataFrame({"Notes": ["none"]}).to_excel(book, sheet_name="Notes")
        typed = clean.astype(dict.fromkeys(BOOKINGS.dates, "datetime64[ns]"))
        typed.to_excel(book, startrow=3, startcol=1, index=False)
    for name in ("a.txt", "a.xlsx"):
        pd.testing.assert_frame_equal(read(tmp_path / name).frame, read(clean).frame)


@pytest.mark.parametrize("name", ["a.csv", "a.tsv.gz", "a.xlsx", "a.parquet"])
def test_what_is_written_comes_back_and_is_no_formula(name, tmp_path):
    ids = ["007", "1234567890123456789", "NA", "-5", "-a_b", "=1+1", "@x", "+1+cmd|x", "{=A1}"]
    write_table(bookings({"t": ids}), tmp_path / name)
    assert read(tmp_path / name).items.tolist() == ids
    if name == "a.csv":
        cells = pd.read_csv(tmp_path / name, dtype=str, keep_default_na=False)["city_id"].tolist()
        assert cells == [*ids[:5], "'=1+1", "'@x", "'+1+cmd|x", "{=A1}"]
    if name == "a.xlsx":
        assert b"<f" not in zipfile.ZipFile(tmp_path / name).read("xl/worksheets/sheet1.xml")


def test_ids_that_a_spreadsheet_has_rounded_are_refused(tmp_path):
    bookings({"t": [1, 1234567890123456]}).to_excel(tmp_path / "a.xlsx", engine="xlsxwriter")
    for source in (tmp_path / "a.xlsx", bookings({"t": ["1", "1.23457E+18"]})):
        with pytest.raises(JaxtripError, match="lost digits"):
            read(source)


def test_what_is_set_aside_or_odd_is_counted(capsys):
    frame = bookings({"t": [1, 2, 3]})
    frame.loc[0, "checkout"] = "2016-08-03"
    assert read(pd.concat([frame, frame[1:]])).items.tolist() == ["1", "2", "3"]
    assert capsys.readouterr().err.splitlines() == [
        "set aside 2 rows that repeat another",
        "kept 1 stays that overlap the one before",
    ]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text + "x" * 5_000_000, "a line is past the limit"),
        (lambda text: text.replace("\n", "," * 2000 + "\n"), "2,008 columns"),
        (lambda text: text.replace(",55,", f",{'5' * 100_001},"), "row 5, column city_id.*limit"),
    ],
)
def test_input_past_a_limit_is_refused(clean, spoil, message, tmp_path):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(spoil(csv(clean)).encode()))
    with pytest.raises(JaxtripError, match=message):
        read(tmp_path / "a.csv.gz")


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
        **{name: found[name].map(own).astype(object) for name, own in back.items()}
    )
    found = found.sort_values("utrip_id", kind="stable", ignore_index=True)
    pd.testing.assert_frame_equal(found, read(frame).frame.astype(object))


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
