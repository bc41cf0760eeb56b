"""Reads a table of hotel events, however its columns and actions are spelled."""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np
import pandas as pd

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.hashing import hash_column
from jaxtrip.core.progress import note
from jaxtrip.data.columns import list_column, number_column, text_column
from jaxtrip.data.dates import order_column, time_column
from jaxtrip.data.events import HOTEL_ACTIONS, Action, Events
from jaxtrip.data.schema import SPELLINGS, EventColumns
from jaxtrip.data.tables import Source, Table, read_table

_IDLE = np.timedelta64(30, "m")
_ANONYMOUS = ("-1", "NULL", "null", "\\N")
_ANSWERS = ("ts_reply_at", "ts_accepted_at", "ts_booking_at")
_ACTIONS = {
    Action.CLICK: "click(ed)?|view(ed)?|inquiry|interaction item .*|search for item",
    Action.BOOKING: "book(ed|ing)?|clickout item",
    Action.SKIP: "skip(ped)?",
    Action.REJECTION: "reject(ed|ion)?",
    Action.PLACE: "place|search for (destination|poi)",
    Action.TEXT: "text|filter selection",
    Action.OTHER: "change of sort order",
}


def read_events(
    source: Source,
    columns: EventColumns | None = None,
    actions: tuple[Action, ...] = HOTEL_ACTIONS,
    by_user: bool = False,
    strict: bool = True,
) -> Events:
    """Reads the rows with one of `actions`; the first stands where the table names none.

    With `by_user`, a session is a user's whole history. Unless `strict`, a named column that is
    absent gives way to the usual names, and other actions are kept as searches.
    The result does not depend on the order of the rows.
    """
    named = (columns or EventColumns()).named()
    table = read_table(source, [*named.values(), *sum(SPELLINGS.values(), ())])
    named = {role: name for role, name in named.items() if strict or name in table.frame}
    found = _find_columns(table, named)
    frame = pd.DataFrame(
        {"item": text_column(table, found["item"])} | _outcomes(table, found, actions[0])
    )
    readers: dict[str, Callable[[Table, str], pd.Series]] = {
        "session": functools.partial(text_column, required=True),
        "user": text_column,
        "market": text_column,
        "time": time_column,
        "order": order_column,
        "dwell": number_column,
    }
    frame = frame.assign(**{r: read(table, found[r]) for r, read in readers.items() if r in found})
    wanted = frame["action"].isin(actions)
    if not strict and actions == HOTEL_ACTIONS:  # Any action tells of a session and its market.
        frame = frame.assign(
            item=frame["item"].where(wanted), action=frame["action"].where(wanted, Action.CLICK)
        )
        wanted[:] = True
    note((~wanted).sum(), "set aside %s rows of other kinds of action")
    if not wanted.any():
        kinds = " or ".join(action.name.lower() for action in actions)
        raise JaxtripError(f"{table.name} has no row whose action is {kinds}")
    frame = frame[wanted]
    if "user" in frame:
        frame["user"] = _named_users(frame)
    if "user" in frame and (by_user or "session" not in frame):
        frame = frame.rename(columns={"session": "visit"}).assign(session=frame["user"])
    lists = list_column(table, found["shown"]) if "shown" in found else None
    if not by_user:  # Only users' types read further columns, and the cells take much memory.
        table = Table(table.name, table.frame[[]])
    events = Events(_in_order(frame), table, found, lists)
    return events if by_user or "session" in found else _cut_when_idle(events)


def _find_columns(table: Table, named: dict[str, str]) -> dict[str, str]:
    table.require(list(named.values()))
    spare = {role: [n for n in own if n not in named.values()] for role, own in SPELLINGS.items()}
    found = {role: name for role, own in spare.items() if (name := table.find(own))} | named
    for roles in (("item",), ("session", "user"), ("order", "time")):
        if not found.keys() & set(roles):
            present = ", ".join(table.frame.columns)[:300]
            usual = " or ".join(SPELLINGS[role][0] for role in roles)
            raise JaxtripError(
                f"{table.name} has no column {usual} (it has: {present}): "
                f"name yours with {' or '.join(f'--{role}_column' for role in roles)}"
            )
    return found


