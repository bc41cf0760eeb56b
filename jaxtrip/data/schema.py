"""Which columns a table has, and what they mean."""

import dataclasses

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
    """Numbers or times. Without it, stays are ordered by their two dates, a start and an end."""
    dates: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    numbers: tuple[str, ...] = ()
    known_next: tuple[str, ...] = ()
    """The columns that are known of a stay before its item is."""
    concealed: str | None = None
    """The item value that marks a stay whose item is to be predicted; "" is an empty cell."""
    headers: tuple[str, ...] = ()
    """The trip's and the item's column as the user spells them, for outputs."""

    @property
    def is_bookings(self) -> bool:
        """Whether it is the challenge's layout, and not a session log."""
        return self.order is None

    @property
    def columns(self) -> tuple[str, ...]:
        """All that it names."""
        named = self.trip, self.item, self.order, *self.dates, *self.categories, *self.numbers
        return tuple(dict.fromkeys(name for name in named if name))

    def roles(self) -> dict[str, str | list[str]]:
        """The column or columns of each role that has any."""
        roles: dict[str, str | list[str]] = {"session": self.trip, "item": self.item}
        if self.order:
            roles |= {"order": self.order, "dates": list(self.dates)}
        else:
            roles |= {"checkin": self.dates[0], "checkout": self.dates[1]}
        roles |= {"categorical": list(self.categories), "numeric": list(self.numbers)}
        return {role: columns for role, columns in roles.items() if columns}


BOOKINGS = Schema(
    trip="utrip_id",
    item="city_id",
    dates=("checkin", "checkout"),
    categories=("hotel_country", "booker_country", "affiliate_id", "device_class"),
    known_next=("checkin", "checkout", "booker_country", "affiliate_id"),
    concealed="0",
    headers=("utrip_id", "city_id"),
)
BOOKINGS_WITH_USERS = dataclasses.replace(BOOKINGS, categories=(*BOOKINGS.categories, USUAL_USER))


@document_settings
@dataclasses.dataclass(frozen=True, kw_only=True)
class Columns(Settings):
    """The columns of a session log. Each is also a flag of the same name.

    Example:
        >>> log = pd.DataFrame({"visit": [1, 1], "step": [1, 2], "hotel": ["a", "b"]})
        >>> jaxtrip.inspect(log, jaxtrip.Columns(session_column="visit", item_column="hotel")).items
        2
    """

    session_column: str = setting("session_id", "The column of the session's id.")
    order_column: str = setting(
        "step", "The column that orders a session: numbers, times, or a pair as day,clock."
    )
    item_column: str = setting("item_id", "The column of the item's id.")
    user_column: str = setting(
        "",
        "The column that keeps users' sessions apart, in bookings too. Without it, that is user_id "
        "if there is one; none turns this off.",
    )
    categorical: tuple[str, ...] = setting((), "Further columns to use as categories.")
    numeric: tuple[str, ...] = setting((), "Further columns to use as numbers.")
    dates: tuple[str, ...] = setting((), "Further columns to use as dates.")
    known_next: tuple[str, ...] = setting(
        (), "The further columns that are known of a step before its item is."
    )


def log_schema(columns: Columns) -> Schema:
    """The schema of a session log with these columns."""
    headers = columns.session_column, columns.item_column
    trip, item, order = map(tidy_header, (*headers, columns.order_column))

    def tidied(names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(sorted(map(tidy_header, names)))

    dates, categories = tidied(columns.dates), tidied(columns.categorical)
    numbers, known = tidied(columns.numeric), tidied(columns.known_next)
    features = [*dates, *categories, *numbers]
    # The order may be a feature too.
    for names in ([trip, item, order], [trip, item, *features]):
        if "" in names or len(set(names)) < len(names):
            raise JaxtripError(f"each column needs a name and one role, not: {', '.join(names)}")
    if stray := set(known) - set(features):
        raise JaxtripError(f"known_next names {min(stray)}, which is not among the features")
    if taken := {trip, item} & {"rank", "probability"}:
        raise JaxtripError(f"results have a column {min(taken)} of their own: rename yours")
    concealed = "" if known else None
    return Schema(trip, item, order, dates, categories, numbers, known, concealed, headers)


def named_schema(columns: Columns | None) -> Schema | None:
    """None if `columns` leave it open whether the table is bookings or a log."""
    if columns is None:
        return None
    if not isinstance(columns, Columns):
        raise JaxtripError(f"columns must be a jaxtrip.Columns(...), not {type(columns).__name__}")
    is_open = dataclasses.replace(columns, user_column="") == Columns()
    return None if is_open else log_schema(columns)


def user_role(columns: Columns | None) -> dict[str, str]:
    """The `Conventions.roles` that `columns` give."""
    return {"user": tidy_header(columns.user_column)} if columns and columns.user_column else {}


SESSIONS = log_schema(Columns())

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
