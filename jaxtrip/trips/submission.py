"""The challenge's submission and ground-truth files, and the score of one against the other."""

import dataclasses
import itertools
from typing import TypedDict

import numpy as np
import pandas as pd

from jaxtrip.core.dtypes import TEXT
from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.numerics import metrics
from jaxtrip.core.ranked_lists import to_wide
from jaxtrip.core.vocabulary import Vocabulary
from jaxtrip.data import challenge
from jaxtrip.data.io.cells import id_column
from jaxtrip.data.io.headers import Wanted
from jaxtrip.data.io.tables import Source, Table, read_table
from jaxtrip.data.schema import BOOKINGS, SESSIONS, Schema


class SubmissionScores(TypedDict):
    """What `score` returns."""

    targets: int
    accuracy: float
    interval: tuple[float, float]
    mrr: float
    ndcg: float
    k: int
    without_prediction: int
    without_truth: int


def as_submission(recommendations: pd.DataFrame) -> pd.DataFrame:
    """Turns recommendations into the challenge's layout, with one row per trip.

    Args:
        recommendations: The result of `Recommender.recommend`.

    Returns:
        The trip's id and its k cities, under the names that the data has for them. A list that
        the rules left short ends in blanks.

    Example:
        >>> list(jaxtrip.as_submission(model.recommend(world.test, k=2)).columns)
        ['utrip_id', 'city_id_1', 'city_id_2']
    """
    if not _is_recommendations(recommendations):
        raise JaxtripError("as_submission takes the frame that Recommender.recommend returns")
    trip, _, item, _ = recommendations.columns
    if not recommendations.attrs.get("short_lists"):
        return to_wide(recommendations, item, recommendations["rank"].max())
    # Blanks would turn whole numbers into floats.
    table = recommendations.astype({item: "Int64"} if recommendations[item].dtype == int else {})
    wide = to_wide(table, item, table.attrs["k"]).set_index(trip)
    trips = pd.Index([*wide.index, *table.attrs["empty_lists"]], name=trip)
    return wide.reindex(trips.sort_values(key=lambda ids: ids.astype(TEXT))).reset_index()


def score(predictions: Source, truth: Source) -> SubmissionScores:
    """Scores a submission. A trip of the truth that has no prediction is a miss.

    Args:
        predictions: A frame or file in the layout of `as_submission`, or the result of
            `Recommender.recommend`.
        truth: A frame or file with each trip's id and right city, or the challenge's folder.

    Returns:
        A dict of `accuracy` with its 95% `interval`, `mrr`, `ndcg`, `k`, and the numbers of
        `targets`, of trips `without_prediction` and of predictions `without_truth`.

    Example:
        >>> submission = jaxtrip.as_submission(model.recommend(world.test))
        >>> jaxtrip.score(submission, world.truth)["without_prediction"]
        0
    """
    if isinstance(predictions, pd.DataFrame) and _is_recommendations(predictions):
        predictions = as_submission(predictions)
    table = read_table(predictions, Wanted((f"{BOOKINGS.item}_1", "*_1"), optional=["*"]))
    schema = _schema_of(table)
    targets = read_truth(truth, schema)
    names = (f"{schema.item}_{rank}" for rank in itertools.count(1))
    columns = list(itertools.takewhile(lambda name: name in table.frame, names))
    table.require((schema.trip, *(columns or [f"{schema.item}_1"])))
    rows = _trip_ids(table, schema).get_indexer(targets.index)
    if (rows < 0).all():
        raise JaxtripError(f"{table.name} has no {schema.trip} in common with the truth")
    lists = np.stack([id_column(table, name).to_numpy(object) for name in columns], axis=1)
    ranks = metrics.ranks_in(lists[rows], targets.to_numpy(object))
    scores = metrics.summarise(np.where(rows < 0, metrics.MISS, ranks))
    return SubmissionScores(
        **dataclasses.asdict(scores),  # type: ignore[typeddict-item]
        k=len(columns),
        without_prediction=int((rows < 0).sum()),
        without_truth=len(lists) - int((rows >= 0).sum()),
    )


def read_truth(source: Source, schema: Schema, known: Vocabulary | None = None) -> pd.Series:
    """The right item, by trip id."""
    wanted = Wanted((schema.trip, schema.item), is_main=False)
    table = read_table(challenge.file_or_part(source, challenge.TRUTH), wanted)
    table.require((schema.trip, schema.item))
    items = id_column(table, schema.item, known, required=True)
    if (items == schema.concealed).all() and schema.concealed not in (known or ()):
        table.fail(0, schema.item, "marks a concealed stay, not an answer")
    return items.astype(TEXT).set_axis(_trip_ids(table, schema))


def _is_recommendations(table: object) -> bool:
    return isinstance(table, pd.DataFrame) and list(table.columns[1::2]) == ["rank", "probability"]


def _schema_of(predictions: Table) -> Schema:
    """The challenge's if its columns are there, and otherwise ID, ITEM_1, ITEM_2, ..."""
    names = list(predictions.frame.columns)
    firsts = [index for index, name in enumerate(names) if index and name.endswith("_1")]
    if f"{BOOKINGS.item}_1" in names or not firsts:
        return BOOKINGS
    trip = SESSIONS.trip if SESSIONS.trip in names else names[firsts[0] - 1]
    return Schema(trip, names[firsts[0]].removesuffix("_1"))


def _trip_ids(table: Table, schema: Schema) -> pd.Index:
    ids = id_column(table, schema.trip, required=True)
    table.refuse(ids.duplicated(), schema.trip, "occurs more than once")
    return pd.Index(ids, dtype=TEXT)
