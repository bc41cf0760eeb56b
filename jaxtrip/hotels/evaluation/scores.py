"""Ranks each session's last hotel, and each booked one, by the model and by the baselines."""

import numpy as np
import pandas as pd

from jaxtrip.core.numerics.metrics import MISS, ranks_among
from jaxtrip.core.score_tables import MODEL
from jaxtrip.data.events import Events
from jaxtrip.data.recognition.trace import Trace
from jaxtrip.hotels.evaluation.baselines import Baselines
from jaxtrip.hotels.evaluation.report import LAST_CLICKED, ORDER_SHOWN, HotelReport
from jaxtrip.hotels.evaluation.targets import (
    BookingMoments,
    TrainingEvents,
    booking_moments,
    last_hotels,
    was_trained_on,
)
from jaxtrip.hotels.inference.hotel_model import HotelModel, Sessions
from jaxtrip.hotels.model.inventory import EVERYWHERE
from jaxtrip.hotels.ranking.ranker import Ranker
from jaxtrip.hotels.ranking.session_features import (
    RECENT_EVENTS,
    HotelCandidates,
    candidate_features,
    is_chosen,
    ranks_within_sessions,
    scores_without_ranker,
    shown_at,
)

_LONGEST_HISTORY = 1000

_Ranks = dict[str, np.ndarray]


def evaluate(
    model: HotelModel,
    ranker: Ranker | None,
    events: Events,
    k: int,
    trained: TrainingEvents,
    after: pd.Timestamp | None = None,
) -> HotelReport:
    """Scores the events, leaving out the `trained` ones and any that are not `after` a moment."""
    is_trained, baselines = was_trained_on(events, trained), Baselines(model)
    is_early = None if after is None else ~events.is_after(after)
    targets = last_hotels(events, is_trained, is_early)
    ranks, known_market_ranks, moved = _last_hotel_ranks(model, baselines, events, targets.rows)
    moments = booking_moments(events, is_trained if is_early is None else is_trained | is_early)
    bookings = _booking_ranks(model, ranker, baselines, events, moments)
    is_ranked = np.asarray(bookings.get(MODEL, [])) != MISS
    too_early = 0
    if isinstance(trained, Trace):
        too_early = Trace.of_events(events.select(targets.rows)).count_not_after(trained)
    return HotelReport(
        k=k,
        ranks=ranks,
        known_market_ranks=known_market_ranks,
        rows=events.frame.index.to_numpy()[targets.rows],
        history=targets.history,
        popularity=model.inventory.counts[model.inventory.encode(events)[targets.rows]],
        moved=moved,
        left_out=targets.left_out,
        bookings=bookings[is_ranked],
        is_new_booking=moments.is_new[is_ranked],
        unranked_bookings=int(np.count_nonzero(~is_ranked & (moments.clicks_before == 0))),
        not_after_training=too_early,
    )


def recommended_ranks(
    model: HotelModel, baselines: Baselines | None, events: Events, targets: np.ndarray
) -> _Ranks:
    """Each of the `targets`' rank in `recommend`'s list, from its session's events before it."""
    sessions = model.sessions(events_before(events, targets))
    return _market_ranks(model, baselines, sessions, model.inventory.encode(events)[targets])


def events_before(events: Events, targets: np.ndarray) -> Events:
    """Only the sessions of the `targets`, each up to its own."""
    target_of_session = np.zeros(len(events.starts), int)
    target_of_session[events.session_of_row[targets]] = targets
    return events.select(np.arange(len(events)) < target_of_session[events.session_of_row])


def _last_hotel_ranks(
    model: HotelModel, baselines: Baselines, events: Events, targets: np.ndarray
) -> tuple[_Ranks, _Ranks, int]:
    """The ranks in `recommend`'s list, those in the target's market, and where these differ."""
    if not len(targets):
        return {}, {}, 0
    sessions = model.sessions(events_before(events, targets))
    answers = model.inventory.encode(events)[targets]
    ranks = _market_ranks(model, baselines, sessions, answers)
    told = {name: found.copy() for name, found in ranks.items()}
    actual = _target_markets(model, events, targets)
    is_moved = (actual != sessions.markets) & (actual != EVERYWHERE)
    if is_moved.any():
        searches = model.sessions(events.up_to(targets[is_moved], _LONGEST_HISTORY))
        searches = searches._replace(markets=actual[is_moved])
        there = _market_ranks(model, baselines, searches, answers[is_moved])
        for name in told:
            told[name][is_moved] = there[name]
    return ranks, told, int(is_moved.sum())


