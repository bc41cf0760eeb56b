"""What a model is asked: given these stays, where next?"""

import dataclasses

import numpy as np

from jaxtrip.core.errors import JaxtripError
from jaxtrip.data.stays import Stays
from jaxtrip.trips.batching import BLANK
from jaxtrip.trips.config import LONGEST_CONTEXT


@dataclasses.dataclass(frozen=True, eq=False)
class Questions:
    """Runs of consecutive rows of one table of stays."""

    first: np.ndarray
    history: np.ndarray
    """How many stays are given. It may be 0."""
    following: np.ndarray
    """The row that tells what is known of the stay to predict, or `BLANK`."""

    def __len__(self) -> int:
        return len(self.first)

    def __getitem__(self, index: slice | np.ndarray) -> "Questions":
        return Questions(self.first[index], self.history[index], self.following[index])

    def recent(self) -> "Questions":
        """With no more history than `LONGEST_CONTEXT`."""
        history = np.minimum(self.history, LONGEST_CONTEXT)
        return Questions(self.first + self.history - history, history, self.following)

    def live(self) -> "Questions":
        """With nothing known of the stay to predict."""
        return Questions(self.first, self.history, np.full(len(self), BLANK))

    @property
    def last(self) -> np.ndarray:
        """The row of the latest stay given, or `BLANK`."""
        return np.where(self.history > 0, self.first + self.history - 1, BLANK)


def stays_at(stays: Stays, rows: np.ndarray) -> Questions:
    """Asks for the stays in `rows`, each from those before it in its trip."""
    return Questions(rows - stays.positions[rows], stays.positions[rows], rows)


def final_stays(stays: Stays) -> Questions:
    return stays_at(stays, stays.starts + stays.lengths - 1)


def next_stays(stays: Stays) -> Questions:
    """Asks for each trip's concealed stay or, if it has none, for the one after its last."""
    rows = np.flatnonzero(stays.concealed)
    trips = stays.trip_of_row[rows]
    if len(twice := trips[1:][np.diff(trips) == 0]):
        raise JaxtripError(
            f"trip {stays.trip_ids[twice[0]]} has more than one concealed stay "
            f"({stays.schema.item} {stays.schema.concealed or 'empty'}), but may have only one"
        )
    history, following = stays.lengths.copy(), np.full(len(stays.starts), BLANK)
    history[trips], following[trips] = stays.positions[rows], rows
    return Questions(stays.starts, history, following)
