"""How much a row of hotel events says for its hotel: by a count, or by a rating."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.progress import log, report_count
from jaxtrip.data.actions import Action
from jaxtrip.data.io.cells import number_column
from jaxtrip.data.io.headers import tidy_header
from jaxtrip.data.io.tables import Table
from jaxtrip.data.schema import NO_COLUMN, EventColumns

_FAIR_BY_SCALE = {1: 0.5, 5: 3.0, 10: 6.0, 100: 60.0}


class Likings(NamedTuple):
    """Events with any columns "weight" and "is_poor"."""

    frame: pd.DataFrame
    roles: dict[str, str]
    min_rating: float | None


def liking_columns(columns: EventColumns) -> dict[str, str]:
    """By role, those that were named. They are never guessed: a rating may be the hotel's own."""
    given = {"weight": columns.weight_column, "rating": columns.rating_column}
    return {role: tidy_header(name) for role, name in given.items() if name not in ("", NO_COLUMN)}


def read_likings(
    table: Table, frame: pd.DataFrame, columns: EventColumns, for_training: bool
) -> Likings:
    """A row of no weight, or with a poor rating, becomes a skip."""
    roles, least = liking_columns(columns), columns.min_rating
    if least is not None and "rating" not in roles:
        raise JaxtripError("min_rating needs a column of ratings: name it with --rating_column")
    if not for_training:
        roles = {role: name for role, name in roles.items() if name in table.frame}
    table.require(list(roles.values()))
    if not roles:
        return Likings(frame, roles, least)
    is_skip = np.zeros(len(frame), bool)
    if column := roles.get("weight"):
        weights = number_column(table, column)
        table.refuse(weights < 0, column, "is negative")
        report_count((weights.isna() & frame["item"].notna()).sum(), "%s empty weights count as 1")
        report_count((weights == 0).sum(), "%s rows of weight 0 show no interest")
        frame = frame.assign(weight=weights.fillna(1).to_numpy(np.float32))
        is_skip |= frame["weight"].to_numpy() == 0
    if column := roles.get("rating"):
        ratings = number_column(table, column, small=True)
        least = _fair_rating(ratings, column) if least is None else least
        frame = frame.assign(is_poor=(ratings < least).to_numpy())
        is_skip |= frame["is_poor"].to_numpy()
        if for_training:
            log.info(f"{frame['is_poor'].sum():,} ratings are under {least:g}, and so no liking")
            report_count(ratings.isna().sum(), "%s rows without a rating count as likings")
    is_skip &= frame["action"].isin([Action.CLICK, Action.BOOKING]).to_numpy()
    return Likings(frame.assign(action=frame["action"].mask(is_skip, Action.SKIP)), roles, least)


def _fair_rating(ratings: pd.Series, column: str) -> float:
    for top, fair in _FAIR_BY_SCALE.items():
        if ratings.quantile(0.99, "lower") <= top:  # A stray rating does not change the scale.
            return fair
    raise JaxtripError(f"{column} has no ratings out of 1, 5, 10 or 100: give --min_rating")
