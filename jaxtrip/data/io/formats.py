"""Files as frames of raw cells: a library reads each format, and only the wanted columns."""

import codecs
import contextlib
import csv
import io
import itertools
import json
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO, NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import webencodings

from jaxtrip.core.dtypes import TEXT
from jaxtrip.core.extras import requires_extra
from jaxtrip.core.progress import log
from jaxtrip.data.io import limits
from jaxtrip.data.io.compression import format_suffix, open_bytes
from jaxtrip.data.io.headers import HEADER_ROWS, Header, Wanted
from jaxtrip.data.io.options import current_options

_ARROW_FORMATS = {b"PAR1": "parquet", b"ARRO": "feather"}
_JSON_START = re.compile(r'\s*\[?\s*\{\s*"')
_TEXT_CODES = pa.dictionary(pa.int32(), pa.string())


class RawTable(NamedTuple):
    """The wanted columns of a file, indexed by the row numbers that its user sees."""

    frame: pd.DataFrame
    headers: Sequence[object]
    """Of all its columns."""
    title_rows: int = 0
    separator: str = ""


def read_file(path: Path, wanted: Wanted) -> RawTable:
    """Chooses the format by the first bytes and, for JSON, by the name."""
    if path.is_dir():
        return _read_parts(path, wanted)
    with path.open("rb") as file:
        if format := _ARROW_FORMATS.get(file.read(4)):
            return _read_arrow(pa.OSFile(str(path)), format, wanted)
    with open_bytes(path) as stream:
        head = stream.read(1 << 20)
        if format := _ARROW_FORMATS.get(head[:4]):
            return _read_arrow(pa.py_buffer(head + stream.read()), format, wanted)
        if head.startswith(b"PK\3\4"):
            return _read_workbook(io.BytesIO(head + stream.read()), wanted)
        if head.startswith(b"\xd0\xcf\x11\xe0"):
            raise ValueError("it is an old .xls or a protected workbook: save it as a plain .xlsx")
    fallback = webencodings.Encoding("", codecs.lookup(current_options().encoding_of(path)))
    text, encoding = webencodings.decode(head, fallback)
    if not text.strip():
        raise ValueError("it is empty")
    is_json = format_suffix(path) in (".json", ".jsonl", ".ndjson") or _JSON_START.match(text)
    return (_read_json if is_json else _read_csv)(path, text, encoding.codec_info.name, wanted)


def from_arrow(table: pa.Table, headers: Sequence[str]) -> RawTable:
    """Keeps every digit of ids, whether they are decimals or integers with some missing."""

    def plain(kind: pa.DataType) -> pa.DataType:
        if hasattr(kind, "value_field"):
            return pa.large_list(plain(kind.value_type))
        is_text = pa.types.is_decimal(kind) or "string" in str(kind).partition("struct")[0]
        return pa.large_string() if is_text else kind

    def plain_column(column: pa.ChunkedArray) -> pa.ChunkedArray:
        if not pa.types.is_dictionary(column.type):
            return column.cast(plain(column.type))
        # Categories stay so, if pandas allows: spelled out, they take far more memory.
        values = plain(column.type.value_type)
        column = column.cast(pa.dictionary(pa.int32(), values))
        lists = [chunk.dictionary for chunk in column.chunks]
        are_distinct = all(len(each.unique().drop_null()) == len(each) for each in lists)
        return column if are_distinct else column.cast(values)

    table = pa.Table.from_arrays(list(map(plain_column, table.columns)), table.column_names)
    as_text = dict.fromkeys([pa.string(), pa.large_string()], TEXT).get
    frame = table.to_pandas(integer_object_nulls=True, date_as_object=False, types_mapper=as_text)
    return RawTable(frame.set_axis(range(1, len(frame) + 1)), headers)


def _read_arrow(source: pa.NativeFile | pa.Buffer, format: str, wanted: Wanted) -> RawTable:
    from pyarrow import dataset

    formats = {"parquet": dataset.ParquetFileFormat, "feather": dataset.IpcFileFormat}
    data = formats[format]().make_fragment(source)
    names = data.physical_schema.names
    return from_arrow(data.to_table(columns=[names[n] for n in wanted.among(names)]), names)


