"""The boundary between users' ids and row numbers."""

import dataclasses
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

    def __len__(self) -> int:
        return len(self.values) + 1

    def encode(self, column: pd.Series) -> np.ndarray:
        codes, distinct = pd.factorize(column)
        known = self.values.get_indexer(pd.Index(distinct, dtype="str")) + 1
        return np.append(known, UNKNOWN).astype(np.int32)[codes]

    def decode(self, codes: np.ndarray) -> np.ndarray:
        """The values, with None for `UNKNOWN`."""
        return np.concatenate([np.array([None]), self.values.to_numpy(object)])[codes]
