"""The rows of a matrix factorisation: users where the log has them, and otherwise sessions."""

import numpy as np
from scipy.sparse import csr_array

from jaxtrip.core.sparse import count_pairs
from jaxtrip.core.vocabulary import Vocabulary
from jaxtrip.hotels.embedding import Lesson


def histories(lesson: Lesson) -> tuple[Vocabulary, csr_array]:
    """The users, and in how many of their sessions each hotel is."""
    events = lesson.events
    owners = events.frame["user" if "user" in events.frame else "session"].iloc[events.starts]
    users, sessions = Vocabulary.fit(owners), np.arange(len(owners))
    owned = count_pairs(users.encode(owners), sessions, (len(users), len(sessions)))
    counts = csr_array(owned @ lesson.inventory.sessions)
    counts.sort_indices()
    return users, counts
