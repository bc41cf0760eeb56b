"""Stays in order, grouped into trips."""

import dataclasses
import functools

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from jaxtrip.core.errors import JaxtripError
from jaxtrip.data.columns import date_columns, text_column
from jaxtrip.data.schema import Schema
from jaxtrip.data.tables import Source, read_table


@dataclasses.dataclass(frozen=True, eq=False)
class Stays:
    """One row per stay, each trip's rows together and in order. A concealed item is missing."""

    schema: Schema
    frame: pd.DataFrame

    def __len__(self) -> int:
        return len(self.frame)

    @functools.cached_property
    def starts(self) -> np.ndarray:
        """The first row of each trip."""
        return np.flatnonzero(np.diff(self.frame[self.schema.trip].cat.codes, prepend=-1))

    @functools.cached_property
    def lengths(self) -> np.ndarray:
        return np.diff(self.starts, append=len(self))

    @functools.cached_property
    def trip_of_row(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.starts)), self.lengths)

    @functools.cached_property
    def positions(self) -> np.ndarray:
        """Each row's place in its trip, from 0."""
        return np.arange(len(self)) - self.starts[self.trip_of_row]

    @property
    def trip_ids(self) -> pd.Index:
        return pd.Index(self.frame[self.schema.trip].iloc[self.starts], dtype="str")

    @property
    def items(self) -> pd.Series:
        return self.frame[self.schema.item]

    @property
    def concealed(self) -> np.ndarray:
        return self.items.isna().to_numpy()

    def select(self, rows: np.ndarray) -> "Stays":
        return Stays(self.schema, self.frame.loc[rows].reset_index(drop=True))

    def followed_by(self, other: "Stays") -> "Stays":
        if len(shared := self.trip_ids.intersection(other.trip_ids)):
            raise JaxtripError(f"trip {shared[0]} is in both the train and the test data")
        columns = {
            name: union_categoricals([column, other.frame[name]])
            if isinstance(column.dtype, pd.CategoricalDtype)
            else pd.concat([column, other.frame[name]], ignore_index=True)
            for name, column in self.frame.items()
        }
        return Stays(self.schema, pd.DataFrame(columns))


def read_stays(source: Source, schema: Schema) -> Stays:
    """Reads, checks and orders a table. The result does not depend on the order of its rows."""
    table = read_table(source, schema.columns)
    table.require(schema.columns)
    ids = (schema.trip, schema.item)
    frame = pd.DataFrame(
        {name: text_column(table, name, required=True) for name in ids}
        | date_columns(table, schema.dates)
        | {name: text_column(table, name) for name in schema.categories}
    )
    for earlier, later in zip(schema.order, schema.order[1:], strict=False):
        table.refuse(frame[later] < frame[earlier], later, f"is before its {earlier}")
    if schema.concealed in frame[schema.item].cat.categories:
        frame[schema.item] = frame[schema.item].cat.remove_categories([schema.concealed])
    # Stays on the same dates go by their other columns, with a concealed one last.
    keys = [schema.trip, *schema.order, schema.item, *schema.categories]
    return Stays(schema, frame.sort_values(keys, na_position="last", ignore_index=True))
