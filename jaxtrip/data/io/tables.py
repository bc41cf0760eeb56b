"""The one reader: a file or a frame becomes a table that knows its origin."""

import collections
import dataclasses
import os
import reprlib
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn, Protocol, SupportsInt

import numpy as np
import pandas as pd
import pyarrow as pa

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.files import PathLike
from jaxtrip.core.progress import log, report_count
from jaxtrip.data.io import formats
from jaxtrip.data.io.headers import Wanted, tidy_header
from jaxtrip.data.io.options import ColumnFormats, Conventions, current_options


class ArrowTable(Protocol):
    """A table of pyarrow, polars or any other library that exports Arrow's format."""

    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...


Source = PathLike | pd.DataFrame | ArrowTable


@dataclasses.dataclass(frozen=True, eq=False)
class Table:
    """Raw cells under tidy headers. The index holds the row numbers that messages quote."""

    name: str
    frame: pd.DataFrame
    conventions: Conventions = dataclasses.field(default_factory=Conventions)
    source: Source | None = None
    headers: Sequence[str] = ()
    """Of every column of the source, loaded or not."""
    separator: str = ""
    formats: ColumnFormats = dataclasses.field(default_factory=dict)
    """What has been decided for each column so far."""
    set_aside: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    """The number of rows that have been set aside so far, by reason."""

    def require(self, columns: Sequence[str], hint: str = "") -> None:
        """Stops unless each of `columns` is there exactly once."""
        present = list(self.frame.columns)
        if missing := ", ".join(column for column in columns if column not in present):
            self.lacks(missing, hint)
        if twice := [column for column in columns if present.count(column) > 1]:
            raise JaxtripError(f"{self.name} has more than one column {twice[0]}")

    def lacks(self, column: str, hint: str = "") -> NoReturn:
        """Raises an error that lists the columns that there are."""
        headers = ", ".join(self.headers)[:300]
        if len(self.headers) == 1 and self.separator:
            hint = ": name its --separator"
        raise JaxtripError(f"{self.name} has no column {column} (it has: {headers}){hint}")

    def find(self, names: Sequence[str]) -> str | None:
        """The first of `names` that is a column."""
        found = next((name for name in names if name in self.frame.columns), None)
        self.require([found] if found else [])
        return found

    def select(self, rows: np.ndarray) -> "Table":
        """The same table with only some rows, given by position or as a mask."""
        return dataclasses.replace(self, frame=self.frame.iloc[rows])

    def count_set_aside(self, reason: str, rows: SupportsInt, what: str) -> None:
        """Records and reports rows that are not used. `what` follows "set aside 3"."""
        self.set_aside.update({reason: int(rows)} if int(rows) else {})
        report_count(rows, f"set aside %s {what}")

    def remembered(self, column: str, matter: str) -> str | None:
        """What was decided for this column of the training data."""
        return self.conventions.formats.get(column, {}).get(matter)

    def decide(self, column: str, matter: str, choice: str) -> None:
        """Records a decision, to show it and to store it with the run."""
        self.formats.setdefault(column, {})[matter] = choice
        if self.remembered(column, matter) not in (None, choice):
            log.info("%s has the %s %r, unlike the training data", column, matter, choice)

    def refuse(self, bad: pd.Series | np.ndarray, column: str, problem: str) -> None:
        """Stops at the first of the `bad` rows, if there is one."""
        if len(rows := np.flatnonzero(bad)):
            self.fail(int(rows[0]), column, problem, others=len(rows) - 1)

    def fail(self, row: int, column: str, problem: str, others: int = 0) -> NoReturn:
        """Raises an error that quotes the cell in this row, given by position."""
        cell = self.frame[column].iloc[row]
        shown = "the cell" if pd.isna(cell) is True or str(cell) == "" else repr(str(cell)[:60])
        where = f"{self.name}, row {self.frame.index[row]}, column {column}"
        raise JaxtripError(
            f"{where}: {shown} {problem}" + (f" (and {others:,} more)" if others else "")
        )


def read_table(source: Source, wanted: Wanted, conventions: Conventions | None = None) -> Table:
    """Loads the wanted columns of `source`, without the rows that are empty in all of them."""
    name = str(source) if isinstance(source, str | os.PathLike) else "the frame"
    frame, headers, title_rows, separator = read_raw(source, wanted, name)
    frame = frame.set_axis(list(map(tidy_header, frame.columns)), axis="columns")
    is_blank = np.ones(len(frame), bool)
    for _, cells in frame.items():
        is_blank &= cells.isna().to_numpy()
    if is_blank.all() and len(frame.columns):
        raise JaxtripError(f"{name} has no rows")
    tidy = [name for name in map(tidy_header, headers) if name]
    frame = frame[~is_blank] if is_blank.any() else frame
    table = Table(name, frame, conventions or Conventions(), source, tidy, separator)
    if len(frame.columns):
        table.count_set_aside("above_header", title_rows, "rows above the header")
        table.count_set_aside("empty", is_blank.sum(), "empty rows")
    return table


def read_raw(source: Source, wanted: Wanted, name: str = "") -> formats.RawTable:
    """The cells as the source has them. Any library's error becomes one message."""
    if isinstance(source, str | os.PathLike) and not Path(source).expanduser().exists():
        raise JaxtripError(f"{source} does not exist")
    try:
        if isinstance(source, str | os.PathLike):
            return formats.read_file(Path(source).expanduser(), wanted)
        if isinstance(source, pd.DataFrame):
            levels = [n for n in source.index.names if isinstance(n, str) and n not in source]
            source = source.assign(**{n: source.index.get_level_values(n) for n in levels})
            return formats.RawTable(source.iloc[:, wanted.among(source)], list(source))
        if hasattr(source, "__arrow_c_stream__"):
            table = pa.table(source)
            names = table.column_names
            return formats.from_arrow(table.select(wanted.among(names)), names)
    except (JaxtripError, MemoryError):
        raise
    except UnicodeError:
        # The flag is shown with the file's name, lest it garble the command's other files.
        problem = f"is not {current_options().encoding_of(Path(name)).upper()} text"
        remedy = f"name its encoding, as in --encoding={Path(name).name}:cp1252"
        raise JaxtripError(f"{name} {problem}: {remedy}") from None
    except Exception as error:  # Each format and compression has errors of its own.
        raise JaxtripError(f"cannot read {name}: {str(error).strip()[:300]}") from None
    kinds = "a path, or a frame of pandas, polars or pyarrow"
    raise JaxtripError(f"a table must be {kinds}, not {reprlib.repr(source)}")
