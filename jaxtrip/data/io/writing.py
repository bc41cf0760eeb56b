"""Tables out, in the format that the name says. In a spreadsheet, users' text stays text."""

import io
import json
import math
import re
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import IO

import pandas as pd

from jaxtrip.core.dtypes import TEXT
from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.extras import requires_extra
from jaxtrip.core.files import atomic_write
from jaxtrip.core.progress import phase
from jaxtrip.core.runs.outputs import check_output
from jaxtrip.data.io.cells import FORMULA
from jaxtrip.data.io.compression import format_suffix, open_bytes

_SHEET_ROWS, _SHEET_COLUMNS, _SHEET_CHARACTERS, _SHEET_DIGITS = 1_048_575, 16_384, 32_767, 15


@phase("writing")
def write_table(frame: pd.DataFrame, path: Path) -> None:
    """Writes it whole or not at all, in one of the `TABLE_SUFFIXES`, compressed or not."""
    require_suffix(path, TABLE_SUFFIXES)
    write_bytes(path, lambda file: _WRITERS[format_suffix(path)](frame, file))


def write_bytes(path: Path, write: Callable[[IO[bytes]], object]) -> None:
    """Lets `write` fill a file, whole or not at all, and compressed if its name says so."""
    with atomic_write(path) as scratch, open_bytes(scratch, "w") as file:
        write(file)


def check_table_output(path: Path, inputs: Iterable[object], marks: Iterable[str]) -> None:
    """`check_output`, and that the name says which format the table is to have."""
    check_output(path, inputs, marks)
    require_suffix(path, TABLE_SUFFIXES)


def require_suffix(path: Path, suffixes: Collection[str]) -> None:
    """Refuses a name that does not say which format it is to have."""
    if format_suffix(path) not in suffixes:
        endings = ", ".join(suffixes)
        raise JaxtripError(f"cannot write {path}: end its name in one of {endings}")


def _write_text(frame: pd.DataFrame, file: IO[bytes], separator: str) -> None:
    """With an apostrophe before what a spreadsheet would run. The reader takes it off again."""
    safe = frame.rename(columns=lambda name: f"'{name}" if re.match(FORMULA, name) else name)
    for name, column in safe.select_dtypes(exclude=["number", "bool", "datetime"]).items():
        text = column.astype(TEXT)
        safe[name] = text.mask(text.str.match(FORMULA, na=False), "'" + text)
    text_file = io.TextIOWrapper(file, "utf-8", newline="")
    safe.to_csv(text_file, index=False, sep=separator, lineterminator="\n")
    text_file.detach()


def _json_records(frame: pd.DataFrame) -> list[str]:
    """pandas' own writer would round floats, and write null for an infinite one."""
    records = frame.astype(object).where(frame.notna(), None).to_dict("records")
    try:
        return [json.dumps(record, default=str, allow_nan=False) for record in records]
    except ValueError:
        raise JaxtripError("JSON cannot hold an infinite number: write .csv or .parquet") from None


def _write_workbook(frame: pd.DataFrame, file: IO[bytes]) -> None:
    with requires_extra("excel", "writing .xlsx"):
        import xlsxwriter
    instead = "write a .csv or .parquet file"
    if len(frame) > _SHEET_ROWS or frame.shape[1] > _SHEET_COLUMNS:
        raise JaxtripError(f"a sheet holds {_SHEET_ROWS:,} by {_SHEET_COLUMNS:,} cells: {instead}")
    rows = [frame.columns, *frame.astype(object).where(frame.notna(), None).to_numpy()]
    content = io.BytesIO()
    options = {"in_memory": True, "default_date_format": "yyyy-mm-dd hh:mm:ss"}
    with xlsxwriter.Workbook(content, options) as book:
        sheet = book.add_worksheet()
        for row, cells in enumerate(rows):
            for column, cell in enumerate(cells):
                is_long = isinstance(cell, int) and abs(cell) >= 10**_SHEET_DIGITS
                is_infinite = isinstance(cell, float) and math.isinf(cell)
                if not (isinstance(cell, str) or is_long or is_infinite):
                    sheet.write(row, column, cell)
                elif len(str(cell)) > _SHEET_CHARACTERS:
                    raise JaxtripError(
                        f"a sheet's cell holds {_SHEET_CHARACTERS:,} characters: {instead}"
                    )
                else:  # `write` would make formulas and links of some text.
                    sheet.write_string(row, column, str(cell))
    file.write(content.getvalue())


def _write_feather(frame: pd.DataFrame, file: IO[bytes]) -> None:
    frame.reset_index(drop=True).to_feather(content := io.BytesIO())
    file.write(content.getvalue())


_WRITERS: dict[str, Callable[[pd.DataFrame, IO[bytes]], object]] = {
    ".csv": lambda frame, file: _write_text(frame, file, ","),
    ".tsv": lambda frame, file: _write_text(frame, file, "\t"),
    ".json": lambda frame, file: file.write(
        "[{}]\n".format(",\n".join(_json_records(frame))).encode()
    ),
    ".xlsx": _write_workbook,
    **dict.fromkeys(
        (".jsonl", ".ndjson"),
        lambda frame, file: file.write("".join(f"{r}\n" for r in _json_records(frame)).encode()),
    ),
    **dict.fromkeys(
        (".parquet", ".pq"), lambda frame, file: file.write(frame.to_parquet(index=False))
    ),
    **dict.fromkeys((".feather", ".arrow"), _write_feather),
}
TABLE_SUFFIXES = tuple(_WRITERS)
