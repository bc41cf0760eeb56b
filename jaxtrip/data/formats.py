"""Files as frames of raw cells, indexed by the row numbers that their users see."""

import csv
import fnmatch
import functools
import io
import itertools
import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import webencodings
from pandas.io.common import get_handle

from jaxtrip.core.extras import needing
from jaxtrip.data import limits
from jaxtrip.data.schema import tidy_header

_ROWS_SEARCHED_FOR_HEADER = 50
_CHUNK_BYTES, _CELLS_AT_ONCE = 1 << 18, 1 << 21
_SEPARATORS = "\t;|,"
"""In order of preference: a comma is the likeliest to be a mere part of a header."""
_EXCEL_DIGITS = 15


def read_parquet(path: Path, expected: Sequence[str]) -> pd.DataFrame:
    # Nullable types, or one missing id would turn a column of long integers into floats.
    frame = pd.read_parquet(path, dtype_backend="numpy_nullable")
    if any(frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1))


def read_excel(path: Path, expected: Sequence[str]) -> pd.DataFrame:
    """The first sheet with the most of the `expected` columns."""
    with needing("excel", "reading .xlsx"):
        options: dict[str, Any] = {"header": None, "dtype": object, "na_filter": False}
        sheets = pd.read_excel(path, sheet_name=None, engine="calamine", **options).values()
    found = [
        (own, _matches(own.to_numpy()[:_ROWS_SEARCHED_FOR_HEADER], expected)) for own in sheets
    ]
    if not (found := [own for own in found if own[1]]):
        raise pd.errors.EmptyDataError
    cells, matches = max(found, key=lambda own: max(own[1]))
    above = int(np.argmax(matches))
    return _under_header(cells[above:].map(_excel_cell), above)


def read_csv(path: Path, expected: Sequence[str]) -> pd.DataFrame:
    with get_handle(path, "rb", compression="infer", is_text=False) as file:
        chunks = iter(functools.partial(file.handle.read, _CHUNK_BYTES), b"")
        text, start = _within_limit(webencodings.iter_decode(chunks, "utf-8", "strict")[0]), ""
        for chunk in text:
            start += chunk
            if max(map(start.count, "\r\n")) > _ROWS_SEARCHED_FOR_HEADER:
                break
        if not start.strip():
            raise pd.errors.EmptyDataError
        lines = re.split(r"\r\n?|\n", start, maxsplit=_ROWS_SEARCHED_FOR_HEADER)[
            :_ROWS_SEARCHED_FOR_HEADER
        ]
        words = (re.split(f'[{_SEPARATORS}"]', line, maxsplit=3 * limits.COLUMNS) for line in lines)
        above, sniffer = int(np.argmax(_matches(words, expected))), csv.Sniffer()
        sniffer.preferred = list(_SEPARATORS)
        separator = sniffer.sniff(lines[above][:2000] + ",", _SEPARATORS).delimiter
        require_few_columns(lines[above].count(separator) + 1)
        # Blank in place of the title, whose quotes might not close, to keep the lines' numbers.
        start = "\n" * above + (
            re.split(r"\r\n?|\n", start, maxsplit=above)[-1] if above else start
        )
        width = len(
            next(
                csv.reader(
                    io.StringIO(start[above:], newline=""),
                    delimiter=separator,
                    skipinitialspace=True,
                )
            )
        )
        parts = pd.read_csv(  # type: ignore[call-overload]
            _Stream(itertools.chain([start], text)),
            sep=separator,
            skiprows=above,
            names=range(width + 1),  # The parser lets a part's first row be too long, unnoticed.
            dtype="str",
            keep_default_na=False,  # NA is Namibia.
            na_values=[""],
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
            chunksize=max(_CELLS_AT_ONCE // (width + 1), 2),
        )
        cells = pd.concat(parts, ignore_index=True)
    if (row := cells.pop(width).first_valid_index()) is not None:
        raise ValueError(f"row {above + 1 + row} has more cells than the header's {width}")
    return _under_header(cells, above)


def require_few_columns(count: int) -> None:
    if count > limits.COLUMNS:
        raise ValueError(f"it has {count:,} columns, and the limit is {limits.COLUMNS:,}")


class _Stream:
    """Chunks of text, as a file for pandas."""

    def __init__(self, chunks: Iterator[str]) -> None:
        self._chunks = chunks

    def read(self, size: int = -1) -> str:
        return next(self._chunks, "")

    def __iter__(self) -> Iterator[str]:
        return self._chunks


def _within_limit(chunks: Iterable[str]) -> Iterator[str]:
    """Stops at an endless line before it fills the memory."""
    length = 0
    for chunk in chunks:
        end = max(chunk.rfind("\n"), chunk.rfind("\r"))
        length = length + len(chunk) if end < 0 else len(chunk) - end
        if length > limits.LINE_CHARACTERS:
            raise ValueError(f"a line is past the limit of {limits.LINE_CHARACTERS:,} characters")
        if "\0" in chunk:  # The parser would silently end a cell there.
            raise ValueError("it holds zero bytes, so it is not text")
        yield chunk


def _matches(rows: Iterable[Iterable[Hashable]], expected: Sequence[str]) -> list[int]:
    """How many of the `expected` names each row has. *_1 is any name that ends so."""
    tidied = ([tidy_header(cell) for cell in row] for row in rows)
    return [sum(n in row or bool(fnmatch.filter(row, n)) for n in expected) for row in tidied]


def _under_header(cells: pd.DataFrame, above: int) -> pd.DataFrame:
    numbered = cells.set_axis(pd.RangeIndex(above + 1, above + 1 + len(cells)))
    return numbered.iloc[1:].set_axis(list(cells.iloc[0]), axis="columns")


def _excel_cell(cell: Any) -> str | None:
    """As Excel would show it, which for a long number tells that it has been rounded."""
    if isinstance(cell, int | float) and abs(cell) >= 10**_EXCEL_DIGITS:
        return f"{cell:.{_EXCEL_DIGITS - 1}E}"
    return str(cell) or None
