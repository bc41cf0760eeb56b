"""Features that follow from the item, such as a city's country, and need not be in a request."""

import dataclasses

import numpy as np
import pandas as pd

from jaxtrip.core.numerics.sparse import count_pairs, top_per_row
from jaxtrip.core.vocabulary import UNKNOWN
from jaxtrip.trips.inputs.features import ITEM, FeatureSet

_AGREEMENT = 0.95
"""The least share of an item's further stays that have its commonest value."""


def with_implied_fields(features: FeatureSet, codes: np.ndarray) -> FeatureSet:
    """Names the fields that follow from the item in these encoded stays."""
    items, implied = codes[:, 0], list(features.implied)
    item_count = np.count_nonzero(np.bincount(items))
    for field, values in zip(features.fields, codes.T, strict=True):
        # One that is known of the next stay would give a target away, were it filled in.
        if field.kind in ("text", "quantile") and field.name not in (
            ITEM,
            *implied,
            *features.following,
        ):
            agreeing = np.count_nonzero(commonest_by_item(items, values)[items] == values)
            if agreeing - item_count > _AGREEMENT * (len(items) - item_count):
                implied.append(field.name)
    return dataclasses.replace(features, implied=tuple(implied))


def column_of(features: FeatureSet, name: str) -> str:
    """Where the stay table has an implied field."""
    return "region" if name == features.region else name


def implied_codes(
    features: FeatureSet, name: str, stay_table: pd.DataFrame, item_count: int
) -> np.ndarray:
    """Each item's code of an implied field."""
    values = stay_table[column_of(features, name)].to_numpy()
    commonest = commonest_by_item(stay_table["item"].to_numpy(), values)
    return np.pad(commonest, (0, item_count - len(commonest)), constant_values=UNKNOWN)


def commonest_by_item(items: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Each item's commonest value, or `UNKNOWN` for one that does not occur."""
    shape = items.max() + 1, values.max() + 1
    top = top_per_row(count_pairs(items, values, shape), 1).tocoo()
    commonest = np.full(shape[0], UNKNOWN, np.int32)
    commonest[top.row] = top.col
    return commonest
