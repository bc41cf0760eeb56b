"""The prefixes of trips whose next stay is to be predicted."""

import dataclasses

import numpy as np

from jaxtrip.core.errors import JaxtripError
from jaxtrip.data.stays import USER, Stays
from jaxtrip.trips.config import MAX_CONTEXT
from jaxtrip.trips.inputs.encoding import BLANK


@dataclasses.dataclass(frozen=True, eq=False)
class Prefixes:
    """Runs of consecutive rows of one table of stays."""

    first: np.ndarray
    lengths: np.ndarray
    """How many stays are given. It may be 0."""
    following: np.ndarray
    """The row that tells what is known of the stay to predict, or `BLANK`."""

    def __len__(self) -> int:
        return len(self.first)

    def __getitem__(self, index: slice | np.ndarray) -> "Prefixes":
        return Prefixes(self.first[index], self.lengths[index], self.following[index])

    @property
    def last(self) -> np.ndarray:
        """The row of the latest stay given, or `BLANK`."""
        return np.where(self.lengths > 0, self.first + self.lengths - 1, BLANK)

    def followed_by(self, other: "Prefixes") -> "Prefixes":
        """These prefixes and then the other ones."""
        return Prefixes(
            np.append(self.first, other.first),
            np.append(self.lengths, other.lengths),
            np.append(self.following, other.following),
        )

    def truncated(self) -> "Prefixes":
        """With only the last `MAX_CONTEXT` stays of each."""
        lengths = np.minimum(self.lengths, MAX_CONTEXT)
        return Prefixes(self.first + self.lengths - lengths, lengths, self.following)

    def live(self) -> "Prefixes":
        """With nothing known of the stay to predict."""
        return Prefixes(self.first, self.lengths, np.full(len(self), BLANK))


def prefixes_before(stays: Stays, rows: np.ndarray) -> Prefixes:
    """For each of `rows`, the stays before it in its trip."""
    return Prefixes(rows - stays.positions[rows], stays.positions[rows], rows)


def final_prefixes(stays: Stays) -> Prefixes:
    """Each trip without its last stay."""
    return prefixes_before(stays, stays.starts + stays.lengths - 1)


def is_users_latest(stays: Stays) -> np.ndarray:
    """Whether each trip is the one that its user was on last. A stranger's is."""
    if not stays.schema.user:
        raise JaxtripError("latest needs a run that was trained with --user_column")
    if stays.instants is None:
        if stays.schema.gap:  # Then each user is one trip.
            return np.ones(len(stays.starts), bool)
        raise JaxtripError("latest needs times, since steps do not say which trip came last")
    users = np.maximum.reduceat(stays.frame[USER].cat.codes.to_numpy(), stays.starts)
    times = stays.instants.to_numpy()
    order = np.lexsort([times[stays.starts], times[stays.starts + stays.lengths - 1], users])
    is_latest = np.empty(len(users), bool)
    is_latest[order] = np.diff(users[order].astype(int), append=-1) != 0
    return is_latest | (users < 0)


def open_prefixes(stays: Stays) -> Prefixes:
    """Each trip up to its concealed stay or, if it has none, the whole trip."""
    rows = np.flatnonzero(stays.concealed)
    trips = stays.trip_of_row[rows]
    if len(twice := trips[1:][np.diff(trips) == 0]):
        raise JaxtripError(
            f"trip {stays.trip_ids[twice[0]]} has more than one concealed stay "
            f"({stays.schema.item} {stays.schema.concealed or 'empty'}), but may have only one"
        )
    lengths, following = stays.lengths.copy(), np.full(len(stays.starts), BLANK)
    lengths[trips], following[trips] = stays.positions[rows], rows
    return Prefixes(stays.starts, lengths, following)
