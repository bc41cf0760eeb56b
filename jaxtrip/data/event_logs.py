"""Reads a table of hotel events, however its columns and actions are spelled."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxtrip.core.dtypes import TEXT
from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.numerics.hashing import hash_column, hash_rows, mix
from jaxtrip.core.numerics.sparse import ragged_indices
from jaxtrip.core.progress import phase, report_count
from jaxtrip.data import ordering
from jaxtrip.data.actions import (
    HOTEL_ACTIONS,
    INQUIRY_TIMES,
    Action,
    action_column,
    inquiry_outcomes,
)
from jaxtrip.data.events import Events, Shown
from jaxtrip.data.io.cells import category_column, id_column, number_column
from jaxtrip.data.io.headers import Wanted
from jaxtrip.data.io.lists import list_column
from jaxtrip.data.io.options import Conventions
from jaxtrip.data.io.tables import Source, Table, read_table
from jaxtrip.data.io.times import order_column, time_column, time_columns_for
from jaxtrip.data.read_report import ReadReport
from jaxtrip.data.roles import gaps
from jaxtrip.data.roles.events import EventRoles, hotels_keep_to_markets
from jaxtrip.data.roles.likings import liking_columns, read_likings
from jaxtrip.data.rules.candidates import Candidates, is_table
from jaxtrip.data.schema import SPELLINGS, EventColumns, named_columns

_GAP, _PRICES = "30min", "prices"


@phase("reading")
def read_events(
    source: Source,
    columns: EventColumns | None = None,
    actions: tuple[Action, ...] = HOTEL_ACTIONS,
    *,
    by_user: bool = False,
    for_training: bool = True,
    needs_order: bool = True,
    conventions: Conventions | None = None,
    further_columns: Sequence[str] = (),
) -> Events:
    """Reads, checks and orders a log. The result does not depend on the order of its rows.

    Args:
        source: The table.
        columns: Those that have none of the usual names.
        actions: The kinds of row to keep. The first stands where the table names none.
        by_user: Makes each user's whole history one session.
        for_training: If not, rows of other actions are kept as searches.
        needs_order: Whether the table must have times or steps.
        conventions: Those of the run that it is read for, if any.
        further_columns: Are kept as raw cells, if the table has them.
    """
    columns = columns or EventColumns()
    named = named_columns(columns)
    expected = [*named.values(), *(name for names in SPELLINGS.values() for name in names)]
    times = [n for role in ("time", "order") for n in time_columns_for(named.get(role, "time"))]
    expected += liking_columns(columns).values()
    wanted = Wanted(expected, [*times, *INQUIRY_TIMES, _PRICES, *further_columns])
    table = read_table(source, wanted, conventions)
    roles = EventRoles.of(table, named, for_training, needs_order)
    if columns.actions and for_training and "action" not in roles.columns:
        raise JaxtripError("actions needs a column of them: name it with --action_column")
    are_bookings = columns.default_action == "booking"
    if are_bookings and for_training and ("action" in roles.columns or actions != HOTEL_ACTIONS):
        raise JaxtripError("default_action would do nothing: it is for hotels without any actions")
    default_action = Action.BOOKING if are_bookings else actions[0]
    frame = _read_columns(table, roles, columns.actions, default_action)
    frame, of_likings, min_rating = read_likings(table, frame, columns, for_training)
    frame = _with_actions(table, frame, actions, keep_others=not for_training)
    if columns.gap and for_training and (by_user or "session" in frame or "time" not in frame):
        raise JaxtripError("gap would do nothing: it cuts sessions from users and times alone")
    frame = _with_sessions(frame, roles, by_user, columns.gap, table.conventions.as_format_1)
    if for_training and "market" in frame and "market" in roles.guessed:
        frame = _without_false_market(frame, roles, table.conventions.as_format_1)

    lists, found = None, roles.columns
    if "shown" in found:
        with roles.explaining("shown") as column:
            lengths, entries = list_column(table, column)
            lists = lengths, id_column(entries, column, table.conventions.vocabularies.get("item"))
    prices = _prices(table, lists[0]) if lists and table.find([_PRICES]) else None
    further = [name for name in dict.fromkeys(further_columns) if name in table.frame]
    table.require(further)
    order = _order(frame, roles, table, [*further, *filter(None, [found.get("shown")])])
    if not found.keys() & {"time", "order"}:
        order = order._replace(ties=0)
    order.report(table)
    used = {"outcome": list(INQUIRY_TIMES)} if "settled" in frame else {}
    used |= {role: [name] for role, name in of_likings.items()}
    used |= {} if prices is None else {"prices shown": [_PRICES]}
    used |= {"for the rules": further} if further else {}
    reading = ReadReport.of(table, found | used, order.ties, roles.ignored)
    table = dataclasses.replace(table, frame=table.frame[further])  # The cells take much memory.
    return Events(frame.iloc[order.rows], table, reading, lists, prices, min_rating)


def _prices(table: Table, shown: np.ndarray) -> np.ndarray:
    """One for each hotel shown. A row that has more or fewer prices than hotels gets none."""
    lengths, entries = list_column(table, _PRICES)
    is_whole, prices = lengths == shown, np.full(shown.sum(), np.nan)
    report_count((~is_whole & (lengths > 0)).sum(), "%s lists have not one price for each hotel")
    if lengths.any():
        prices[is_whole.repeat(shown)] = number_column(entries, _PRICES)[is_whole.repeat(lengths)]
    return prices


def _read_columns(
    table: Table, roles: EventRoles, mapping: Sequence[str], default_action: Action
) -> pd.DataFrame:
    known = table.conventions.vocabularies
    readers = {
        "item": lambda column: id_column(table, column, known.get("item")),
        "action": lambda column: action_column(table, column, mapping),
        "session": lambda column: id_column(table, column, required=True),
        "user": lambda column: id_column(table, column),
        "market": lambda column: category_column(table, column, known.get("market")),
        "time": lambda column: time_column(table, column),
        "order": lambda column: order_column(table, column),
        "dwell": lambda column: number_column(table, column),
    }
    values: dict[str, object] = {
        "item": None,
        "action": np.full(len(table.frame), default_action, np.int8),
    }
    if "action" not in roles.columns and set(INQUIRY_TIMES) <= set(table.frame):
        values |= inquiry_outcomes(table)
    for role in filter(roles.columns.__contains__, readers):
        with roles.explaining(role) as column:
            values[role] = readers[role](column)
    return pd.DataFrame(values, copy=False)


def _with_actions(
    table: Table, frame: pd.DataFrame, actions: tuple[Action, ...], keep_others: bool
) -> pd.DataFrame:
    is_wanted = frame["action"].isin(actions)
    if keep_others and actions == HOTEL_ACTIONS:  # Any action tells of a session and its market.
        as_searches = frame["action"].where(is_wanted, Action.CLICK)
        return frame.assign(item=frame["item"].where(is_wanted), action=as_searches)
    table.count_set_aside("other_actions", (~is_wanted).sum(), "rows of other kinds of action")
    if not is_wanted.any():
        kinds = " or ".join(action.name.lower() for action in actions)
        raise JaxtripError(f"{table.name} has no row whose action is {kinds}")
    return frame if is_wanted.all() else frame[is_wanted]


def _with_sessions(
    frame: pd.DataFrame, roles: EventRoles, by_user: bool, gap: str, as_format_1: bool
) -> pd.DataFrame:
    """With `by_user`, the table's own sessions become the column "visit"."""
    if "user" not in frame:
        return frame
    users = gaps.without_anonymous(frame["user"])
    if "session" in frame and not by_user and not as_format_1:
        sessions = ordering.sessions_by_user(frame["session"], users, "user" in roles.guessed)
        if sessions is None:
            roles.withdraw("user", "it changes from row to row within sessions")
            return frame.drop(columns="user")
        frame = frame.assign(session=sessions)
    ordering.point_out_busy_user(users)
    keys = ["session"] if "session" in frame else frame.filter(["time", "order", "item"]).columns
    frame = frame.assign(user=gaps.with_strangers(users, frame[keys]))
    if by_user:
        return frame.rename(columns={"session": "visit"}).assign(session=frame["user"])
    if "session" in frame:
        return frame
    times = frame.get("time")
    if times is None or (not gap and (times == times.dt.normalize()).all()):
        return frame.assign(session=frame["user"])
    return frame.assign(session=gaps.cut_at_gaps(frame["user"], times, gaps.parse_gap(gap or _GAP)))


