"""Which events are scored: each session's last new hotel, and the bookings."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxtrip.core.numerics.hashing import hash_rows
from jaxtrip.data.actions import Action
from jaxtrip.data.events import Events
from jaxtrip.hotels.ranking.session_features import MAX_MOMENTS

_CLICKS_BEFORE = 5


class LastHotels(NamedTuple):
    """The last new hotel of each session that can be scored."""

    rows: np.ndarray
    history: np.ndarray
    """How many distinct hotels came before each."""
    left_out: dict[str, int]
    """How many sessions cannot be scored, by reason."""


class BookingMoments(NamedTuple):
    """Each booking, once for each of the moments before it at which its hotel is ranked."""

    rows: np.ndarray
    moments: np.ndarray
    """The first row that is not yet known."""
    clicks_before: np.ndarray
    """At 0, every event before the booking is known."""


def event_hashes(events: Events) -> np.ndarray:
    """A hash of each event's session or user, its time or order, and its hotel."""
    # Sessions that were cut from users' histories have names that vary with the file.
    who = "session" if "session" in events.columns or "user" not in events.frame else "user"
    if "time" in events.frame:
        return hash_rows(events.frame[[who, "time", "item"]])
    if "order" in events.frame:
        return hash_rows(events.frame[[who, "order", "item"]])
    return hash_rows(events.frame[[who, "item"]])


def was_trained_on(events: Events, training_hashes: np.ndarray) -> np.ndarray:
    """Whether each event is among those whose `event_hashes` are given."""
    is_trained = np.isin(event_hashes(events), training_hashes)
    if "time" not in events.frame:  # An id, a step and a hotel may recur by chance, but not twice.
        starts_session = np.diff(events.session_of_row) > 0
        is_trained[1:] &= is_trained[:-1] | starts_session
    return is_trained


def last_hotels(events: Events, is_trained: np.ndarray) -> LastHotels:
    """Finds each session's last new hotel, unless it is the only one or was trained on."""
    new_hotel_rows = np.flatnonzero(_is_first_interest(events))
    hotel_counts = np.bincount(events.session_of_row[new_hotel_rows], minlength=len(events.starts))
    has_history = hotel_counts > 1
    rows = new_hotel_rows[np.cumsum(hotel_counts)[has_history] - 1]
    is_unseen = ~is_trained[rows]
    left_out = {"trained_on": int((~is_unseen).sum()), "without_history": int((~has_history).sum())}
    return LastHotels(rows[is_unseen], hotel_counts[has_history][is_unseen] - 1, left_out)


def booking_moments(events: Events, is_trained: np.ndarray) -> BookingMoments:
    """Finds the bookings that were not trained on, and the last few clicks before each."""
    interests = np.flatnonzero(events.is_interest)
    # `bookings` and `earlier` index the interests, so that a step back is one click.
    bookings = np.flatnonzero(((events.actions == Action.BOOKING) & ~is_trained)[interests])
    bookings = bookings[events.latest(interests[bookings], MAX_MOMENTS)]
    clicks_before = np.tile(np.arange(_CLICKS_BEFORE), len(bookings))
    bookings = bookings.repeat(_CLICKS_BEFORE)
    earlier = bookings - clicks_before
    rows, moments = interests[bookings], interests[np.maximum(earlier, 0)]
    in_session = (earlier >= 0) & (events.session_of_row[moments] == events.session_of_row[rows])
    return BookingMoments(rows[in_session], moments[in_session], clicks_before[in_session])


def _is_first_interest(events: Events) -> np.ndarray:
    """Whether a row is the first in which its session shows interest in its hotel."""
    items = events.frame["item"].cat
    keys = events.session_of_row.astype(np.int64) * len(items.categories) + items.codes.to_numpy()
    return events.is_interest & ~pd.Index(np.where(events.is_interest, keys, -1)).duplicated()
