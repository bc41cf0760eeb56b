"""The rows of a matrix factorisation: users where the log has them, and otherwise sessions."""

import dataclasses

import numpy as np
from scipy.sparse import csr_array

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.numerics.sparse import count_pairs
from jaxtrip.core.vocabulary import UNKNOWN, Vocabulary
from jaxtrip.data.events import Events
from jaxtrip.hotels.model.embedding import MethodState
from jaxtrip.hotels.model.inventory import Inventory
from jaxtrip.hotels.training.inputs import FitInputs


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class UsersState(MethodState):
    """What it takes to answer for a user by id."""

    histories: np.ndarray | None = None
    """[2, pair]: a user and a hotel that they have had, latest last. Sessions have none."""


def histories(inputs: FitInputs, users: Vocabulary) -> np.ndarray | None:
    """`UsersState.histories`"""
    events = inputs.events
    if "user" not in events.frame:
        return None
    rows = np.flatnonzero(events.is_interest | events.is_poor)
    if "time" in events.frame:
        rows = rows[np.argsort(events.frame["time"].to_numpy()[rows], kind="stable")]
    codes = users.encode(events.frame["user"]), inputs.inventory.encode(events)
    return np.array([part[rows] for part in codes], np.int32)


def usual_weight(events: Events) -> float:
    """Weights are taken in this unit, so that the settings suit counts of any size."""
    return (
        float(events.frame["weight"][events.is_interest].mean()) if "weight" in events.frame else 1
    )


def weighted_interests(inventory: Inventory, events: Events, unit: float) -> csr_array:
    """`Inventory.interests`, with the sums of any weights in place of ones."""
    if "weight" not in events.frame:
        return inventory.interests(events)
    codes = inventory.encode(events)
    rows = events.is_interest & (codes != UNKNOWN)
    cells = events.session_of_row[rows], codes[rows]
    weights = events.frame["weight"].to_numpy()[rows] / np.float32(unit)
    return csr_array((weights, cells), (len(events.starts), len(inventory)))


def user_hotel_counts(inputs: FitInputs) -> tuple[Vocabulary, csr_array]:
    """The users, and [user, hotel] in how many of the user's sessions it is, or its weight."""
    events = inputs.events
    user_column = "user" if "user" in events.frame else "session"
    user_of_session = events.frame[user_column].iloc[events.starts]
    users, sessions = Vocabulary.fit(user_of_session), np.arange(len(events.starts))
    shape = len(users), len(sessions)
    user_sessions = count_pairs(users.encode(user_of_session), sessions, shape)
    interests = inputs.inventory.sessions
    if "weight" in events.frame:
        interests = weighted_interests(inputs.inventory, events, usual_weight(events))
    counts = csr_array(user_sessions @ interests)
    counts.sort_indices()
    if np.diff(counts.indptr).max() < 2:
        raise JaxtripError(f"no {user_column} has two hotels, so nothing links one to another")
    return users, counts