def _without_false_market(
    frame: pd.DataFrame, roles: EventRoles, as_format_1: bool
) -> pd.DataFrame:
    is_of_hotel = frame["action"].isin(HOTEL_ACTIONS)
    hotels = frame["item"].where(is_of_hotel)
    if as_format_1 or hotels_keep_to_markets(frame["session"], hotels, frame["market"]):
        return frame
    roles.withdraw("market", "hotels do not keep to one")
    return frame.drop(columns="market")


def _order(
    frame: pd.DataFrame, roles: EventRoles, table: Table, raw_columns: list[str]
) -> ordering.Ordering:
    """By session and then by time or order. At one moment, a search comes after the rest."""
    moments = {name: frame[name] for name in ("time", "visit", "order") if name in frame}
    if "order" in roles.named and "time" not in roles.named and not table.conventions.as_format_1:
        time = moments.pop("time", None)
        if time is not None and "visit" in frame:  # The order holds within a visit.
            moments = {
                "start": time.groupby([frame["session"], frame["visit"]]).transform("min")
            } | moments
        moments |= {} if time is None else {"time": time}

    def break_ties(rows: np.ndarray) -> ordering.TieBreakers:
        tied = frame.iloc[rows]
        if table.conventions.as_format_1:
            return ordering.TieBreakers(hash_column(tied["item"]), hash_column(tied["item"]))
        raw = table.frame[raw_columns].iloc[tied.index].map(str)
        content = mix(hash_rows(tied), hash_rows(raw))
        return ordering.TieBreakers(ordering.tie_hashes(tied["session"], tied["item"]), content)

    keys = [frame["session"], *moments.values(), frame["item"].isna(), frame["action"]]
    return ordering.order_rows(keys, break_ties)


