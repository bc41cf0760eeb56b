"""What a hotel event was: a click, a booking and so on, however the log spells it."""

import enum
import re
from collections.abc import Sequence

import numpy as np

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.text import category_key
from jaxtrip.data.io.cells import category_column, read_category
from jaxtrip.data.io.tables import Table
from jaxtrip.data.io.times import time_column


class Action(enum.IntEnum):
    """Events at the same moment come in this order."""

    TEXT = 0
    PLACE = 1
    SKIP = 2
    CLICK = 3
    REJECTION = 4
    BOOKING = 5
    OTHER = 6


HOTEL_ACTIONS = (Action.CLICK, Action.BOOKING, Action.SKIP, Action.REJECTION)
SEARCH_ACTIONS = (Action.PLACE, Action.TEXT)
INQUIRY_TIMES = ("ts_reply_at", "ts_accepted_at", "ts_booking_at")
"""The columns by which Airbnb's inquiries tell their outcome."""

_USUAL_NAMES = {
    Action.CLICK: "click(ed)?|view(ed)?|inquiry|interaction item .*|search for item",
    Action.BOOKING: "book(ed|ing)?|clickout item",
    Action.SKIP: "skip(ped)?",
    Action.REJECTION: "reject(ed|ion)?",
    Action.PLACE: "place|search for (destination|poi)",
    Action.TEXT: "text|filter selection",
    Action.OTHER: "ignore|other|change of sort order",
}
_CHOICES = "click, booking, skip, rejection or ignore; in searches, place or text"
_FLAGS = dict.fromkeys(("true", "t", "yes", "y"), "1") | dict.fromkeys(
    ("false", "f", "no", "n"), "0"
)


def action_column(table: Table, column: str, mapping: Sequence[str]) -> np.ndarray:
    """Each row's action, by the `mapping` of --actions or else by the usual names."""
    given, names = _parse(mapping), category_column(table, column, required=True).cat
    found = [given.get(_key(name), _usual(name)) for name in names.categories]
    unknown = [name for name, action in zip(names.categories, found, strict=True) if action is None]
    if unknown:
        example = ",".join([*mapping, *(f"{name[:30]}:ACTION" for name in unknown[:5])])
        problem = f"is not an action: say --actions={example}, where ACTION is {_CHOICES}"
        table.refuse(names.categories.isin(unknown)[names.codes], column, problem)
    return np.array(found, np.int8)[names.codes]


def inquiry_outcomes(table: Table) -> dict[str, np.ndarray]:
    """Each of Airbnb's inquiries' action, and the time by which that was settled."""
    replied, accepted, booked = (time_column(table, name, required=False) for name in INQUIRY_TIMES)
    cases = [booked.notna(), replied.notna() & accepted.isna()]
    actions = np.select(cases, [Action.BOOKING, Action.REJECTION], Action.CLICK).astype(np.int8)
    return {"action": actions, "settled": booked.fillna(accepted).fillna(replied).to_numpy()}


def _parse(mapping: Sequence[str]) -> dict[str, Action]:
    given: dict[str, Action] = {}
    for entry in mapping:
        name, _, meaning = entry.rpartition(":")
        action = _usual(meaning)
        if not name or action is None:
            raise JaxtripError(f"actions takes NAME:ACTION with {_CHOICES}, not {entry!r}")
        if given.setdefault(_key(name), action) != action:
            raise JaxtripError(f"actions gives {name!r} two meanings")
    # A column such as is_booking, whose other rows are clicks.
    if given.get("1") == Action.BOOKING:
        given.setdefault("0", Action.CLICK)
    return given


def _key(name: str) -> str:
    key = category_key(read_category(name) or "")
    return _FLAGS.get(key, key)


def _usual(name: str) -> Action | None:
    key = category_key(name)
    found = (action for action, names in _USUAL_NAMES.items() if re.fullmatch(names, key))
    return next(found, None)
