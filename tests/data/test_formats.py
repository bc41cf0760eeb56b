"""One table, saved in many ways, is one table. What cannot be read is refused by row."""

import decimal
import gzip
import json
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

import jaxtrip
from jaxtrip import JaxtripError
from jaxtrip.core.dtypes import TEXT
from jaxtrip.data.io.formats import from_arrow
from jaxtrip.data.io.headers import Wanted
from jaxtrip.data.io.tables import read_table
from jaxtrip.data.schema import BOOKINGS
from jaxtrip.data.stays import read_stays
from tests.helpers import bookings, dated


def read(source, **options):
    with jaxtrip.reading(**options):
        return read_stays(source, BOOKINGS)


def assert_same(source, clean, **options):
    pd.testing.assert_frame_equal(read(source, **options).frame, read(clean).frame)


def csv(frame, **options):
    return frame.to_csv(index=False, **options)


def typed(frame):
    return frame.astype(dict.fromkeys(BOOKINGS.stay_dates, "datetime64[ns]"))


SAVED_AS = {
    "plain": csv,
    "semicolons": lambda frame: csv(frame, sep=";"),
    "a comma in a header": lambda frame: csv(frame.assign(**{"price, eur": 1}), sep=";"),
    "a semicolon in a header": lambda frame: csv(frame.assign(**{"price; eur": 1})),
    "tabs": lambda frame: csv(frame, sep="\t"),
    "quoted": lambda frame: csv(frame, quoting=1),
    "spaces before quotes": lambda frame: csv(frame, quoting=1).replace('","', '", "'),
    "bom and crlf": lambda frame: "\ufeff" + csv(frame, lineterminator="\r\n"),
    "title": lambda frame: "Bookings, by utrip_id\n\n" + csv(frame),
    "empty rows": lambda frame: "\n" + csv(frame).replace("\n", "\n\n,,,,,,,\n  \n,,\n"),
    "a separator after each row": lambda frame: (
        csv(frame).replace("\n", ",\n").replace(",\n", "\n", 1)
    ),
    "headers": lambda frame: csv(frame.rename(columns=lambda c: f" {c.title().replace('_', ' ')}")),
    "shuffled": lambda frame: csv(frame.iloc[[2, 4, 0, 3, 1], ::-1]),
    "index column": lambda frame: frame.to_csv(),
    "float ids": lambda frame: csv(frame.astype({"city_id": float, "affiliate_id": float})),
    "two decimals": lambda frame: csv(frame.astype({"city_id": float}), float_format="%.2f"),
    "database nulls": lambda frame: csv(frame, na_rep="\\N"),
    "notes of several lines": lambda frame: csv(
        frame.assign(note='A "big", calm\nroom,\n\n1, 2\n')
    ),
    "zones": lambda frame: csv(dated(frame, "%Y-%m-%dT23:30:00-08:00")),
    "day first": lambda frame: csv(dated(frame, "%d.%m.%Y")),
    "month first": lambda frame: csv(dated(frame, "%m/%d/%y 2:00 PM")),
    "old macs": lambda frame: csv(frame, lineterminator="\r"),
    "a title with a quote": lambda frame: 'Exported from "bookings\n' + csv(frame),
    "duplicates": lambda frame: csv(pd.concat([frame, frame[1:3]])),
    "named month": lambda frame: csv(dated(frame, "%d %b %Y")),
    "compact dates": lambda frame: csv(dated(frame, "%Y%m%d")),
    "json lines": lambda frame: frame.to_json(orient="records", lines=True),
    "json with epochs": lambda frame: json.dumps(
        typed(frame).astype(dict.fromkeys(BOOKINGS.stay_dates, "int64")).to_dict("records"),
        indent=1,
    ),
    "json with zones": lambda frame: dated(frame, "%Y-%m-%dT23:30:00-08:00").to_json(
        orient="records", lines=True
    ),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_text_as_people_save_it_reads_like_the_frame(clean, form, tmp_path):
    (tmp_path / "a.txt").write_bytes(SAVED_AS[form](clean).encode())
    assert_same(tmp_path / "a.txt", clean)


@pytest.mark.parametrize("name", ["a.csv.gz", "a.csv.zip", "a.csv.bz2", "A.CSV.XZ"])
def test_compressed_text(clean, name, tmp_path):
    clean.to_csv(tmp_path / name)
    assert_same(tmp_path / name, clean)


def test_other_containers_and_tables(clean, tmp_path):
    cities = [decimal.Decimal(f"{city}.000") for city in clean["city_id"]]
    typed(clean).assign(city_id=cities).set_index("utrip_id").to_parquet(tmp_path / "no_extension")
    typed(clean).to_feather(tmp_path / "a.feather")
    typed(clean).to_parquet(tmp_path / "parts", partition_cols=["utrip_id"])
    (tmp_path / "parts/_SUCCESS").touch()
    (tmp_path / "a.parquet.gz").write_bytes(gzip.compress(clean.to_parquet()))
    (tmp_path / "a.txt").write_text(csv(clean, sep="\t"), encoding="utf-16")
    with zipfile.ZipFile(tmp_path / "mac.zip", "w") as archive:
        archive.writestr("b.csv", csv(clean))
        archive.writestr("__MACOSX/._b.csv", "x")
    in_polars = pl.from_pandas(typed(clean)).cast(
        {"hotel_country": pl.Categorical, "checkin": pl.Date}
    )
    for source in (*tmp_path.iterdir(), in_polars, pa.table(clean)):
        assert_same(source, clean)


def test_long_ids_beside_a_missing_one_keep_their_digits(tmp_path):
    table = pa.table({"id": [2**62 + 1, None], "other": [1, 2]})
    pq.write_table(table, tmp_path / "a.parquet")
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, table.to_pylist())))
    for source in (table, *tmp_path.iterdir()):
        assert read_table(source, Wanted(["id", "other"])).frame["id"].iloc[0] == 2**62 + 1


