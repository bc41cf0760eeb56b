"""Which columns a table has, and what they mean."""

import dataclasses
from typing import Literal

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.settings import Settings, document_settings, setting
from jaxtrip.data.io.headers import tidy_header

USUAL_USER = "user_id"


@dataclasses.dataclass(frozen=True)
class Schema:
    """The columns of a table of trips, under their tidy names. The workdir stores it."""

    trip: str
    item: str
    order: str | None = None
    """Of a log: numbers or times. Bookings are ordered by `checkin` and `checkout` instead."""
    checkin: str | None = None
    checkout: str | None = None
    user: str | None = None
    """Whose history a trip belongs to."""
    region: str | None = None
    dates: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    numbers: tuple[str, ...] = ()
    known_next: tuple[str, ...] = ()
    """The columns that are known of a stay before its item is."""
    gap: str | None = None
    """The pause at which each user's rows are cut into trips, if no column holds those."""
    concealed: str | None = None
    """The item value that marks a stay whose item is to be predicted; "" is an empty cell."""
    headers: tuple[str, ...] = ()
    """The trip's and the item's column as the user spells them, for outputs."""

    @property
    def is_bookings(self) -> bool:
        """Whether its rows are stays with a check-in, and not the steps of a log."""
        return self.checkin is not None

    @property
    def is_challenge(self) -> bool:
        """Whether it has the challenge's ids, so that a concealed stay ends its trip."""
        return self.is_bookings and (self.trip, self.item) == (BOOKINGS.trip, BOOKINGS.item)

    @property
    def stay_dates(self) -> tuple[str, ...]:
        """The check-in and the check-out, as far as it has them."""
        return _present(self.checkin, self.checkout)

    @property
    def days(self) -> tuple[str, ...]:
        """All that are read as dates."""
        return *self.stay_dates, *self.dates

    @property
    def texts(self) -> tuple[str, ...]:
        """All that are read as categories."""
        return _present(self.region, *self.categories)

    @property
    def features(self) -> tuple[str, ...]:
        """All that are read as dates, categories or numbers."""
        return *self.days, *self.texts, *self.numbers

    @property
    def required(self) -> tuple[str, ...]:
        """Those that even a table to predict from must have."""
        return _present(self.user if self.gap else self.trip, self.item, self.order, self.checkin)

    @property
    def columns(self) -> tuple[str, ...]:
        """All that it reads."""
        return tuple(dict.fromkeys(_present(*self.required, *self.features, self.user)))

    def roles(self) -> dict[str, str | list[str]]:
        """The column or columns of each role that has any."""
        roles: dict[str, str | list[str] | None] = {
            "session": None if self.gap else self.trip,
            "item": self.item,
            "order": self.order,
            "checkin": self.checkin,
            "checkout": self.checkout,
            "region": self.region,
            "dates": list(self.dates),
            "categorical": list(self.categories),
            "numeric": list(self.numbers),
            "user": self.user,
        }
        return {role: columns for role, columns in roles.items() if columns}


def _present(*names: str | None) -> tuple[str, ...]:
    return tuple(name for name in names if name)


BOOKINGS = Schema(
    trip="utrip_id",
    item="city_id",
    checkin="checkin",
    checkout="checkout",
    region="hotel_country",
    categories=("booker_country", "affiliate_id", "device_class"),
    known_next=("checkin", "checkout", "booker_country", "affiliate_id"),
    concealed="0",
    headers=("utrip_id", "city_id"),
)
SESSIONS = Schema("session_id", "item_id", "step", headers=("session_id", "item_id"))


