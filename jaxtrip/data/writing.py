"""Tables out, in the format that the name says. In a spreadsheet, users' text stays text."""

import io
import re
from pathlib import Path

import pandas as pd

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.extras import needing
from jaxtrip.core.files import replacing
from jaxtrip.data.tables import EXCEL, FORMULA, PARQUET

_EXCEL_ROWS = 1_048_575


def is_table_name(path: Path) -> bool:
    return bool({*PARQUET, *EXCEL, ".csv", ".tsv"} & {own.lower() for own in path.suffixes})


def write_table(frame: pd.DataFrame, path: Path) -> None:
    """Parquet, Excel, or else CSV: compressed or not, and with tabs for .tsv."""
    try:
        with replacing(path) as scratch:
            if path.suffix.lower() in PARQUET:
                frame.to_parquet(scratch, index=False)
            elif path.suffix.lower() in EXCEL:
                scratch.write_bytes(_as_workbook(frame))
            else:
                separator = "\t" if ".tsv" in path.suffixes else ","
                _disarmed(frame).to_csv(scratch, index=False, sep=separator, lineterminator="\n")
    except ImportError as error:  # Of a compression's library.
        raise JaxtripError(f"cannot write {path}: {error}") from None


def _as_workbook(frame: pd.DataFrame) -> bytes:
    if len(frame) > _EXCEL_ROWS:
        raise JaxtripError(f"a sheet holds {_EXCEL_ROWS:,} rows: write a .csv or .parquet file")
    with needing("excel", "writing .xlsx"):
        import xlsxwriter
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        # Left to itself, it would make formulas and links of some text.
        sheet.add_write_handler(str, lambda own, *cell: own.write_string(*cell))
        sheet.write_row(0, 0, list(frame.columns))
        for row, cells in enumerate(frame.astype(object).where(frame.notna(), None).to_numpy(), 1):
            sheet.write_row(row, 0, cells)
    return file.getvalue()


def _disarmed(frame: pd.DataFrame) -> pd.DataFrame:
    """With an apostrophe before what a spreadsheet would run. Our reader takes it off again."""
    safe = frame.copy()
    for name, column in frame.select_dtypes(exclude=["number", "bool", "datetime"]).items():
        text = column.astype("str")
        safe[name] = text.mask(text.str.match(FORMULA), "'" + text)
    return safe.rename(columns=lambda name: "'" * bool(re.match(FORMULA, name)) + name)