def test_only_the_columns_in_use_are_loaded(clean, tmp_path):
    clean.to_parquet(tmp_path / "a.parquet")
    clean.to_csv(tmp_path / "a.csv", index=False)
    for file in tmp_path.iterdir():
        table = read_table(file, Wanted(["city_id"]))
        assert (list(table.frame), table.headers) == (["city_id"], list(clean))


def test_a_folder_of_train_and_test_is_not_one_table(clean, tmp_path):
    for name in ("train", "test"):
        clean.to_parquet(tmp_path / f"{name}.parquet")
    with pytest.raises(JaxtripError, match="not the Parquet parts of one table"):
        jaxtrip.inspect(tmp_path)


@pytest.mark.parametrize(
    ("save", "flags", "options"),
    [
        (lambda f: csv(f).encode("cp1252"), "--encoding", {"encoding": "cp1252"}),
        (lambda f: csv(f).encode("utf-16-le"), "--encoding", {"encoding": "utf-16-le"}),
        (lambda f: csv(f, sep="~").encode(), "--separator", {"separator": "~"}),
        (lambda f: csv(f, header=False).encode(), "no header.*--header", {"header": True}),
        (
            lambda f: csv(f, header=False, sep="~").replace("~", "::").encode(),
            "no header.*--header.*--separator",
            {"header": True, "separator": "::"},
        ),
    ],
)
def test_what_cannot_be_told_names_its_flag_and_is_read_with_it(
    clean, tmp_path, save, flags, options
):
    (tmp_path / "a.dat").write_bytes(save(clean))
    with pytest.raises(JaxtripError, match=flags):
        read(tmp_path / "a.dat")
    header = {"header": list(clean)} if "header" in options else {}
    assert_same(tmp_path / "a.dat", clean, **options | header)


def test_no_sheet_is_left_out_in_silence(clean, tmp_path, capsys):
    def save(name, **sheets):
        with pd.ExcelWriter(tmp_path / name, engine="xlsxwriter") as book:
            for title, frame in sheets.items():
                frame.to_excel(book, sheet_name=title, startrow=3, startcol=1, index=False)
        return tmp_path / name

    assert_same(save("a.xlsx", Notes=pd.DataFrame({"a": ["b"]}), Data=typed(clean)), clean)
    assert "read the sheet 'Data', and left out 'Notes'" in capsys.readouterr().err
    both = save("b.xlsx", August=clean, April=clean[:2])
    with pytest.raises(JaxtripError, match="'August', 'April': choose one with --sheet"):
        read(both)
    assert_same(both, clean[:2], sheet="april")


