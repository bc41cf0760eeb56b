"""A list for each session or user: of its market's hotels, or of its candidates."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxtrip.core.dtypes import TEXT
from jaxtrip.core.errors import JaxtripError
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
from jaxtrip.data.roles.gaps import STRANGER
from jaxtrip.data.rules.allowed import Rules
from jaxtrip.data.rules.candidates import Candidates, read_id_column
from jaxtrip.data.schema import SPELLINGS
from jaxtrip.hotels.answering.offer import Offer
from jaxtrip.hotels.answering.users import KnownUsers
from jaxtrip.hotels.inference.hotel_model import Sessions
from jaxtrip.hotels.model.embedding import ORIGIN_NAMES
from jaxtrip.hotels.model.inventory import EVERYWHERE, NOWHERE
from jaxtrip.hotels.ranking.session_features import (
    HotelCandidates,
    candidate_features,
    ranks_within_sessions,
    scores_without_ranker,
)
from jaxtrip.hotels.workdir import FittedRun


class Asked(NamedTuple):
    """Some sessions or users to answer."""

    sessions: Sessions
    ids: pd.Index
    """As the answer spells and names them."""
    keys: dict[str, pd.Series]
    """The columns by which each may be given candidates of its own."""
    unknown: dict[str, int]
    item_column: str = "item_id"
    spell: Callable[[pd.Index], pd.Index] = lambda ids: ids
    """Gives the hotels' ids the type that they have in the events."""


def of_events(fitted: FittedRun, source: Source, users: KnownUsers | None) -> Asked:
    """Each session of a table or, given the model's `users`, each user's whole history."""
    events, unknown = read_sessions(fitted, source, by_user=users is not None)
    if users is not None:
        events = _of_named_users(events)
    sessions, ids = fitted.model.sessions(events), _session_ids(events, source)
    header, item = events.id_header, events.columns["item"]
    if users is not None:
        header, sessions = "user_id", users.completing(sessions, events.session_ids.to_series())
    keys = dict.fromkeys([header, events.id_column], events.session_ids.to_series())
    if "user" in events.frame:
        keys.setdefault(events.columns["user"], events.frame["user"].iloc[events.starts])
    return Asked(
        sessions, ids.rename(header), keys, unknown, item, lambda i: as_in_frame(i, source, item)
    )


def _of_named_users(events: Events) -> Events:
    if "user" not in events.frame:
        raise JaxtripError("by_user needs a column of users: name it with --user_column at the fit")
    is_stranger = events.session_ids.str.startswith(STRANGER)[events.session_of_row]
    if is_stranger.all():
        raise JaxtripError("by_user needs users, and no row names one")
    report_count(is_stranger.sum(), "%s rows have no user, and get no list")
    return events.select(~is_stranger) if is_stranger.any() else events


def of_users(fitted: FittedRun, given: Candidates, users: KnownUsers) -> Asked:
    """Users by their ids alone."""
    users.require()
    header = fitted.training_reader.of_events.roles["user"]
    texts = read_id_column(given, [header, *SPELLINGS["user"]], users.ids, "users")
    ids = pd.Series(list(dict.fromkeys(texts)), dtype=TEXT)
    column = GivenColumn(ids, users.ids)
    if len(ids) > 1:
        require_known_item("user", column, "the users")
    keys, unknown = dict.fromkeys(["user_id", header], ids), count_unknown({header: column})
    return Asked(users.sessions(ids), pd.Index(ids, name="user_id"), keys, unknown)


def read_sessions(
    fitted: FittedRun, source: Source, by_user: bool = False
) -> tuple[Events, dict[str, int]]:
    """Reads the events to answer for, and counts by column the values that the model lacks."""
    events = fitted.reader.events(source, for_training=False, by_user=by_user)
    inventory = fitted.model.inventory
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


def recommendations(
    fitted: FittedRun,
    offer: Offer,
    asked: Asked,
    k: int,
    rules: Rules,
    keep_clicked: bool,
    everywhere: bool,
) -> pd.DataFrame:
    """The result of `HotelRecommender.recommend`."""
    model, given = fitted.model, asked.sessions
    if everywhere:
        given = given._replace(markets=np.full(len(given.markets), EVERYWHERE))
    is_allowed, only, unknown = offer.permitted(rules, asked.keys) if rules else (None, None, {})
    top = model.top_k(given, k, keep_clicked, is_allowed, only)
    top = _with_every_session(top, len(given.markets))
    sessions, hotels = top["session"].to_numpy(), top["hotel"].to_numpy()
    ids = asked.spell(model.inventory.hotels.values)
    # A nullable dtype keeps whole numbers whole beside the blank of a session without hotels.
    nullable_ids = ids.to_series().convert_dtypes().array
    table = pd.DataFrame(
        {
            asked.ids.name: asked.ids[sessions],
            "rank": top["rank"].to_numpy(),
            "item_id": nullable_ids.take(hotels - 1, allow_fill=True),
            "score": top["score"].to_numpy(),
            "basis": _bases(given.profiles, given.markets)[sessions],
            "origin": ORIGIN_NAMES[model.embedding.origin[hotels]],
        }
    )
    table.attrs |= {"unknown": asked.unknown | unknown, "item_column": asked.item_column}
    return table


def ranked_candidates(
    fitted: FittedRun,
    offer: Offer,
    source: Source,
    candidate_source: Candidates | None,
    rules: Rules,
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
        report_count(
            np.isfinite(lists.prices).sum(), "%s prices do not change the order: no ranker"
        )
        scores = scores_without_ranker(model, candidates, features)
    else:
        scores = fitted.ranker.scores(model, events, candidates, features)
    is_known = candidates.hotels != UNKNOWN
    is_scored = is_known | ranks_unknown
    is_kept = offer.permits(rules, candidates.hotels, lists.prices)
    report_count((~is_kept).sum(), "%s candidates are withdrawn or fail a rule, and are left out")
    ranks = np.zeros(len(scores), int)
    ordered_by = np.where(is_scored, scores, -np.inf)[is_kept]
    ranks[is_kept] = ranks_within_sessions(ordered_by, sessions[is_kept])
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
    order = np.lexsort([ranks, sessions])
    table = table.join(features).iloc[order[is_kept[order]]].reset_index(drop=True)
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


def _bases(profiles: np.ndarray, markets: np.ndarray) -> np.ndarray:
    """What each session's list rests on. It reports those that the model could not serve."""
    is_nowhere = markets == NOWHERE
    bases = np.select([is_nowhere, profiles.any(axis=1)], ["unknown_market", "model"], "popular")
    popular_count = (bases == "popular").sum()
    report_count(popular_count, "%s lists are only of popular hotels")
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
