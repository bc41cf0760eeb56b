"""The protocol of `HotelRecommender.evaluate`, written again to score other libraries by it."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxtrip.core.numerics.metrics import MISS

HotelIds = list[Hashable]
ScoreFunction = Callable[[HotelIds, HotelIds], np.ndarray]
"""Takes a session's known hotels and some candidates, and gives each candidate's score."""


class ScoredSession(NamedTuple):
    """A session's distinct hotels, of which the last is to be predicted."""

    history: HotelIds
    target: Hashable


def scored_sessions(test: pd.DataFrame, session: str, item: str, order: str) -> list[ScoredSession]:
    """The sessions with two or more distinct hotels, in the order that `evaluate` has them."""
    distinct = test.sort_values([session, order], kind="stable").drop_duplicates([session, item])
    by_session = distinct.groupby(distinct[session].astype("str"))[item].agg(list)
    return [ScoredSession(hotels[:-1], hotels[-1]) for hotels in by_session if len(hotels) > 1]


def peer_ranks(
    sessions: Sequence[ScoredSession],
    counts: pd.Series,
    markets: pd.Series,
    score: ScoreFunction,
    known_market: bool = False,
) -> np.ndarray:
    """Ranks each target among the trained hotels of the history's last market, less the history.

    Args:
        sessions: What to score.
        counts: By hotel, its events in training. The more popular wins a tie.
        markets: By hotel, its market.
        score: The model. Where it knows no hotel of a history, all candidates tie.
        known_market: Whether to search the target's market instead.
    """
    by_popularity = counts.sort_values(ascending=False, kind="stable").index
    market_hotels = by_popularity.to_series().groupby(markets[by_popularity].to_numpy()).agg(list)
    ranks = []
    for history, target in sessions:
        known = [hotel for hotel in history if hotel in counts.index]
        in_market = market_hotels.get(markets[target if known_market else history[-1]], [])
        candidates = [hotel for hotel in in_market if hotel not in known]
        if target not in candidates:
            ranks.append(MISS)
            continue
        scores = score(known, candidates) if known else np.zeros(len(candidates))
        best_first = np.argsort(-scores, kind="stable").tolist()
        ranks.append(best_first.index(candidates.index(target)) + 1)
    return np.array(ranks)
