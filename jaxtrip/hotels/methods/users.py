"""The rows of a matrix factorisation: users where the log has them, and otherwise sessions."""

import numpy as np
from scipy.sparse import csr_array

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.numerics.sparse import count_pairs
from jaxtrip.core.vocabulary import Vocabulary
from jaxtrip.hotels.training.inputs import FitInputs


def user_hotel_counts(inputs: FitInputs) -> tuple[Vocabulary, csr_array]:
    """The users, and [user, hotel] in how many of the user's sessions the hotel is."""
    events = inputs.events
    user_column = "user" if "user" in events.frame else "session"
    user_of_session = events.frame[user_column].iloc[events.starts]
    users, sessions = Vocabulary.fit(user_of_session), np.arange(len(events.starts))
    shape = len(users), len(sessions)
    user_sessions = count_pairs(users.encode(user_of_session), sessions, shape)
    counts = csr_array(user_sessions @ inputs.inventory.sessions)
    counts.sort_indices()
    if np.diff(counts.indptr).max() < 2:
        raise JaxtripError(f"no {user_column} has two hotels, so nothing links one to another")
    return users, counts
