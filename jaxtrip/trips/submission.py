"""The challenge's submission and ground-truth files, and the score of one against the other."""

import itertools
from typing import Any

import numpy as np
import pandas as pd

from jaxtrip.core import metrics
from jaxtrip.core.errors import JaxtripError
from jaxtrip.data import challenge
from jaxtrip.data.columns import text_column
from jaxtrip.data.schema import BOOKINGS, SESSIONS, Schema
from jaxtrip.data.tables import Source, Table, read_table


def as_submission(recommendations: pd.DataFrame) -> pd.DataFrame:
    """`Recommender.recommend`'s result with one row per trip: id, city_id_1, ..., city_id_k."""
    trip, _, item, _ = recommendations.columns
    wide = (
        recommendations.set_index([trip, "rank"])[item]
        .unstack(sort=False)
        .sort_index(axis="columns")
    )
    return wide.add_prefix(f"{item}_").rename_axis(columns=None).reset_index()


def read_truth(source: Source, schema: Schema) -> pd.Series:
    """The right item, by trip id."""
    table = read_table(challenge.file_or_part(source, challenge.TRUTH), (schema.trip, schema.item))
    table.require((schema.trip, schema.item))
    items = text_column(table, schema.item, required=True)
    table.refuse(items == schema.concealed, schema.item, "marks a concealed stay, not an answer")
    return items.astype("str").set_axis(_trip_ids(table, schema))


def score(predictions: Source, truth: Source) -> dict[str, Any]:
    """Scores every trip of the truth. One that has no prediction is a miss."""
    table = read_table(predictions, (f"{BOOKINGS.item}_1", "*_1"))
    schema = _schema_of(table)
    answers = read_truth(truth, schema)
    names = (f"{schema.item}_{place}" for place in itertools.count(1))
    columns = list(itertools.takewhile(table.frame.columns.__contains__, names))
    table.require((schema.trip, *(columns or [f"{schema.item}_1"])))
    rows = _trip_ids(table, schema).get_indexer(answers.index)
    if (rows < 0).all():
        raise JaxtripError(f"{table.name} has no {schema.trip} in common with the truth")
    lists = np.stack([text_column(table, name).to_numpy(object) for name in columns], axis=1)
    ranks = np.where(
        rows < 0, metrics.MISS, metrics.ranks_in(lists[rows], answers.to_numpy(object))
    )
    return vars(metrics.summarise(ranks)) | {
        "k": len(columns),
        "without_prediction": int((rows < 0).sum()),
        "without_truth": len(lists) - int((rows >= 0).sum()),
    }


def _schema_of(predictions: Table) -> Schema:
    """The challenge's if its columns are there, and otherwise ID, ITEM_1, ITEM_2, ..."""
    names = list(predictions.frame.columns)
    firsts = [place for place, name in enumerate(names) if place and name.endswith("_1")]
    if f"{BOOKINGS.item}_1" in names or not firsts:
        return BOOKINGS
    trip = SESSIONS.trip if SESSIONS.trip in names else names[firsts[0] - 1]
    return Schema(trip, names[firsts[0]].removesuffix("_1"))


def _trip_ids(table: Table, schema: Schema) -> pd.Index:
    ids = text_column(table, schema.trip, required=True)
    table.refuse(ids.duplicated(), schema.trip, "occurs more than once")
    return pd.Index(ids, dtype="str")
