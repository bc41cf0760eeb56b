"""The one reader: a CSV, a Parquet file or a frame becomes a table that knows its origin."""

import csv
import dataclasses
import fnmatch
import lzma
import os
import re
import tarfile
import zipfile
import zlib
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path
from typing import NoReturn

import numpy as np
import pandas as pd
import pyarrow

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.files import PathLike, replacing
from jaxtrip.data.schema import tidy_header

Source = PathLike | pd.DataFrame

_PARQUET_SUFFIXES = (".parquet", ".pq")
_LINES_SEARCHED_FOR_HEADER = 50
_UNREADABLE = (
    ValueError,
    OSError,
    EOFError,
    ImportError,
    zlib.error,
    lzma.LZMAError,
    tarfile.TarError,
    zipfile.BadZipFile,
    pyarrow.ArrowException,
)


@dataclasses.dataclass(frozen=True, eq=False)
class Table:
    """Raw cells under tidied headers. The index holds the row numbers that messages quote."""

    name: str
    frame: pd.DataFrame

    def require(self, columns: Sequence[str]) -> None:
        present = list(self.frame.columns)
        if missing := [column for column in columns if column not in present]:
            raise JaxtripError(
                f"{self.name} has no column {', '.join(missing)} "
                f"(it has: {', '.join(present)[:300]})"
            )
        if twice := [column for column in columns if present.count(column) > 1]:
            raise JaxtripError(f"{self.name} has more than one column {twice[0]}")

    def find(self, names: Sequence[str]) -> str | None:
        """The first of `names` that is a column."""
        found = next((name for name in names if name in self.frame.columns), None)
        self.require([found] if found else [])
        return found

    def select(self, rows: np.ndarray) -> "Table":
        return dataclasses.replace(self, frame=self.frame.iloc[rows])

    def refuse(self, bad: pd.Series | np.ndarray, column: str, problem: str) -> None:
        """Stops at the first of the `bad` rows, if there is one."""
        rows = np.flatnonzero(bad)
        if len(rows):
            self.fail(int(rows[0]), column, problem, others=len(rows) - 1)

    def fail(self, row: int, column: str, problem: str, others: int = 0) -> NoReturn:
        cell = self.frame[column].iloc[row]
        shown = "the cell" if pd.isna(cell) or cell == "" else repr(str(cell)[:60])
        raise JaxtripError(
            f"{self.name}, row {self.frame.index[row]}, column {column}: {shown} {problem}"
            + (f" (and {others:,} more)" if others else "")
        )


def read_table(source: Source, expected: Sequence[str]) -> Table:
    """Reads `source`. In a CSV, the header is the first line with most of the `expected` names."""
    if isinstance(source, pd.DataFrame):
        name, frame = "the frame", source
    elif isinstance(source, str | os.PathLike):
        name, frame = str(source), _read_file(Path(source).expanduser(), expected)
    else:
        raise JaxtripError(f"data must be a path or a pandas frame, not {type(source).__name__}")
    frame = frame.set_axis([tidy_header(header) for header in frame.columns], axis="columns")
    frame = frame.loc[frame.notna().any(axis="columns").to_numpy()]
    if frame.empty:
        raise JaxtripError(f"{name} has no rows")
    return Table(name, frame)


def is_table_name(path: Path) -> bool:
    return bool(
        {*_PARQUET_SUFFIXES, ".csv", ".tsv", ".xlsx"} & {own.lower() for own in path.suffixes}
    )


def write_table(frame: pd.DataFrame, path: Path) -> None:
    """Writes Parquet or CSV, compressed or not, as the name says."""
    with replacing(path) as scratch:
        try:
            if path.suffix.lower() in _PARQUET_SUFFIXES:
                frame.to_parquet(scratch, index=False)
            else:
                frame.to_csv(scratch, index=False, lineterminator="\n")
        except (OSError, ImportError) as error:
            raise JaxtripError(f"cannot write {path}: {error}") from None


def _read_file(path: Path, expected: Sequence[str]) -> pd.DataFrame:
    if not path.is_file():
        raise JaxtripError(f"{path} {'is not a file' if path.exists() else 'does not exist'}")
    try:
        if path.suffix.lower() not in _PARQUET_SUFFIXES:
            return _read_csv(path, expected)
        # Nullable types, or one missing id would turn a column of long integers into floats.
        frame = pd.read_parquet(path, dtype_backend="numpy_nullable")
        if any(frame.index.names):
            frame = frame.reset_index(allow_duplicates=True)
        return frame.set_axis(pd.RangeIndex(1, len(frame) + 1))
    except pd.errors.EmptyDataError:
        raise JaxtripError(f"{path} is empty") from None
    except UnicodeDecodeError:
        raise JaxtripError(f"{path} is not UTF-8 text: save it as CSV in UTF-8") from None
    except _UNREADABLE as error:
        raise JaxtripError(f"cannot read {path}: {str(error).strip()}") from None


def _read_csv(path: Path, expected: Sequence[str]) -> pd.DataFrame:
    above, header = _find_header(path, expected)
    cells = pd.read_csv(
        path,
        sep=max(",;\t|", key=header.count),
        skiprows=above,
        header=None,  # As a plain row it fixes the width, so a longer row is an error.
        dtype="category",
        keep_default_na=False,  # NA is Namibia.
        na_values=[""],
        skip_blank_lines=False,
        skipinitialspace=True,
        low_memory=False,
    )
    cells.index += above + 1
    return cells.iloc[1:].set_axis(list(cells.iloc[0]), axis="columns")


def _find_header(path: Path, expected: Sequence[str]) -> tuple[int, str]:
    """The number of lines above the header, and the header."""
    lines = pd.read_csv(
        path,
        sep="\x1f",
        names=["line"],
        usecols=[0],
        dtype=str,
        quoting=csv.QUOTE_NONE,
        na_filter=False,
        skip_blank_lines=False,
        nrows=_LINES_SEARCHED_FOR_HEADER,
    )["line"]
    if not "".join(lines).strip():
        raise pd.errors.EmptyDataError
    above = _likeliest_header([re.split(r'[,;\t|"]', line) for line in lines], expected)
    return above, lines.iloc[above]


def _likeliest_header(rows: Iterable[Iterable[Hashable]], expected: Sequence[str]) -> int:
    """The first row with the most of the `expected` names. *_1 is any name that ends so."""
    tidied = ([tidy_header(cell) for cell in row] for row in rows)
    return int(np.argmax([sum(bool(fnmatch.filter(row, n)) for n in expected) for row in tidied]))