def read_candidates(events: Events, source: Candidates | None) -> Shown:
    """A list for each session, which takes the place of its row: a table's, or the latest shown."""
    if source is None:
        shown, latest = events.shown, np.full(len(events.starts), -1)
        if not len(shown.rows):
            raise JaxtripError(
                "the events show no lists: give the hotels to rank with --candidates"
            )
        latest[events.session_of_row[shown.rows]] = shown.rows
        kept = np.isin(shown.rows, latest)
        sessions, items = events.session_of_row[shown.rows[kept]], shown.items[kept]
        prices = shown.prices[kept]
    else:
        sessions, items, prices = _given_candidates(events, source)
    rows = np.flatnonzero(~pd.MultiIndex.from_arrays([sessions, items]).duplicated())
    rows = rows[np.argsort(sessions[rows], kind="stable")]
    _, positions = ragged_indices(np.bincount(sessions[rows]))
    return Shown(sessions[rows], positions, items.iloc[rows], prices[rows])


def _given_candidates(events: Events, given: Any) -> tuple[np.ndarray, pd.Series, np.ndarray]:
    """Each one's session, hotel and price. With only hotels and prices, all sessions get them."""
    # Under the names that the results have, or under those of the events.
    owners, hotels = (events.id_header, events.id_column), ("item_id", events.columns["item"])
    users, known = (
        ("user_id", events.columns.get("user", "")),
        events.table.conventions.vocabularies,
    )
    source = given if is_table(given) else pd.DataFrame({"item_id": pd.Series(given, dtype=object)})
    table = read_table(source, Wanted([*owners, *hotels], [*users, "price"], is_main=False))
    owner, hotel = table.find(owners) or owners[0], table.find(hotels) or hotels[0]
    is_for_all = set(table.headers) <= {hotel, "price"}
    table.require([hotel] if is_for_all else [owner, hotel])
    items, prices = (
        id_column(table, hotel, known.get("item"), required=True),
        np.full(len(table.frame), np.nan),
    )
    if table.find(["price"]):
        prices = number_column(table, "price").to_numpy()
    if is_for_all:
        sessions, rows = ragged_indices(np.full(len(events.starts), len(items)))
        return sessions, items.iloc[rows], prices[rows]
    ids = id_column(table, owner, required=True)
    sessions = events.session_ids.get_indexer(pd.Index(ids, dtype=TEXT))
    if (sessions < 0).any() and (user := table.find(users)):  # An id that users share.
        of_user = id_column(table, user).astype(TEXT) + "/" + ids.astype(TEXT)
        sessions = np.where(
            sessions < 0, events.session_ids.get_indexer(pd.Index(of_user)), sessions
        )
    table.refuse(sessions < 0, owner, "has no events: give it one, if only a search")
    return sessions, items, prices
