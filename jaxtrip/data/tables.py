"""The one reader: a file or a frame becomes a table that knows its origin."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import numpy as np
import pandas as pd

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.files import PathLike
from jaxtrip.data import formats
from jaxtrip.data.schema import tidy_header

Source = PathLike | pd.DataFrame

PARQUET, EXCEL = (".parquet", ".pq"), (".xlsx",)
FORMULA = r"[=@]|[+-].*[^\w.-]"
"""How text begins that a spreadsheet would run. -5 and -a7_x are only ids."""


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
    """Reads `source`. The header is the first row with the most of the `expected` names."""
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


def _read_file(path: Path, expected: Sequence[str]) -> pd.DataFrame:
    if not path.is_file():
        raise JaxtripError(f"{path} {'is not a file' if path.exists() else 'does not exist'}")
    readers = dict.fromkeys(PARQUET, formats.read_parquet) | dict.fromkeys(
        EXCEL, formats.read_excel
    )
    try:
        frame = readers.get(path.suffix.lower(), formats.read_csv)(path, expected)
        formats.require_few_columns(frame.shape[1])
    except (JaxtripError, MemoryError):
        raise
    except pd.errors.EmptyDataError:
        raise JaxtripError(f"{path} is empty") from None
    except UnicodeDecodeError:
        raise JaxtripError(f"{path} is not UTF-8 text: save it as CSV in UTF-8") from None
    except Exception as error:  # Each format and compression has errors of its own.
        raise JaxtripError(f"cannot read {path}: {str(error).strip()}") from None
    return frame
