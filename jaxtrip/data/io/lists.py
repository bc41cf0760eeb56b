"""Cells that list several entries, such as a hotel's amenities or the hotels that were shown."""

import ast
import csv
import json
import re

import numpy as np
import pandas as pd

from jaxtrip.data.io.cells import read_category
from jaxtrip.data.io.tables import Table

_BRACKETS = ("[]", "()", "{}")
_TOKEN = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^,'"]+""")


def list_column(table: Table, column: str) -> tuple[np.ndarray, Table]:
    """How many entries each cell lists, and a table of all the entries in order.

    A cell is a list, or one as JSON, Python, NumPy or PostgreSQL print it, or entries between
    bars, semicolons or commas.
    """
    lists, cells = [], table.frame[column].astype(object).to_numpy()
    mark = _separator([cell for cell in cells if isinstance(cell, str) and cell[:1] not in "[{"])
    for row, cell in enumerate(cells):
        try:
            entries = _entries(cell.strip(), mark) if isinstance(cell, str) else np.ravel([cell])
        except (ValueError, SyntaxError, TypeError, RecursionError, csv.Error):
            table.fail(row, column, 'is not a list such as ["a", "b"] or a|b')
        lists.append([entry for entry in entries if read_category(str(entry)) is not None])
    lengths = np.array([len(entries) for entries in lists], int)
    flat = pd.Series([entry for entries in lists for entry in entries], dtype=object)
    flat.index = table.frame.index.repeat(lengths)
    return lengths, Table(table.name, flat.to_frame(column))


def _separator(cells: list[str]) -> str:
    """A bar if there is any. Semicolons and commas also occur within entries: the commoner wins."""
    counts = {mark: sum(mark in cell for cell in cells) for mark in "|;,"}
    return "|" if counts["|"] else max(";,", key=counts.__getitem__)


def _entries(text: str, mark: str) -> list[object]:
    inner = text[1:-1]
    if text[:1] + text[-1:] not in _BRACKETS:
        if text.startswith(("[", "{")):
            raise ValueError("It was cut short.")
        return [] if text == "set()" else _split(text, mark)
    if re.search(r"\s\.\.\.\s", text):
        raise ValueError("NumPy has left out the middle of a long array.")
    if re.match(r"""\{\s*(['"]).*?\1\s*:""", text):
        raise ValueError("It is a dict, whose values may say that an entry is absent.")
    if not re.search(r"""(^|,)\s*['"]""", inner):
        is_array = "," not in inner and all(re.search(r"\d", word) for word in inner.split())
        return [*inner.split()] if is_array else _split(inner, ",")
    if text[0] == "{" and not inner.startswith("'"):  # PostgreSQL quotes only what it must.
        return [*next(csv.reader([inner], escapechar="\\", skipinitialspace=True))]
    tokens = _TOKEN.findall(inner)
    if "".join(tokens).replace(",", "") != inner.replace(",", ""):
        raise ValueError("A quote is not closed.")
    parsers = {'"': lambda token: json.loads(token, strict=False), "'": ast.literal_eval}
    return [parsers.get(token[0], str)(token) for token in tokens]


def _split(text: str, mark: str) -> list[object]:
    lines = text.splitlines()
    if mark == "|":
        return [entry for line in lines for entry in line.split(mark)]
    return [e for line in csv.reader(lines, delimiter=mark, skipinitialspace=True) for e in line]
