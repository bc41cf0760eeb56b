"""Ranking given candidates from a session's clicks and skips, as Airbnb does in real time."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from jaxtrip.core.sparse import count_pairs, spread
from jaxtrip.core.vocabulary import UNKNOWN
from jaxtrip.data.events import Action, Events
from jaxtrip.hotels.embedding import NONE, unit
from jaxtrip.hotels.model import Model

RECENT = 50
"""The most earlier events that a past moment of a session is judged by."""
MOMENTS = 100
"""The most moments of one session to learn from or score, so that a bot cannot swamp the rest."""
_SKIP_WEIGHT = 0.5


class Candidates(NamedTuple):
    """Grouped by session, in the order given or shown."""

    sessions: np.ndarray
    positions: np.ndarray
    hotels: np.ndarray

    def select(self, rows: np.ndarray) -> "Candidates":
        return Candidates(*(own[rows] for own in self))


def shown_at(model: Model, events: Events, rows: np.ndarray) -> Candidates:
    """The known hotels of the list at each of `rows`, which are numbered as sessions."""
    shown = events.select(rows).shown
    found = Candidates(shown.rows, shown.positions, model.inventory.hotels.encode(shown.items))
    repeated = pd.MultiIndex.from_arrays([found.sessions, found.hotels]).duplicated()
    return found.select((found.hotels != UNKNOWN) & ~repeated)


def features(model: Model, events: Events, candidates: Candidates) -> pd.DataFrame:
    """One row for each candidate. A similarity is NaN where there is nothing to compare."""
    (sessions, _, hotels), inventory = candidates, model.inventory
    clicks, codes = inventory.interests(events), inventory.encode(events)
    skips = _skips(model, events, clicks)
    latest, rows = np.zeros(len(events.starts), int), np.flatnonzero(events.is_interest)
    latest[events.session_of_row[rows]] = codes[rows]
    last = count_pairs(np.flatnonzero(latest), latest[latest > 0], clicks.shape)
    histories = {"click": clicks, "skip": skips, "last_click": last}
    affinity = (model.profiles(events)[sessions] * model.embedding.keys(hotels)).sum(axis=1)
    columns = {"affinity": affinity, "log_count": inventory.log_counts[hotels]}
    for name, own in histories.items():
        columns[f"{name}_similarity"] = _similarity(model, own, candidates)
        columns[f"is_{name}"] = own[sessions, hotels] > 0 if len(hotels) else np.zeros(0, bool)
    return pd.DataFrame(columns)


def plain_scores(model: Model, candidates: Candidates, features: pd.DataFrame) -> np.ndarray:
    """Without a fitted ranker: the score of `recommend`, less for being like the skipped."""
    against = _SKIP_WEIGHT * features["skip_similarity"].fillna(0).to_numpy()
    return features["affinity"].to_numpy() + model.embedding.bias[candidates.hotels] - against


def places_by(scores: np.ndarray, sessions: np.ndarray) -> np.ndarray:
    """Each candidate's rank within its session, from 1. Ties keep the order given."""
    ranks = np.empty(len(scores), int)
    ranks[np.lexsort([-scores, sessions])] = spread(np.bincount(sessions))[1] + 1
    return ranks


def _skips(model: Model, events: Events, clicks: csr_array) -> csr_array:
    """Those marked so, and those shown above a hotel that was chosen, unless clicked after all."""
    inventory, shown = model.inventory, events.shown
    listed = inventory.hotels.encode(shown.items)
    is_chosen = shown.items.to_numpy(object) == events.frame["item"].to_numpy(object)[shown.rows]
    chosen_at = np.zeros(len(events), int)
    chosen_at[shown.rows[is_chosen]] = shown.positions[is_chosen]
    above = (shown.positions < chosen_at[shown.rows]) & (listed != UNKNOWN)
    passed = count_pairs(events.session_of_row[shown.rows[above]], listed[above], clicks.shape)
    skips = (passed + inventory.interests(events, events.actions == Action.SKIP)).sign()
    return csr_array(skips - skips * clicks)


def _similarity(model: Model, history: csr_array, candidates: Candidates) -> np.ndarray:
    """The largest cosine between a candidate and the history's centroid in any one market."""
    embedding, (sessions, hotels) = model.embedding, history.nonzero()
    sessions, hotels = (own[embedding.origin[hotels] != NONE] for own in (sessions, hotels))
    markets = len(model.inventory.markets)
    keys = sessions.astype(np.int64) * markets + model.inventory.market_of[hotels]
    groups, members = np.unique(keys, return_inverse=True)
    centroids = unit(
        count_pairs(members, hotels, (len(groups), history.shape[1])) @ embedding.vectors
    )
    counts = np.bincount(groups // markets, minlength=history.shape[0])
    rows, places = spread(
        counts[candidates.sessions] * (embedding.origin[candidates.hotels] != NONE)
    )
    own = centroids[(np.cumsum(counts) - counts)[candidates.sessions[rows]] + places]
    largest = np.full(len(candidates.hotels), np.nan, np.float32)
    np.fmax.at(largest, rows, (own * embedding.directions[candidates.hotels[rows]]).sum(axis=1))
    return largest
