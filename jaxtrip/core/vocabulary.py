"""The boundary between users' ids and row numbers."""

import dataclasses
import functools
from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute

from jaxtrip.core.dtypes import TEXT
from jaxtrip.core.text import category_key

UNKNOWN = 0
_FEW = 10


@dataclasses.dataclass(frozen=True, eq=False)
class Vocabulary:
    """Numbers text values from 1. Anything else, a missing value included, is `UNKNOWN`."""

    values: pd.Index

    @classmethod
    def of(cls, values: Iterable[str]) -> "Vocabulary":
        """Numbers distinct values in the order given."""
        return cls(pd.Index(list(values), dtype=TEXT))

    @classmethod
    def fit(cls, column: pd.Series) -> "Vocabulary":
        """Numbers a column's values in sorted order, which tells nothing of their frequency."""
        return cls(pd.Index(column.unique()).dropna().astype(TEXT).sort_values().rename(None))

    def extended(self, values: pd.Index) -> "Vocabulary":
        """A copy with the new ones of `values` appended, so that known values keep their codes."""
        return Vocabulary(self.values.append(values.difference(self.values)))

    def __len__(self) -> int:
        return len(self.values) + 1

    def __contains__(self, value: object) -> bool:
        return value in self._codes

    def encode(self, column: pd.Series | list[str | None] | np.ndarray) -> np.ndarray:
        """The code of each value."""
        if not isinstance(column, pd.Series):  # For a few values, pandas takes far longer.
            return np.array([self._codes.get(value, UNKNOWN) for value in column], np.int32)
        if isinstance(column.dtype, pd.CategoricalDtype) and len(column) > len(self):
            codes, distinct = column.array.codes, column.dtype.categories
        else:
            codes, distinct = pd.factorize(column)
        return np.append(self._codes_of(pd.Index(distinct, dtype=TEXT)), np.int32(UNKNOWN))[codes]

    def decode(self, codes: np.ndarray) -> np.ndarray:
        """The values, with None for `UNKNOWN`."""
        return self._values[codes]

    @functools.cached_property
    def as_numbers(self) -> tuple[np.ndarray, np.ndarray]:
        """Values that spell numbers, in rising order, and their codes."""
        numbers = self._values[1:].astype(float)
        return np.sort(numbers), np.argsort(numbers) + 1

    @functools.cached_property
    def by_category_key(self) -> dict[str, str]:
        """Its spelling of each category."""
        return {category_key(value): value for value in self._values[:0:-1]}

    def _codes_of(self, distinct: pd.Index) -> np.ndarray:
        if _FEW * len(distinct) < len(self):  # pandas keeps its table of them for the next call.
            return (self.values.get_indexer(distinct) + 1).astype(np.int32)
        if distinct.equals(self.values):
            return np.arange(1, len(self), dtype=np.int32)
        places = pyarrow.compute.index_in(pa.array(distinct), pa.array(self.values))
        return np.asarray(places.fill_null(-1), np.int32) + 1

    @functools.cached_property
    def _values(self) -> np.ndarray:
        return np.concatenate([np.array([None]), self.values.to_numpy(object)])

    @functools.cached_property
    def _codes(self) -> dict[str | None, int]:
        return {value: code for code, value in enumerate(self._values)}
