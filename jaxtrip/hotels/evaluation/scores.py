"""Ranks each session's last hotel, and each booked one, by the model and by the baselines."""

import numpy as np
import pandas as pd

from jaxtrip.core.numerics.metrics import MISS, ranks_among
from jaxtrip.core.score_tables import MODEL
from jaxtrip.data.events import Events
from jaxtrip.hotels.evaluation.baselines import baselines
from jaxtrip.hotels.evaluation.report import HotelReport
from jaxtrip.hotels.evaluation.targets import (
    BookingMoments,
    booking_moments,
    last_hotels,
    was_trained_on,
)
from jaxtrip.hotels.inference.hotel_model import HotelModel
from jaxtrip.hotels.model.inventory import EVERYWHERE
from jaxtrip.hotels.ranking.ranker import Ranker, ranker_inputs
from jaxtrip.hotels.ranking.session_features import (
    RECENT_EVENTS,
    candidate_features,
    ranks_within_sessions,
    scores_without_ranker,
    shown_at,
)

_LONGEST_HISTORY = 1000


def evaluate(
    model: HotelModel, ranker: Ranker | None, events: Events, k: int, training_hashes: np.ndarray
) -> HotelReport:
    """Scores the events, leaving out those with one of the `training_hashes`."""
    is_trained = was_trained_on(events, training_hashes)
    targets = last_hotels(events, is_trained)
    ranks, moved = {}, 0
    if len(targets.rows):
        ranks = _market_ranks(model, events, targets.rows, targets.rows, keep_seen=False)
        moved = _count_market_changes(model, events, targets.rows)
    return HotelReport(
        k=k,
        ranks=ranks,
        history=targets.history,
        popularity=model.inventory.counts[model.inventory.encode(events)[targets.rows]],
        moved=moved,
        left_out=targets.left_out,
        bookings=_booking_ranks(model, ranker, events, booking_moments(events, is_trained)),
    )


def _target_markets(model: HotelModel, events: Events, targets: np.ndarray) -> np.ndarray:
    """The market that each target's row names, or else its hotel's: a guest searches in a city."""
    named = model.session_markets(events.up_to(targets, 0))
    of_hotel = model.inventory.market_of[model.inventory.encode(events)[targets]]
    return np.where(named == EVERYWHERE, of_hotel, named)


def _count_market_changes(model: HotelModel, events: Events, targets: np.ndarray) -> int:
    searched = model.session_markets(events.up_to(targets, RECENT_EVENTS))
    actual = _target_markets(model, events, targets)
    return int(((searched != actual) & (searched != EVERYWHERE) & (actual != EVERYWHERE)).sum())


def _market_ranks(
    model: HotelModel, events: Events, moments: np.ndarray, targets: np.ndarray, keep_seen: bool
) -> dict[str, np.ndarray]:
    """The rank in its market of the hotel at each of `targets`, from events before its moment."""
    inventory, prefixes = model.inventory, events.up_to(moments, _LONGEST_HISTORY, targets)
    answers, seen = inventory.encode(events)[targets], inventory.interests(prefixes)
    markets = _target_markets(model, events, targets)
    scorers = {MODEL: model.scorer(model.profiles(prefixes)), **baselines(inventory, seen)}
    ranks = {name: np.full(len(targets), MISS) for name in scorers}
    for name, scorer in scorers.items():
        for chunk in model.scored_chunks(scorer, markets, excluded=None if keep_seen else seen):
            columns = pd.Index(chunk.hotels).get_indexer(pd.Index(answers[chunk.sessions]))
            ranks[name][chunk.sessions] = ranks_among(chunk.scores, columns)
    return ranks


def _booking_ranks(
    model: HotelModel, ranker: Ranker | None, events: Events, bookings: BookingMoments
) -> pd.DataFrame:
    """Airbnb's measure: the booked hotel's rank in the list shown or, without any, its market."""
    table = pd.DataFrame({"clicks_before": bookings.clicks_before})
    if table.empty:
        return table
    if len(events.select(bookings.rows).shown.rows):
        ranks = _list_ranks(model, ranker, events, bookings.moments, bookings.rows)
    else:
        ranks = _market_ranks(model, events, bookings.moments, bookings.rows, keep_seen=True)
    return table.assign(**ranks)[ranks[MODEL] != MISS]


def _list_ranks(
    model: HotelModel,
    ranker: Ranker | None,
    events: Events,
    moments: np.ndarray,
    targets: np.ndarray,
) -> dict[str, np.ndarray]:
    """Like `_market_ranks`, within the list that was shown at each target."""
    candidates = shown_at(model.inventory, events, targets)
    features = candidate_features(model, events.up_to(moments, RECENT_EVENTS, targets), candidates)
    scores_by_name = {
        MODEL: scores_without_ranker(model, candidates, features),
        "popularity": model.inventory.counts[candidates.hotels],
        "order_shown": -candidates.positions,
    }
    if ranker is not None:
        scores_by_name["ranker"] = ranker.scores(ranker_inputs(model, candidates, features))
    is_answer = candidates.hotels == model.inventory.encode(events)[targets][candidates.sessions]
    ranks = {name: np.full(len(targets), MISS) for name in scores_by_name}
    for name, scores in scores_by_name.items():
        candidate_ranks = ranks_within_sessions(scores, candidates.sessions)
        ranks[name][candidates.sessions[is_answer]] = candidate_ranks[is_answer]
    return ranks
