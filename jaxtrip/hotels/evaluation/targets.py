"""Which events are scored: each session's last new hotel, and the bookings."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxtrip.core.progress import log
from jaxtrip.data.actions import Action
from jaxtrip.data.events import Events
from jaxtrip.data.recognition import format_1
from jaxtrip.data.recognition.chance import NEW
from jaxtrip.data.recognition.rows import recognise
from jaxtrip.data.recognition.trace import Trace
from jaxtrip.hotels.ranking.session_features import MAX_MOMENTS

_CLICKS_BEFORE = 5

TrainingEvents = Trace | np.ndarray
"""By which a fit's events are recognised. A workdir of format 1 has a hash of each instead."""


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
    is_new: np.ndarray
    """Whether the session had not clicked the booked hotel by that moment."""


def was_trained_on(events: Events, trained: TrainingEvents) -> np.ndarray:
    """Whether each event is one of the `trained` ones, though the export may have changed."""
    if isinstance(trained, Trace):
        return recognise(Trace.of_events(events), trained) != NEW
    log.info(format_1.NOTICE)
    return format_1.is_known_event(events, trained)


def last_hotels(
    events: Events, is_trained: np.ndarray, is_early: np.ndarray | None = None
) -> LastHotels:
    """Finds each session's last new hotel, unless it is the only one, trained on or too early."""
    new_hotel_rows = events.first_interests()
    hotel_counts = np.bincount(events.session_of_row[new_hotel_rows], minlength=len(events.starts))
    has_history = hotel_counts > 1
    rows = new_hotel_rows[np.cumsum(hotel_counts)[has_history] - 1]
    is_unseen = ~is_trained[rows]
    left_out = {"trained_on": int((~is_unseen).sum()), "without_history": int((~has_history).sum())}
    if is_early is not None:
        left_out["before_the_test"] = int(is_early[rows].sum())
        left_out["trained_on"] = int((~is_unseen & ~is_early[rows]).sum())
        is_unseen &= ~is_early[rows]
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
    rows, moments = rows[in_session], moments[in_session]
    is_new = _first_interests(events)[rows] >= moments
    return BookingMoments(rows, moments, clicks_before[in_session], is_new)


def _first_interests(events: Events) -> np.ndarray:
    """For each row of interest, the first in which its session shows interest in its hotel."""
    items = events.frame["item"].cat
    keys = events.session_of_row.astype(np.int64) * len(items.categories) + items.codes.to_numpy()
    rows = pd.Series(np.arange(len(keys)))
    return rows.groupby(np.where(events.is_interest, keys, -1)).transform("min").to_numpy()
