"""Finds our header: under a title, behind any separator, and on any sheet."""

import csv
import dataclasses
import fnmatch
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from jaxtrip.core.progress import log
from jaxtrip.data.io import limits
from jaxtrip.data.io.options import current_options

HEADER_ROWS = 50
_MAIN_COLUMNS = 3
"""A session, an order and an item: a sheet with as many expected columns may hold data."""
_VALUE = re.compile(r"-?\d[\d.:TZ/ -]*")
"""A number or a date, which a header seldom has."""
_Rows = Sequence[Sequence[object]]


def tidy_header(header: object) -> str:
    """The name by which a column is known: " City-ID" is city_id."""
    return re.sub(r"[\s-]+", "_", str(header).strip().lower())


class Header(NamedTuple):
    """The names of a table's columns, and where they stand."""

    names: list[str]
    end: int
    """The number of rows or lines before the data."""
    title_rows: int
    is_padded: bool = False
    """Whether a space follows each separator."""


@dataclasses.dataclass(frozen=True)
class Wanted:
    """The columns to load, by tidy names in which a leading * stands for anything."""

    expected: Sequence[str]
    """The header is the first row with the most of these."""
    optional: Sequence[str] = ()
    is_main: bool = True
    """Whether --header and --sheet are meant for it, as they are not for a catalogue or a truth."""

    def among(self, headers: Iterable[object]) -> list[int]:
        """The indices of the headers to load."""
        names = list(map(tidy_header, headers))
        if len(names) > limits.COLUMNS:
            raise ValueError(f"it has {len(names):,} columns, and the limit is {limits.COLUMNS:,}")
        found = _matching(names, (*self.expected, *self.optional))
        return [index for index, name in enumerate(names) if name in found]

    def choose_sheet(self, heads: Mapping[str, _Rows]) -> str:
        """The sheet with the most expected columns. The others are named on screen."""
        scores = {name: max(map(self._score, rows)) for name, rows in heads.items()}
        enough = min(
            max(scores.values(), default=0), _MAIN_COLUMNS if self.is_main else limits.COLUMNS
        )
        best = [name for name, score in scores.items() if score >= enough]
        if self.is_main and (given := current_options().sheet):
            best = [name for name in heads if name.lower() == given.lower()]
        if len(best) != 1:
            sheets = ", ".join(map(repr, best or heads)) or "all empty"
            remedy = "choose one with --sheet" if self.is_main else "save one as a file by itself"
            raise ValueError(f"its sheets are {sheets}: {remedy}")
        if others := [repr(name) for name in heads if name != best[0]]:
            log.info("read the sheet %r, and left out %s", best[0], ", ".join(others))
        return best[0]

    def find_header(self, rows: _Rows) -> Header:
        """Among a table's first rows."""
        filled = [n for n, row in enumerate(rows) if "".join(map(str, row)).strip()] or [0]
        at, given = max(filled, key=lambda n: self._score(rows[n])), current_options().header
        score, names = self._score(rows[at]), list(map(str, rows[at]))
        is_weak = score < (2 if self.is_main else 1)
        # With a separator that is not known yet, the whole row is one cell.
        words = names if len(names) > 1 else re.split(r"[:\s]+", "".join(names))
        has_values = any(map(_VALUE.fullmatch, words))
        if given and (is_weak or (has_values and self.is_main)):
            if len(given) != (width := len(rows[filled[0]])):
                raise ValueError(f"--header has {len(given)} names for {width} cells")
            return Header(list(given), filled[0], 0)
        if given and self.is_main:
            log.info("--header is not used, since the file has one")
        if has_values and is_weak:
            hint = " and the separator with --separator" if len(names) == 1 else ""
            raise ValueError(f"it has no header: name its columns with --header=a,b,c{hint}")
        return Header(names, at + 1, filled.index(at))

    def find_separator(self, text: str) -> tuple[str, Header]:
        """The separator that shows the most expected columns or, with none, the most cells."""
        if "\0" in text[:4]:
            raise UnicodeError
        lines = re.split(r"\r\n?|\n", text, maxsplit=HEADER_ROWS)[:HEADER_ROWS]
        given = [current_options().separator] if current_options().separator else []
        separators = given if given and self.is_main else [*given, *"\t;|,"]
        split = {mark: [_cells(line, mark) for line in lines] for mark in separators}
        first_filled = next((n for n, line in enumerate(lines) if line.strip()), 0)

        def merit(mark: str) -> tuple[int, int]:
            return max(map(self._score, split[mark])), len(split[mark][first_filled])

        mark = max(split, key=merit)
        header = self.find_header(split[mark])
        # A separator at the end of each row, or only of the header, adds no column.
        names, row = header.names, next(filter(any, split[mark][header.end : -1]), header.names)
        if not "".join(names[len(row) :] + row[len(names) :]).strip():
            names = [*names, *[""] * len(row)][: len(row)]
        is_padded = f"{mark} " in lines[header.end - 1] and f'{mark} "' in text
        return mark, header._replace(names=names, is_padded=is_padded)

    def _score(self, row: Sequence[object]) -> int:
        return len(_matching([tidy_header(cell) for cell in row[: limits.COLUMNS]], self.expected))


def _matching(names: list[str], patterns: Sequence[str]) -> set[str]:
    by_ending = (fnmatch.filter(names, pattern) for pattern in patterns if pattern.startswith("*"))
    return set(names).intersection(patterns).union(*by_ending)


def _cells(line: str, separator: str) -> list[str]:
    stand_in = line[:100_000].replace(separator, "\x1f")
    return next(csv.reader([stand_in], delimiter="\x1f", skipinitialspace=True))
