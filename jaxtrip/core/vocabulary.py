"""The boundary between users' ids and row numbers."""

import dataclasses
import functools
from collections.abc import Iterable

import numpy as np
import pandas as pd

UNKNOWN = 0


@dataclasses.dataclass(frozen=True, eq=False)
class Vocabulary:
    """Numbers text values from 1. Anything else, a missing value included, is `UNKNOWN`."""

    values: pd.Index

    @classmethod
    def of(cls, values: Iterable[str]) -> "Vocabulary":
        return cls(pd.Index(list(values), dtype="str"))

    @classmethod
    def fit(cls, column: pd.Series) -> "Vocabulary":
        # Sorted, so that the numbering tells nothing of row order or of held-out frequencies.
        return cls.of(sorted(column.dropna().unique()))

    def extended(self, values: pd.Index) -> "Vocabulary":
        """With the new ones of `values` after its own."""
        return Vocabulary(self.values.append(values.difference(self.values)))

    def __len__(self) -> int:
        return len(self.values) + 1

    def encode(self, column: pd.Series | list[str | None]) -> np.ndarray:
        if isinstance(column, list):  # For a few values, pandas would take a hundred times as long.
            return np.array([self._rows.get(value, UNKNOWN) for value in column], np.int32)
        codes, distinct = pd.factorize(column)
        known = self.values.get_indexer(pd.Index(distinct, dtype="str")) + 1
        return np.append(known, UNKNOWN).astype(np.int32)[codes]

    def decode(self, codes: np.ndarray) -> np.ndarray:
        """The values, with None for `UNKNOWN`."""
        return self._values[codes]

    @functools.cached_property
    def as_numbers(self) -> tuple[np.ndarray, np.ndarray]:
        """Values that spell numbers, in rising order, and their codes."""
        numbers = self._values[1:].astype(float)
        return np.sort(numbers), np.argsort(numbers) + 1

    @functools.cached_property
    def _values(self) -> np.ndarray:
        return np.concatenate([np.array([None]), self.values.to_numpy(object)])

    @functools.cached_property
    def _rows(self) -> dict[str | None, int]:
        return {value: row for row, value in enumerate(self._values)}
