"""Which columns a log has, and what they mean."""

import dataclasses
import re
from collections.abc import Hashable

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.settings import Settings, setting


@dataclasses.dataclass(frozen=True)
class Schema:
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
        return self.order is None

    @property
    def columns(self) -> tuple[str, ...]:
        named = self.trip, self.item, self.order, *self.dates, *self.categories, *self.numbers
        return tuple(dict.fromkeys(name for name in named if name))


BOOKINGS = Schema(
    trip="utrip_id",
    item="city_id",
    dates=("checkin", "checkout"),
    categories=("hotel_country", "booker_country", "affiliate_id", "device_class"),
    known_next=("checkin", "checkout", "booker_country", "affiliate_id"),
    concealed="0",
    headers=("utrip_id", "city_id"),
)
BOOKINGS_WITH_USERS = dataclasses.replace(BOOKINGS, categories=(*BOOKINGS.categories, "user_id"))


def tidy_header(header: Hashable) -> str:
    return re.sub(r"[\s-]+", "_", str(header).strip().lower())


@dataclasses.dataclass(frozen=True, kw_only=True)
class Columns(Settings):
    """The columns of a session log. Each field is also a flag of the same name."""

    session_column: str = setting("session_id", "In a session log, the column of the session.")
    order_column: str = setting("step", "Its order within a session: numbers or times.")
    item_column: str = setting("item_id", "Its item.")
    categorical: tuple[str, ...] = setting((), "Further columns to use as categories.")
    numeric: tuple[str, ...] = setting((), "Further columns to use as numbers.")
    dates: tuple[str, ...] = setting((), "Further columns to use as dates.")
    known_next: tuple[str, ...] = setting((), "Those of them known of a step before its item is.")

    def schema(self) -> Schema:
        trip, item, order = map(
            tidy_header, (self.session_column, self.item_column, self.order_column)
        )
        dates, categories, numbers, known = (
            tuple(sorted(map(tidy_header, names)))
            for names in (self.dates, self.categorical, self.numeric, self.known_next)
        )
        features = [*dates, *categories, *numbers]
        # The order may be a feature too.
        for names in ([trip, item, order], [trip, item, *features]):
            if "" in names or len(set(names)) < len(names):
                raise JaxtripError(
                    f"each column needs a name and one role, not: {', '.join(names)}"
                )
        if stray := set(known) - set(features):
            raise JaxtripError(f"known_next names {min(stray)}, which is not among the features")
        if taken := {trip, item} & {"rank", "probability"}:
            raise JaxtripError(f"results have a column {min(taken)} of their own: rename yours")
        concealed, headers = "" if known else None, (self.session_column, self.item_column)
        return Schema(trip, item, order, dates, categories, numbers, known, concealed, headers)


SESSIONS = Columns().schema()


SPELLINGS = {
    "session": ("session_id", "session"),
    "user": ("user_id", "user", "guest_id", "id_guest", "id_user", "reviewer_id"),
    "time": ("timestamp", "time", "datetime", "ts_contact_at", "date"),
    "order": ("step", "order"),
    "item": ("item_id", "hotel_id", "listing_id", "id_listing", "hotel", "query", "reference"),
    "market": ("market", "city", "destination"),
    "action": ("action", "action_type", "kind"),
    "dwell": ("dwell", "dwell_time", "dwell_seconds"),
    "shown": ("impressions", "shown"),
}
"""The headers by which each column of hotel events is found, in order of preference."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class EventColumns(Settings):
    """The columns of hotel events, where they have none of the usual names."""

    session_column: str = setting("", "The column of the session.")
    user_column: str = setting("", "Of the user.")
    time_column: str = setting("", "Of the date or time.")
    order_column: str = setting("", "Of the order within a session.")
    item_column: str = setting("", "Of the hotel.")
    market_column: str = setting("", "Of the market.")
    action_column: str = setting("", "Of the action: click, booking, skip or rejection.")
    dwell_column: str = setting("", "Of the seconds spent on a hotel.")
    shown_column: str = setting("", "Of the list of hotels shown.")

    def named(self) -> dict[str, str]:
        roles = {role: getattr(self, f"{role}_column") for role in SPELLINGS}
        return {role: tidy_header(name) for role, name in roles.items() if name}
