"""Builds the tables that `HotelRecommender` returns, with the user's ids in place of rows."""

import numpy as np
import pandas as pd

from jaxtrip.core.dtypes import TEXT
from jaxtrip.core.numerics.topk import top_k_padded
from jaxtrip.core.progress import report_count
from jaxtrip.core.ranked_lists import to_wide
from jaxtrip.core.unknown import (
    GivenColumn,
    count_sessions_without_item,
    count_unknown,
    require_known_item,
)
from jaxtrip.core.vocabulary import UNKNOWN
from jaxtrip.data.actions import Action
from jaxtrip.data.event_logs import read_candidates
from jaxtrip.data.events import Events
from jaxtrip.data.io.cells import as_in_frame
from jaxtrip.data.io.tables import Source
from jaxtrip.hotels.inference.hotel_model import HotelModel
from jaxtrip.hotels.model.embedding import ORIGIN_NAMES
from jaxtrip.hotels.model.inventory import NOWHERE
from jaxtrip.hotels.ranking.session_features import (
    HotelCandidates,
    candidate_features,
    ranks_within_sessions,
    scores_without_ranker,
)
from jaxtrip.hotels.workdir import FittedRun


def read_sessions(fitted: FittedRun, source: Source) -> tuple[Events, dict[str, int]]:
    """Reads the events to answer for, and counts by column the values that the model lacks."""
    events, inventory = fitted.reader.events(source, for_training=False), fitted.model.inventory
    hotels = GivenColumn(
        events.frame["item"].where(events.actions != Action.TEXT), inventory.hotels
    )
    item_column = events.columns.get("item", "item_id")
    # A lone session is a live request, whose one click may well be on a new hotel.
    if len(np.unique(events.session_of_row[hotels.cells.notna()])) > 1:
        require_known_item(item_column, hotels)
    columns = {item_column: hotels}
    if "market" in events.frame and len(inventory.markets.values):
        columns[events.columns["market"]] = GivenColumn(events.frame["market"], inventory.markets)
    unknown = count_unknown(columns) | count_sessions_without_item(hotels, events.session_of_row)
    return events, unknown


def recommendations(fitted: FittedRun, source: Source, k: int, keep_clicked: bool) -> pd.DataFrame:
    """The result of `HotelRecommender.recommend`."""
    model, (events, unknown) = fitted.model, read_sessions(fitted, source)
    profiles, markets, _ = given = model.sessions(events)
    top = _with_every_session(model.top_k(given, k, keep_clicked), len(markets))
    sessions, hotels = top["session"].to_numpy(), top["hotel"].to_numpy()
    ids = as_in_frame(model.inventory.hotels.values, source, events.columns["item"])
    # A nullable dtype keeps whole numbers whole beside the blank of a session without hotels.
    nullable_ids = ids.to_series().convert_dtypes().array
    table = pd.DataFrame(
        {
            events.id_header: _session_ids(events, source)[sessions],
            "rank": top["rank"].to_numpy(),
            "item_id": nullable_ids.take(hotels - 1, allow_fill=True),
            "score": top["score"].to_numpy(),
            "basis": _bases(profiles, markets)[sessions],
            "origin": ORIGIN_NAMES[model.embedding.origin[hotels]],
        }
    )
    table.attrs |= {"unknown": unknown, "item_column": events.columns["item"]}
    return table


def ranked_candidates(
    fitted: FittedRun, source: Source, candidate_source: Source | None
) -> pd.DataFrame:
    """The result of `HotelRecommender.rank`."""
    model, (events, unknown) = fitted.model, read_sessions(fitted, source)
    sessions, positions, items, _ = lists = read_candidates(events, candidate_source)
    given = GivenColumn(items, model.inventory.hotels)
    ranks_unknown = fitted.ranker is not None and fitted.ranker.ranks_unknown
    if len(np.unique(sessions)) > 1:
        require_known_item("candidate", given)
    unknown |= count_unknown({"candidates": given})
    candidates = HotelCandidates(lists, model.inventory.hotels.encode(items))
    features = candidate_features(model, events, candidates)
    if fitted.ranker is None:
        scores = scores_without_ranker(model, candidates, features)
    else:
        scores = fitted.ranker.scores(model, events, candidates, features)
    is_known = candidates.hotels != UNKNOWN
    is_scored = is_known | ranks_unknown
    ranks = ranks_within_sessions(np.where(is_scored, scores, -np.inf), sessions)
    origins = ORIGIN_NAMES[model.embedding.origin[candidates.hotels]]
    table = pd.DataFrame(
        {
            events.id_header: _session_ids(events, source)[sessions],
            "rank": ranks,
            "item_id": as_in_frame(pd.Index(items, dtype=TEXT), source, events.columns["item"]),
            "score": np.where(is_scored, scores, np.nan),
            "position": positions + 1,
            "origin": np.where(is_known, origins, "unknown"),
        }
    )
    table = table.join(features).iloc[np.lexsort([ranks, sessions])].reset_index(drop=True)
    table.attrs["unknown"] = unknown
    return table


def as_lists(recommendations: pd.DataFrame, k: int) -> pd.DataFrame:
    """Turns recommendations into one row per session, as `jaxtrip hotels recommend` writes them.

    Args:
        recommendations: The result of `HotelRecommender.recommend`.
        k: The length of the lists. Shorter ones end in blanks.

    Returns:
        The session's id, and item_id_1 to item_id_k.

    Example:
        >>> found = hotel_model.recommend(hotel_world.events[:20], k=2)
        >>> list(hotels.as_lists(found, k=2).columns)
        ['session_id', 'item_id_1', 'item_id_2']
    """
    return to_wide(recommendations, "item_id", k)


def best_of(hotels: np.ndarray, scores: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """At most k of the hotels, best first, and their scores."""
    (values,), (best,) = top_k_padded(scores[None], k)
    return hotels[best[values > -np.inf]], values[values > -np.inf]


def hotel_list(model: HotelModel, hotels: np.ndarray, scores: np.ndarray) -> pd.DataFrame:
    """The hotels in the order given, with rank, item_id, score, market and origin."""
    return pd.DataFrame(
        {
            "rank": np.arange(len(hotels)) + 1,
            "item_id": model.inventory.hotels.values[hotels - 1],
            "score": scores,
            "market": model.inventory.facts["market"].array[hotels],
            "origin": ORIGIN_NAMES[model.embedding.origin[hotels]],
        }
    )


def _bases(profiles: np.ndarray, markets: np.ndarray) -> np.ndarray:
    """What each session's list rests on. It reports those that the model could not serve."""
    is_nowhere = markets == NOWHERE
    bases = np.select([is_nowhere, profiles.any(axis=1)], ["unknown_market", "model"], "popular")
    popular_count = (bases == "popular").sum()
    report_count(popular_count, "%s sessions get their market's popular hotels")
    report_count(is_nowhere.sum(), "%s sessions are in an unknown market, and get no hotel")
    return bases


def _with_every_session(top: pd.DataFrame, session_count: int) -> pd.DataFrame:
    """Adds a row of rank 0 for each session that has none."""
    missing = np.setdiff1d(np.arange(session_count), top["session"])
    if not len(missing):
        return top
    blank = pd.DataFrame({"session": missing, "rank": 0, "hotel": UNKNOWN})
    return pd.concat([top, blank]).sort_values("session", kind="stable")


def _session_ids(events: Events, source: Source) -> pd.Index:
    return as_in_frame(events.session_ids, source, events.id_column)
