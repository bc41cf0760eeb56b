"""Compares candidates with a session's clicks and skips, as Airbnb does in real time."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from jaxtrip.core.numerics.sparse import count_pairs, ragged_indices
from jaxtrip.core.vocabulary import UNKNOWN, Vocabulary
from jaxtrip.data.actions import Action
from jaxtrip.data.events import Events, Shown
from jaxtrip.hotels.inference.hotel_model import HotelModel
from jaxtrip.hotels.model.embedding import to_unit_length
from jaxtrip.hotels.model.inventory import Inventory

RECENT_EVENTS = 50
"""The most earlier events that a past moment of a session is judged by."""
MAX_MOMENTS = 100
"""The most moments of one session to learn from or score, so that a bot cannot swamp the rest."""
_SKIP_WEIGHT = 0.5


class HotelCandidates(NamedTuple):
    """The hotels to rank, grouped by session, in the order given or shown."""

    lists: Shown
    hotels: np.ndarray

    @property
    def sessions(self) -> np.ndarray:
        """Each one's session."""
        return self.lists.rows

    @property
    def positions(self) -> np.ndarray:
        """Each one's place in its list, from 0."""
        return self.lists.positions


def shown_at(events: Events, rows: np.ndarray, among: Vocabulary | None) -> Shown:
    """The list shown at each of `rows`, which are numbered as sessions. `among` limits them."""
    shown = events.select(rows).shown
    is_kept = ~pd.MultiIndex.from_arrays([shown.rows, shown.items]).duplicated()
    if among is not None:
        is_kept &= among.encode(shown.items) != UNKNOWN
    return Shown._make(column[is_kept] for column in shown)


def is_chosen(events: Events, rows: np.ndarray, lists: Shown) -> np.ndarray:
    """Whether each entry of the lists `shown_at` these rows is the item of its row."""
    return lists.items.to_numpy(object) == events.frame["item"].to_numpy(object)[rows][lists.rows]


def candidate_features(
    model: HotelModel, events: Events, candidates: HotelCandidates
) -> pd.DataFrame:
    """One row for each candidate. A similarity is NaN where there is nothing to compare."""
    inventory, sessions, hotels = model.inventory, candidates.sessions, candidates.hotels
    clicks = inventory.interests(events)
    histories = {
        "click": clicks,
        "skip": _skips(inventory, events, clicks),
        "last_click": _last_clicks(inventory, events),
    }
    affinity = (model.profiles(events)[sessions] * model.embedding.keys(hotels)).sum(axis=1)
    columns = {"affinity": affinity, "log_count": inventory.log_counts[hotels]}
    for name, history in histories.items():
        columns[f"{name}_similarity"] = _similarity(model, history, candidates)
        columns[f"is_{name}"] = history[sessions, hotels] > 0 if len(hotels) else np.zeros(0, bool)
    return pd.DataFrame(columns)


def scores_without_ranker(
    model: HotelModel, candidates: HotelCandidates, features: pd.DataFrame
) -> np.ndarray:
    """The score that `recommend` gives, less a penalty for being like the skipped hotels."""
    penalty = _SKIP_WEIGHT * features["skip_similarity"].fillna(0).to_numpy()
    return features["affinity"].to_numpy() + model.embedding.bias[candidates.hotels] - penalty


def ranks_within_sessions(scores: np.ndarray, sessions: np.ndarray) -> np.ndarray:
    """Each candidate's rank within its session, from 1. Ties keep the order given."""
    _, positions = ragged_indices(np.bincount(sessions))
    ranks = np.empty(len(scores), int)
    ranks[np.lexsort([-scores, sessions])] = positions + 1
    return ranks


def _last_clicks(inventory: Inventory, events: Events) -> csr_array:
    """[session, hotel], 1 for each session's `last_clicked` hotel, if it is known."""
    latest = inventory.last_clicked(events)
    sessions = np.flatnonzero(latest != UNKNOWN)
    return count_pairs(sessions, latest[sessions], (len(latest), len(inventory)))


def _skips(inventory: Inventory, events: Events, clicks: csr_array) -> csr_array:
    """The hotels marked as skipped or shown above a chosen one, unless clicked after all."""
    shown = events.shown
    hotels = inventory.hotels.encode(shown.items)
    chosen, chosen_position = (
        is_chosen(events, np.arange(len(events)), shown),
        np.zeros(len(events), int),
    )
    chosen_position[shown.rows[chosen]] = shown.positions[chosen]
    is_above = (shown.positions < chosen_position[shown.rows]) & (hotels != UNKNOWN)
    sessions = events.session_of_row[shown.rows[is_above]]
    passed_over = count_pairs(sessions, hotels[is_above], clicks.shape)
    skips = (passed_over + inventory.interests(events, events.actions == Action.SKIP)).sign()
    return csr_array(skips - skips * clicks)


def _similarity(model: HotelModel, history: csr_array, candidates: HotelCandidates) -> np.ndarray:
    """The largest cosine between a candidate and the history's centroid in any one market."""
    embedding, inventory = model.embedding, model.inventory
    sessions, hotels = history.nonzero()
    has_vector = embedding.has_vector(hotels)
    sessions, hotels = sessions[has_vector], hotels[has_vector]

    # A centroid for each session and market, sorted by session.
    market_count = len(inventory.markets)
    group_ids = sessions.astype(np.int64) * market_count + inventory.market_of[hotels]
    groups, group_of_hotel = np.unique(group_ids, return_inverse=True)
    members = count_pairs(group_of_hotel, hotels, (len(groups), len(inventory)))
    centroids = to_unit_length(members @ embedding.vectors)
    centroid_counts = np.bincount(groups // market_count, minlength=history.shape[0])
    first_centroid = np.cumsum(centroid_counts) - centroid_counts

    # A cosine for each candidate and each centroid of its session.
    is_comparable = embedding.has_vector(candidates.hotels)
    rows, offsets = ragged_indices(np.where(is_comparable, centroid_counts[candidates.sessions], 0))
    compared = centroids[first_centroid[candidates.sessions[rows]] + offsets]
    cosines = (compared * embedding.unit_vectors[candidates.hotels[rows]]).sum(axis=1)
    largest = np.full(len(candidates.hotels), np.nan, np.float32)
    np.fmax.at(largest, rows, cosines)
    return largest
