"""Raw cells to text, numbers and lists, so that a value means the same from any source.

Each distinct value is parsed once, which is what keeps reading fast.
"""

import ast
import csv
import json
import re
import unicodedata
from typing import Any

import numpy as np
import pandas as pd

from jaxtrip.core.errors import JaxtripError
from jaxtrip.data import limits
from jaxtrip.data.schema import tidy_header
from jaxtrip.data.tables import FORMULA, Source, Table

_NO_VALUE = r"(?i)null|none|nan|nat|n/?a|#n/a|\\n"
"""How exports spell a missing number or date. An id or a category keeps any spelling."""
PLAIN_NUMBER = re.compile(r"-?[0-9]{1,15}(\.[0-9]{1,20})?")
_ROUNDED = r"-?\d(\.\d+)?[eE]\+\d\d"
"""What a spreadsheet or a float leaves of a long id."""
_DISARMED = f"^'({FORMULA})"
_WHOLE_FLOAT = r"^(-?\d+)\.0$"


def text_column(table: Table, column: str, *, required: bool = False) -> pd.Series:
    """A categorical of text in sorted order: 8183, 8183.0 and ' 8183' are all '8183'."""
    codes, spellings = _distinct_text(table, column)
    merged, values = pd.factorize(spellings.replace("", np.nan), sort=True)
    codes = np.append(merged, -1)[codes]
    if required:
        table.refuse(codes < 0, column, "is empty")
    return pd.Series(pd.Categorical.from_codes(codes, pd.Index(values, dtype="str")))


def as_text(cell: object) -> str:
    """One cell, as `text_column` would read it."""
    text = re.sub(_DISARMED, r"\1", unicodedata.normalize("NFC", str(cell).strip()))
    return re.sub(_WHOLE_FLOAT, r"\1", text)


def has_lost_digits(text: str) -> bool:
    return bool(re.fullmatch(_ROUNDED, text))


def as_in_frame(ids: pd.Index, source: Source, column: str) -> pd.Index:
    """Text ids as integers, if `source` is a frame with numbers there and nothing is lost."""
    if not isinstance(source, pd.DataFrame):
        return ids
    given = next(own for name, own in source.items() if tidy_header(name) == column)
    kind = pd.api.types.infer_dtype(np.asarray(given.dropna().unique()))
    if kind in ("integer", "floating") and ids.str.fullmatch(r"0|-?[1-9]\d*").all():
        return pd.Index(pd.to_numeric(ids.to_series()))
    return ids


def number_column(table: Table, column: str) -> pd.Series:
    """Floats, with NaN for an empty cell. $1,250.00, 95% and 1.250,5 are numbers too.

    What a comma means is decided from the whole column.
    """
    codes, spellings = distinct_values(table, column)
    bare = spellings.str.replace(r"^[A-Z]{0,3}\s*[$€£¥]\s*|\s*[$€£¥%]$", "", regex=True)
    if (has_comma := bare.str.contains(",")).any():
        groups, is_decimal = (
            (
                bare.str.fullmatch(rf"-?(\d+|[1-9]\d?\d?(\{between}\d{{3}})+)(\{point}\d*)?")
                | (bare == "")
            ).all()
            for between, point in (",.", ".,")
        )
        if groups and is_decimal and not spellings.str.contains("[$£¥]").any():
            table.refuse(
                np.append(has_comma, False)[codes],
                column,
                "could be thousands or a decimal: write 1234.5",
            )
        if groups:
            bare = bare.str.replace(",", "")
        elif is_decimal:
            bare = bare.str.replace(".", "").str.replace(",", ".")
    values = pd.to_numeric(bare, errors="coerce").to_numpy(float)
    bad = ~np.isfinite(values) & (spellings != "").to_numpy()
    table.refuse(np.append(bad, False)[codes], column, "is not a number such as 1234.5")
    return pd.Series(np.append(values, np.nan)[codes])


def list_column(table: Table, column: str) -> tuple[np.ndarray, pd.Series]:
    """How many entries each cell lists, and all of them in order, as `text_column` would read them.

    A cell is a list, a JSON or Python list literal, or entries between bars. Only a column without
    any bar has them between commas, as in a,b or {a,"b, c"}.
    """
    lists, cells = [], table.frame[column].to_numpy(object)
    has_bars = any(isinstance(cell, str) and "|" in cell for cell in cells)
    for row, cell in enumerate(cells):
        try:
            lists.append(_entries(cell, has_bars))
        except (ValueError, SyntaxError, TypeError, RecursionError, csv.Error):
            table.fail(row, column, 'is not a list such as ["a", "b"] or a|b')
    flat = pd.Series([entry for own in lists for entry in own], dtype=object)
    entries = text_column(Table(table.name, flat.to_frame(column)), column)
    owners = np.repeat(np.arange(len(lists)), [len(own) for own in lists])
    lengths = np.bincount(owners[entries.notna()], minlength=len(lists))
    return lengths, entries.dropna().reset_index(drop=True)


def _entries(cell: Any, has_bars: bool) -> list:
    if isinstance(cell, str):
        if not (text := cell.strip()).startswith("["):
            return (
                text.split("|")
                if has_bars
                else next(csv.reader([text.strip("{}")], skipinitialspace=True))
            )
        return list(ast.literal_eval(text) if re.search(r"[\[,]\s*'", text) else json.loads(text))
    if isinstance(cell, list | tuple | np.ndarray):
        return list(cell)
    return [] if pd.isna(cell) else [cell]


def distinct_values(table: Table, column: str) -> tuple[np.ndarray, pd.Series]:
    codes, spellings = _distinct_text(table, column, exact=False)
    return codes, spellings.mask(spellings.str.fullmatch(_NO_VALUE), "")


def _distinct_text(table: Table, column: str, exact: bool = True) -> tuple[np.ndarray, pd.Series]:
    """Each row's place among the column's distinct values (-1 if missing), and those as text."""
    try:
        codes, distinct = pd.factorize(table.frame[column])
        is_text = isinstance(distinct.dtype, pd.StringDtype)
        text = pd.Series(distinct if is_text else np.asarray(distinct, dtype=object)).astype("str")
    except (TypeError, UnicodeError):
        raise JaxtripError(
            f"{table.name}, column {column}: cells must be text or numbers"
        ) from None
    if exact and not is_text and np.asarray(distinct).dtype.kind == "f":
        floats = np.asarray(distinct)
        inexact = np.append(np.spacing(np.abs(floats)) > 1, False)[codes]
        table.refuse(inexact, column, "lost digits as a float: read the column as text")
    too_long = np.append(text.str.len() > limits.CELL_CHARACTERS, False)[codes]
    table.refuse(too_long, column, f"is past the limit of {limits.CELL_CHARACTERS:,} characters")
    text = text.str.strip().str.normalize("NFC").str.replace(_DISARMED, r"\1", regex=True)
    if exact:
        rounded = np.append(text.str.fullmatch(_ROUNDED), False)[codes]
        table.refuse(rounded, column, "lost digits as a float: save the column as text")
    return codes, text.str.replace(_WHOLE_FLOAT, r"\1", regex=True)