@pytest.mark.parametrize("far_cell", ["XFD5000", "ZZ900000"])
def test_a_stray_cell_far_out_is_refused_before_the_sheet_is_loaded(tmp_path, far_cell):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        book.add_worksheet().write(far_cell, "x")
    with pytest.raises(JaxtripError, match=f"reaches column {far_cell.strip('0123456789')}"):
        read(tmp_path / "a.xlsx")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: "", "is empty"),
        (lambda text: text.splitlines()[0], "has no rows"),
        (lambda text: text.replace("city_id", "town"), "has no column city_id"),
        (lambda text: text.replace("device_class", "city_id"), "more than one column city_id"),
        (lambda text: text.replace("08-14", "02-30"), "row 4, column checkout: '2016-02-30'"),
        (lambda text: "A title\n\n" + text.replace("2016-08-12", "", 1), "row 4, column checkout"),
        (lambda text: text.replace("08-14", "08-01"), "row 4, column checkout: .* before"),
        (lambda text: text.replace(",55,", ",,"), "row 5, column city_id: the cell is empty"),
        (lambda text: text.replace(",55,", ",NULL,"), "row 5, column city_id: 'NULL' is empty"),
        (lambda text: text.replace(",55,", ",5,5,"), "row 5: it has 9 cells, and the header 8"),
        (lambda text: text.replace(",55,", ","), "row 5: it has 7 cells"),
        (lambda text: text.replace(", Haute", "\n \n").replace(",55,", ",,"), "row 7, column city"),
        (lambda text: text[:-7] + '"mobile\n', "row 6: it has a stray quote"),
        (lambda text: text.replace("mobile", '"mobile', 1), "row 2: it has a stray quote"),
        (
            lambda text: text.replace("mobile\n1000033", '"big\n1000033', 1)[:-1] + ' 32"\n',
            "row 4: a quote opens here and swallows the rows after it",
        ),
        (lambda text: text + "x" * 9_000_000, "row 7: .*past the limit"),
        (lambda text: text.replace("\n", "," * 2000 + "\n"), "2,008 columns"),
        (lambda text: text.replace(",55,", f",{'5' * 100_001},"), "row 5, column city_id.*limit"),
        (lambda text: '{"city_id": 1}\n{"city_id": \n', "row 2 is not a JSON object"),
    ],
)
def test_bad_files_name_the_cause(clean, spoil, message, tmp_path):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(spoil(csv(clean)).encode(), 1))
    with pytest.raises(JaxtripError, match=f"a.csv.*{message}"):
        read(tmp_path / "a.csv.gz")


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.zip", "a.parquet", "a.xlsx", "a.jsonl"])
@pytest.mark.parametrize("start", [b"", b"PAR1", b"PK\3\4"])
def test_junk_bytes_are_refused(name, start, tmp_path):
    (tmp_path / name).write_bytes(start + np.random.default_rng(0).bytes(500))
    with pytest.raises(JaxtripError, match=name):
        read(tmp_path / name)


def test_ids_that_a_spreadsheet_or_a_float_has_rounded_are_refused(tmp_path):
    bookings({"t": [1, 1234567890123456]}).to_excel(tmp_path / "a.xlsx", engine="xlsxwriter")
    frames = (bookings({"t": ids}) for ids in (["1", "1.23457E+18"], [1.0, 1234567890123456789.0]))
    for source in (tmp_path / "a.xlsx", *frames):
        with pytest.raises(JaxtripError, match="lost digits"):
            read(source)


@pytest.mark.parametrize(
    ("indices", "values"),
    [
        ([0, 1, None, 0], ["a", "b"]),
        ([0, 1, 2, 0], ["a", "b", None]),
        ([0, 1, None, 2], ["a", "b", "a"]),
    ],
)
def test_any_dictionary_column_reads_as_its_values(indices, values):
    column = pa.DictionaryArray.from_arrays(pa.array(indices, pa.int8()), values)
    cells = from_arrow(pa.table({"item_id": column}), ["item_id"]).frame["item_id"]
    assert cells.astype(TEXT).fillna("").tolist() == ["a", "b", "", "a"]
