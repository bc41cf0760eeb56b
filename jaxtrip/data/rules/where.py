"""Conditions on what is known of the items. They are parsed, and never evaluated as code."""

import functools
import math
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from jaxtrip.core.errors import FieldError, JaxtripError
from jaxtrip.core.text import category_key, find_name
from jaxtrip.data.io.cells import read_category

MAX_CONDITIONS, MAX_CHARACTERS = 32, 1000
_CONDITION = re.compile(r"([^<>=!]+)(<=|>=|!=|==?|<|>)([^<>=].*)", re.DOTALL)
_ORDERINGS: dict[str, Callable[[Any, Any], Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_CACHED_CONDITIONS = 64


class Facts:
    """The columns that a condition may name, each with a row for every item code."""

    def __init__(
        self, columns: Mapping[str, pd.Series], lists: Mapping[str, csr_array] | None = None
    ) -> None:
        """A column of floats holds numbers, and any other holds text.

        A column among the `lists` holds the possible entries, and its matrix is [item, entry].
        """
        self.columns, self.lists = dict(columns), dict(lists or {})
        self.passing = functools.lru_cache(_CACHED_CONDITIONS)(self._passing)
        self._spellings = functools.cache(self._spellings_of)

    def column_of(self, condition: str) -> str:
        """The one that it names."""
        return list(self.columns)[find_name(_parse(condition)[0], list(self.columns), "column")]

    def _passing(self, condition: str) -> np.ndarray:
        """Whether each item meets the condition. One whose value is missing never does."""
        try:
            name, (_, sign, value) = self.column_of(condition), _parse(condition)
            column = self.columns[name]
            if sign in _ORDERINGS:
                return _ORDERINGS[sign](_numbers_of(name, column), _number(name, value))
            if column.dtype.kind == "f":
                is_equal = column.isin([_number(name, part) for part in value.split("|")])
            else:
                is_equal = column.isin(self._texts_meant(name, value))
            if name in self.lists:
                has_any = self.lists[name] @ is_equal.to_numpy(np.float32) > 0
                return (np.diff(self.lists[name].indptr) > 0) & (has_any != (sign == "!="))
            return (column.notna() & (is_equal != (sign == "!="))).to_numpy()
        except JaxtripError as error:
            raise FieldError("where", f"{condition[:80]!r} cannot be applied: {error}") from None

    def _texts_meant(self, name: str, value: str) -> list[str]:
        """`value` is one of the column's, in any letter case, or several between bars."""
        spellings, found = self._spellings(name), []
        for part in [value] if category_key(value) in spellings else value.split("|"):
            text = read_category(_unquoted(part)) or part
            alike = spellings.get(category_key(part)) or spellings.get(category_key(text))
            if not alike:
                known = [names[0] for names in spellings.values()]
                alike = spellings[category_key(known[find_name(text, known, name)])]
            found += [text] if text in alike else alike
        return found

    def _spellings_of(self, name: str) -> dict[str, list[str]]:
        spellings: dict[str, list[str]] = {}
        for text in self.columns[name].dropna().unique().tolist():
            spellings.setdefault(category_key(text), []).append(text)
        return spellings


def _parse(condition: str) -> tuple[str, str, str]:
    if not (parts := _CONDITION.fullmatch(condition.strip())):
        raise JaxtripError(
            "write a column, one of = != < <= > >=, and a value. In a shell, put it in quotes"
        )
    return _unquoted(parts[1]), parts[2], _unquoted(parts[3])


def _unquoted(text: str) -> str:
    return re.sub(r"""^(['"])([^'"]*)\1$""", r"\2", text.strip())


def _number(name: str, text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if math.isnan(number):
        raise JaxtripError(
            f"{name} takes one number, such as 1234.5. Give each condition by itself"
        )
    return number


def _numbers_of(name: str, column: pd.Series) -> np.ndarray:
    """Digits that were kept as text, as codes are, may still be compared."""
    numbers = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    if len(texts := column[np.isnan(numbers)].dropna()):
        raise JaxtripError(f"{name} holds text, such as {texts.iloc[0]!r:.60}, and takes = or !=")
    return numbers