def _outcomes(table: Table, found: dict[str, str], default: Action) -> dict[str, np.ndarray]:
    """Each row's action and, for Airbnb's inquiries, the time by which that was settled."""
    if "action" in found:
        names = text_column(table, found["action"], required=True)
        spelled, actions = names.cat.categories.str.lower(), np.full(len(names.cat.categories), -1)
        for action, pattern in _ACTIONS.items():
            actions[spelled.str.fullmatch(pattern)] = action
        problem = "is not an action: click, booking, skip or rejection; in searches, place or text"
        table.refuse(actions[names.cat.codes] < 0, found["action"], problem)
        return {"action": actions.astype(np.int8)[names.cat.codes]}
    if not set(_ANSWERS) <= set(table.frame):
        return {"action": np.full(len(table.frame), default, np.int8)}
    replied, accepted, booked = (time_column(table, name, required=False) for name in _ANSWERS)
    cases = [booked.notna(), replied.notna() & accepted.isna()]
    return {
        "action": np.select(cases, [Action.BOOKING, Action.REJECTION], Action.CLICK).astype("i1"),
        "settled": booked.fillna(accepted).fillna(replied).to_numpy(),
    }


def _named_users(frame: pd.DataFrame) -> pd.Series:
    """Anonymous rows must not pass for one very busy user: each session or row is its own."""
    users = frame["user"]
    anonymous = (users.isna() | users.isin(_ANONYMOUS)).to_numpy()
    if not anonymous.any():
        return users
    note(anonymous.sum(), "%s rows have no user (empty, NULL or -1), and count as strangers'")
    own = frame.loc[
        anonymous, [name for name in ("session", "time", "order", "item") if name in frame]
    ]
    keys = ["session"] if "session" in own else list(own)
    numbers = own.groupby(keys, observed=True, dropna=False).ngroup()
    names = users.astype("str").mask(anonymous, "anonymous/" + numbers.astype("str"))
    return names.astype("category")


def _in_order(frame: pd.DataFrame) -> pd.DataFrame:
    """Ties go by a hash, since going by item would be a pattern to learn. Repeats are dropped."""
    keys = [
        frame["session"].cat.codes.to_numpy(),
        *(_sortable(frame[name]) for name in ("time", "visit", "order") if name in frame),
        frame["item"].isna().to_numpy(),
        frame["action"].to_numpy(),
        hash_column(frame["item"]),
    ]
    rows = np.lexsort(keys[::-1])
    is_new = np.zeros(len(rows), bool)
    is_new[0] = True
    for key in keys:
        ordered = key[rows]
        is_new[1:] |= ordered[1:] != ordered[:-1]
    note((~is_new).sum(), "set aside %s rows that repeat another")
    return frame.iloc[rows[is_new]]


def _sortable(column: pd.Series) -> np.ndarray:
    return (column.cat.codes if column.dtype == "category" else column).to_numpy()


def _cut_when_idle(events: Events) -> Events:
    """Users' histories as sessions named user/1, user/2, ..., unless they have only dates."""
    times = events.frame.get("time")
    if times is None or (times == times.dt.normalize()).all():
        return events
    begins = np.diff(times.to_numpy(), prepend=times.to_numpy()[:1]) > _IDLE
    begins[events.starts] = True
    running = np.cumsum(begins)
    numbers = (running - running[events.starts][events.session_of_row] + 1)[begins]
    names = events.frame["user"][begins].astype("str") + "/" + numbers.astype(str)
    sessions = pd.Categorical.from_codes(running - 1, pd.Index(names))
    return dataclasses.replace(events, frame=events.frame.assign(session=sessions))


def read_candidates(events: Events, source: Source | None) -> tuple[np.ndarray, pd.Series]:
    """Each candidate's session and item, grouped by session: a table's, or the latest lists'."""
    if source is None:
        shown, latest = events.shown, np.full(len(events.starts), -1)
        if not len(shown.rows):
            raise JaxtripError(
                "the events show no lists: give the hotels to rank with --candidates"
            )
        latest[events.session_of_row[shown.rows]] = shown.rows
        kept = np.isin(shown.rows, latest)
        sessions, items = events.session_of_row[shown.rows[kept]], shown.items[kept]
    else:
        owner = events.id_header
        table = read_table(source, (owner, "item_id"))
        table.require((owner, "item_id"))
        ids, items = (text_column(table, name, required=True) for name in (owner, "item_id"))
        sessions = events.session_ids.get_indexer(pd.Index(ids, dtype="str"))
        table.refuse(sessions < 0, owner, "has no events: give it one, if only a search")
    rows = np.flatnonzero(~pd.MultiIndex.from_arrays([sessions, items]).duplicated())
    rows = rows[np.argsort(sessions[rows], kind="stable")]
    return sessions[rows], items.iloc[rows]