def _target_markets(model: HotelModel, events: Events, targets: np.ndarray) -> np.ndarray:
    """The market that each target's row names, or else its hotel's: a guest searches in a city."""
    named = model.inventory.session_markets(events.up_to(targets, 0))
    of_hotel = model.inventory.market_of[model.inventory.encode(events)[targets]]
    return np.where(named == EVERYWHERE, of_hotel, named)


def _market_ranks(
    model: HotelModel,
    baselines: Baselines | None,
    sessions: Sessions,
    answers: np.ndarray,
    keep_seen: bool = False,
) -> _Ranks:
    """For each session, its answer's rank among the hotels of its market."""
    seen, markets = sessions.hotels.seen, sessions.markets
    places = model.places_in(markets, answers)
    ranks = np.full(len(answers), MISS)
    for chunk in model.scored_chunks(sessions, keep_seen):
        ranks[chunk.sessions] = ranks_among(chunk.scores, places[chunk.sessions])
    return {
        MODEL: ranks,
        **(baselines.ranks(seen, markets, answers, keep_seen) if baselines else {}),
    }


def _booking_ranks(
    model: HotelModel,
    ranker: Ranker | None,
    baselines: Baselines,
    events: Events,
    bookings: BookingMoments,
) -> pd.DataFrame:
    """Airbnb's measure: the booked hotel's rank in the list shown or, without any, its market."""
    table = pd.DataFrame({"clicks_before": bookings.clicks_before})
    if table.empty:
        return table
    if len(events.select(bookings.rows).shown.rows):
        return table.assign(**_list_ranks(model, ranker, events, bookings.moments, bookings.rows))
    histories = events.up_to(bookings.moments, _LONGEST_HISTORY, bookings.rows)
    markets = _target_markets(model, events, bookings.rows)
    answers = model.inventory.encode(events)[bookings.rows]
    sessions = model.sessions(histories)._replace(markets=markets)
    ranks = _market_ranks(model, baselines, sessions, answers, keep_seen=True)
    # The last-clicked hotel, and then the rest by popularity.
    places = model.places_in(markets, answers)
    of_last = model.places_in(markets, model.inventory.last_clicked(histories))
    ranks[LAST_CLICKED] = np.where(of_last == places, 1, places + 1 + (of_last > places))
    return table.assign(**ranks)


def _list_ranks(
    model: HotelModel,
    ranker: Ranker | None,
    events: Events,
    moments: np.ndarray,
    targets: np.ndarray,
) -> _Ranks:
    """Each target's rank in the list that was shown with it, from the events before its moment."""
    known, before = model.inventory.hotels, events.up_to(moments, RECENT_EVENTS, targets)
    lists = shown_at(events, targets, None if ranker and ranker.ranks_unknown else known)
    candidates = HotelCandidates(lists, known.encode(lists.items))
    features = candidate_features(model, before, candidates)
    latest, interests = np.full(len(targets), -1), np.flatnonzero(before.is_interest)
    latest[before.session_of_row[interests]] = interests
    is_last_click = is_chosen(before, latest, lists)  # The last row of all is a search.
    scores_by_name = {
        MODEL: scores_without_ranker(model, candidates, features),
        "popularity": model.inventory.counts[candidates.hotels],
        ORDER_SHOWN: -candidates.positions,
        LAST_CLICKED: np.where(is_last_click, 1, -candidates.positions),
    }
    if ranker is not None:
        scores_by_name["ranker"] = ranker.scores(model, before, candidates, features)
    is_answer = is_chosen(events, targets, lists)
    ranks = {name: np.full(len(targets), MISS) for name in scores_by_name}
    for name, scores in scores_by_name.items():
        candidate_ranks = ranks_within_sessions(scores, candidates.sessions)
        ranks[name][candidates.sessions[is_answer]] = candidate_ranks[is_answer]
    return ranks