@document_settings
@dataclasses.dataclass(frozen=True, kw_only=True)
class Columns(Settings):
    """The columns of bookings or of a session log. Each is also a flag of the same name.

    A role that is not named goes to a column of its usual name, and "none" turns that off.

    Example:
        >>> log = pd.DataFrame({"visit": [1, 1], "step": [1, 2], "hotel": ["a", "b"]})
        >>> jaxtrip.inspect(log, jaxtrip.Columns(session_column="visit", item_column="hotel")).items
        2
    """

    session_column: str = setting("", "The column of the trip or session.")
    user_column: str = setting(
        "", "The column of the user, whose history a prediction then draws on."
    )
    item_column: str = setting("", "The column of the city, or whatever is to be predicted.")
    checkin_column: str = setting("", "In bookings, the column of a stay's first day.")
    checkout_column: str = setting("", "And of its last.")
    order_column: str = setting(
        "", "In a log, the column that orders a session: numbers, times, or a pair as day,clock."
    )
    time_column: str = setting("", "The same, as hotels spell it.")
    region_column: str = setting("", "The column of the item's country or region.")
    gap: str = setting(
        "",
        "Without a column of trips, a longer pause than this begins a new one: 3d between "
        "bookings, and 1d in a log. With none, each user's rows are one trip.",
    )
    categorical: tuple[str, ...] = setting((), "Further columns to use as categories.")
    numeric: tuple[str, ...] = setting((), "Further columns to use as numbers.")
    dates: tuple[str, ...] = setting((), "Further columns to use as dates.")
    known_next: tuple[str, ...] = setting(
        (), "The further columns, or the time, that are known of a step before its item is."
    )


def checked_columns(columns: Columns | None) -> Columns:
    """With None, no column is named."""
    if not isinstance(columns, Columns | None):
        raise JaxtripError(f"columns must be a jaxtrip.Columns(...), not {type(columns).__name__}")
    return columns or Columns()


SPELLINGS = {
    "session": ("session_id", "session"),
    "user": ("user_id", "user", "guest_id", "id_guest", "id_user", "reviewer_id"),
    "time": ("timestamp", "time", "datetime", "ts_contact_at", "date", "event_time", "event_date"),
    "order": ("step", "order"),
    "item": ("item_id", "hotel_id", "listing_id", "id_listing", "hotel", "query", "reference"),
    "market": ("market", "city", "destination"),
    "action": ("action", "action_type", "kind"),
    "dwell": ("dwell", "dwell_time", "dwell_seconds"),
    "shown": ("impressions", "shown"),
}
"""The headers by which each role of hotel events is guessed, in order of preference."""
NO_COLUMN = "none"


@document_settings
@dataclasses.dataclass(frozen=True, kw_only=True)
class EventColumns(Settings):
    """The columns of hotel events and their catalogue. Each is also a flag of the same name.

    A role that is not named is guessed from the usual headers, and "none" turns that guess off.

    Example:
        >>> log = pd.DataFrame({"user_id": [7, 7], "step": [1, 2], "hotel": [5, 6], "paid": [0, 1]})
        >>> columns = hotels.EventColumns(action_column="paid", actions=["1:booking"])
        >>> hotels.inspect(log, columns=columns).details["actions"]
        {'click': 1, 'booking': 1}
    """

    session_column: str = setting("", "The column of the session.")
    user_column: str = setting("", "The column of the user.")
    time_column: str = setting("", "The column of the time, or a pair as day,clock.")
    order_column: str = setting("", "The column of the order within a session.")
    item_column: str = setting("", "The column of the hotel.")
    market_column: str = setting("", "The column of the market.")
    action_column: str = setting("", "The column of clicks, bookings, skips and rejections.")
    dwell_column: str = setting("", "The column of the seconds spent on a hotel.")
    shown_column: str = setting("", "The column of the list of hotels shown.")
    weight_column: str = setting("", "For als and bpr, the column of how much each row counts.")
    rating_column: str = setting("", "The column of the user's rating of the hotel.")
    min_rating: float | None = setting(
        None, "A lower rating is no liking. By default 3 of 5, 6 of 10 or 60 of 100."
    )
    default_action: Literal["click", "booking"] = setting(
        "click", "What each row is, in a table without a column of actions."
    )
    gap: str = setting("", "Without sessions, a longer pause than this begins a new one: 30min.")
    actions: tuple[str, ...] = setting(
        (), "What the log's own action names mean, such as paid:booking,view:click,cart:ignore."
    )


def named_columns(columns: EventColumns) -> dict[str, str]:
    """The tidy name that was given for each role that has one. It may be `NO_COLUMN`."""
    if not isinstance(columns, EventColumns):
        kind = type(columns).__name__
        raise JaxtripError(f"columns must be a hotels.EventColumns(...), not {kind}")
    given = {role: getattr(columns, f"{role}_column") for role in SPELLINGS}
    return {role: tidy_header(name) for role, name in given.items() if name}