def _read_parts(folder: Path, wanted: Wanted) -> RawTable:
    """A column is read as text if it names the folders, or if its type differs between parts."""
    from pyarrow import dataset

    try:
        found = dataset.dataset(folder, partitioning="hive")
        parts = [part.physical_schema for part in found.get_fragments()]
    except pa.ArrowInvalid:
        parts = []
    files = " ".join(file.name.lower() for file in folder.iterdir())
    is_split = "train" in files and re.search("test|val", files)
    if is_split or len({frozenset(part.names) for part in parts}) != 1:
        raise ValueError("its files are not the Parquet parts of one table: name the one to read")
    keys = pa.schema((n, pa.string()) for n in found.schema.names if n not in parts[0].names)
    kinds = {n: {part.field(n).type for part in parts} - {pa.null()} for n in parts[0].names}
    fields = [(n, kind.pop() if len(kind) == 1 else pa.large_string()) for n, kind in kinds.items()]
    schema = pa.schema([*fields, *keys])
    data = dataset.dataset(folder, schema, partitioning=dataset.partitioning(keys, flavor="hive"))
    table = data.to_table(columns=[schema.names[n] for n in wanted.among(schema.names)])
    return from_arrow(table, schema.names)


def _read_json(path: Path, head: str, encoding: str, wanted: Wanted) -> RawTable:
    """Reads JSON Lines or an array. Arrow would refuse a key that has both numbers and text."""

    def parse(line: str, number: int) -> dict[str, object]:
        with contextlib.suppress(ValueError, TypeError):
            return {**json.loads(line.lstrip("\ufeff"))} if line.strip() else {}
        raise ValueError(f"row {number} is not a JSON object: {line.strip()[:60]!r}")

    parts, done = [], 0
    headers: dict[object, None] = {}
    is_array = head.lstrip().startswith("[")
    with open_bytes(path) as stream, io.TextIOWrapper(stream, encoding) as text:
        while lines := text.readlines(-1 if is_array else 1 << 23):
            if is_array:
                records = json.loads("".join(lines).lstrip("\ufeff"))
            else:
                records = [parse(line, done + n) for n, line in enumerate(lines, 1)]
            part = pd.DataFrame(records, range(done + 1, done + 1 + len(records)), dtype=object)
            parts.append(part.iloc[:, wanted.among(part.columns)])
            headers, done = headers | dict.fromkeys(part), done + len(records)
    return RawTable(pd.concat(parts), list(headers))


def _read_workbook(file: IO[bytes], wanted: Wanted) -> RawTable:
    with requires_extra("excel", "reading .xlsx"):
        from python_calamine import CalamineWorkbook
    _require_small_sheets(zipfile.ZipFile(file))
    file.seek(0)
    book = CalamineWorkbook.from_filelike(file)
    sheets = {n: book.get_sheet_by_name(n, load_merged_cells=False) for n in book.sheet_names}
    heads = {name: sheet.to_python(False, HEADER_ROWS) for name, sheet in sheets.items()}
    name = wanted.choose_sheet({name: rows for name, rows in heads.items() if rows})
    header, rows = wanted.find_header(heads[name]), sheets[name].to_python(False)
    chosen = wanted.among(header.names)
    frame = pd.DataFrame(rows, range(1, len(rows) + 1), dtype=object).iloc[header.end :, chosen]
    frame = frame.map(_as_shown).set_axis([header.names[n] for n in chosen], axis="columns")
    return RawTable(frame, header.names, header.title_rows)


def _as_shown(cell: object) -> object:
    """A sheet keeps 15 digits of a number, and shows that in its spelling."""
    if isinstance(cell, int | float) and not isinstance(cell, bool) and cell % 1 == 0:
        return int(cell) if abs(cell) < 1e15 else f"{cell:.14E}"
    return None if cell == "" else cell


def _require_small_sheets(archive: zipfile.ZipFile) -> None:
    """Refuses a sheet past the limits, since calamine aborts if it cannot make room for one."""
    for name in filter(re.compile(r"xl/worksheets/[^/]*\.xml").fullmatch, archive.namelist()):
        with archive.open(name) as xml:
            last_column, last_row = b"", 0
            while cells := re.findall(rb'<c r="([A-Z]+)(\d+)"[^/>]*>', xml.read(1 << 24)):
                last_column = max({last_column, *dict(cells)}, key=_column_number)
                last_row, width = max(last_row, int(cells[-1][1])), _column_number(last_column)
                if width > limits.COLUMNS or width * last_row > limits.SHEET_CELLS:
                    raise ValueError(
                        f"a sheet reaches column {last_column.decode()} and row {last_row:,}, past "
                        f"the limit of {limits.COLUMNS:,} columns or {limits.SHEET_CELLS:,} cells"
                    )


def _column_number(letters: bytes) -> int:
    """A is 1, and AA is 27."""
    return sum((letter - ord("A") + 1) * 26**n for n, letter in enumerate(reversed(letters)))


def _read_csv(path: Path, head: str, encoding: str, wanted: Wanted) -> RawTable:
    separator, header = wanted.find_separator(head)
    chosen, names = wanted.among(header.names), list(map(str, range(len(header.names))))
    # Arrow takes a separator of one character, and no space between it and a quote.
    delimiter = separator if len(separator) == 1 and separator.isascii() else "\x1f"
    padded_quote = f'{separator} "' if header.is_padded else f'{separator}"'
    blank_lines, parts, has_line_breaks = [], [], False

    def skip_if_blank(row: pyarrow.csv.InvalidRow) -> str:
        blank_lines.append(row.number)
        return "error" if row.text.replace(delimiter, "").strip() else "skip"

    def open_source() -> contextlib.AbstractContextManager[IO[bytes]]:
        if delimiter == separator and not header.is_padded:
            return open_bytes(path)
        with open_bytes(path) as stream:
            text = stream.read().decode(encoding).replace(padded_quote, f'{separator}"')
        return io.BytesIO(text.replace(separator, delimiter).encode(encoding))

    def line_numbers() -> list[int]:
        with open_source() as stream:
            return _row_lines(io.TextIOWrapper(stream, encoding), delimiter, header)

    read = {"block_size": limits.ROW_BYTES, "skip_rows": header.end, "column_names": names}
    parse = {"newlines_in_values": True, "ignore_empty_lines": False}
    convert = {"strings_can_be_null": True, "null_values": ["", " "]}
    try:
        with open_source() as stream:
            for batch in pyarrow.csv.open_csv(
                stream,
                pyarrow.csv.ReadOptions(use_threads=False, encoding=encoding, **read),
                pyarrow.csv.ParseOptions(
                    delimiter=delimiter, invalid_row_handler=skip_if_blank, **parse
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()), **convert
                ),
            ):
                contents = (bytes(column.buffers()[2] or b"") for column in batch.columns)
                has_line_breaks |= any(b"\n" in cells or b"\r" in cells for cells in contents)
                parts.append({n: batch[n].dictionary_encode() for n in chosen})
    except pa.ArrowInvalid:
        if line_numbers():  # It raises a better error, if it can find the row.
            raise
    columns = {n: pa.chunked_array([part[n] for part in parts], _TEXT_CODES) for n in chosen}
    frame = pa.table(list(columns.values()), [header.names[n] for n in chosen])
    frame = frame.to_pandas(types_mapper=pd.ArrowDtype)
    rows = line_numbers() if blank_lines or has_line_breaks else frame.index + header.end + 1
    return RawTable(frame.set_axis(rows), header.names, header.title_rows, separator)


def _row_lines(text: IO[str], delimiter: str, header: Header) -> list[int]:
    """Each row's first line. Arrow knows neither that nor that a quote has swallowed some rows."""
    lines = iter(lambda: text.readline(limits.ROW_BYTES + 1), "")
    rows = csv.reader(itertools.islice(lines, header.end, None), delimiter=delimiter, strict=True)
    line, width = header.end + 1, len(header.names)
    starts: list[int] = []
    like_rows: list[int] = []
    like_text: list[int] = []
    usual_limit = csv.field_size_limit(limits.ROW_BYTES)
    try:
        for cells in rows:
            if len(cells) != width and "".join(cells).strip():
                raise ValueError(f"row {line}: it has {len(cells)} cells, and the header {width}")
            if len(cells) in (0, width):
                starts.append(line)
            if header.end + rows.line_num > line:
                (like_rows if _are_whole_rows(cells, delimiter) else like_text).append(line)
            line = header.end + rows.line_num + 1
    except csv.Error:
        problem = f"it has a stray quote, or is past the limit of {limits.ROW_BYTES:,} bytes"
        raise ValueError(f"row {line}: {problem}") from None
    finally:
        csv.field_size_limit(usual_limit)
    # Among many texts of several lines, a few look like rows by chance.
    if len(like_rows) >= max(len(like_text), 1):
        raise ValueError(f"row {like_rows[0]}: a quote opens here and swallows the rows after it")
    if spanning := sorted(like_rows + like_text):
        log.info("%d rows have a cell of several lines, first row %d", len(spanning), spanning[0])
    return starts


def _are_whole_rows(cells: list[str], delimiter: str) -> bool:
    """Whether each line of a row would be a row by itself, were the line breaks not in quotes."""
    joined = delimiter.join(c if "\n" in c or "\r" in c else "-" for c in cells)
    lines = filter(str.strip, re.split(r"[\r\n]", joined))
    return all(line.count(delimiter) == len(cells) - 1 for line in lines)
