"""Which column of a table of trips takes which role: a named one, or else one of a usual name."""

from collections.abc import Sequence

from jaxtrip.core.errors import JaxtripError
from jaxtrip.data.io.headers import Wanted, tidy_header
from jaxtrip.data.io.tables import Table
from jaxtrip.data.io.times import time_columns_for
from jaxtrip.data.schema import BOOKINGS, NO_COLUMN, SESSIONS, USUAL_USER, Columns, Schema

_OF_BOOKINGS = {
    "session": (BOOKINGS.trip, SESSIONS.trip, "trip_id"),
    "item": (BOOKINGS.item, SESSIONS.item),
    "checkin": ("checkin", "check_in"),
    "checkout": ("checkout", "check_out"),
    "region": ("hotel_country",),
}
_OF_LOGS = {
    "session": (SESSIONS.trip, BOOKINGS.trip, "trip_id"),
    "item": (SESSIONS.item, BOOKINGS.item),
    "order": ("step", "time", "timestamp"),
}
_ROLES = ("session", "user", "item", "order", "time", "checkin", "checkout", "region")
_DEFAULT_GAPS = {True: "3d", False: "1d"}
"""Of bookings, and of a log."""


def wanted_columns(columns: Columns | Schema, user: str | None) -> Wanted:
    """What to load for them. `user` is the column that keeps sessions apart, if not the usual."""
    if isinstance(columns, Schema):
        expected, orders, usual = list(columns.columns), [columns.order], []
    else:
        named, further = _named(columns), [*columns.categorical, *columns.numeric, *columns.dates]
        expected = [*named.values(), *map(tidy_header, further)]
        expected += [*BOOKINGS.columns, *SESSIONS.columns, USUAL_USER]
        orders = [named["order"]] if "order" in named else list(_OF_LOGS["order"])
        usual = [name for names in _OF_BOOKINGS.values() for name in names]
    times = [name for order in orders if order for name in time_columns_for(order)]
    return Wanted(expected, [*times, *usual, user or USUAL_USER])


def resolve(columns: Columns, table: Table) -> Schema:
    """The schema of a training table. The challenge's layout is the one that needs no names."""
    named = _named(columns)
    further = {
        role: tuple(sorted(map(tidy_header, getattr(columns, role))))
        for role in ("dates", "categorical", "numeric", "known_next")
    }
    taken = {*named.values(), *further["categorical"], *further["numeric"]}
    is_bookings = _is_bookings(named, table)
    roles = {
        role: table.find([name for name in names if name not in taken or role == "item"])
        for role, names in (_OF_BOOKINGS if is_bookings else _OF_LOGS).items()
        if role not in named and not (role == "session" and columns.gap)
    }
    roles |= {role: name for role, name in named.items() if name != NO_COLUMN}
    if not roles.get("session") and "user" not in named:
        roles["user"] = table.find([USUAL_USER])
    _require_roles(roles, table, is_bookings)

    trip, item, order = roles.get("session"), str(roles["item"]), roles.get("order")
    categories, known_next = further["categorical"], further["known_next"]
    if is_bookings:
        taken |= set(filter(None, roles.values()))
        usual = (name for name in BOOKINGS.categories if name in table.frame and name not in taken)
        categories = (*usual, *categories)
        known = (name for name in BOOKINGS.known_next if name in categories)
        days = filter(None, [roles["checkin"], roles.get("checkout")])
        known_next = tuple(dict.fromkeys([*days, *known, *known_next]))
    is_challenge = is_bookings and (trip, item) == (BOOKINGS.trip, BOOKINGS.item)
    schema = Schema(
        trip=trip or SESSIONS.trip,
        item=item,
        order=order,
        checkin=roles.get("checkin"),
        checkout=roles.get("checkout"),
        user=roles.get("user"),
        region=roles.get("region"),
        dates=further["dates"],
        categories=categories,
        numbers=further["numeric"],
        known_next=known_next,
        gap=None if trip else columns.gap or _DEFAULT_GAPS[is_bookings],
        concealed=BOOKINGS.concealed if is_challenge else "" if known_next else None,
        headers=(
            (columns.session_column or trip) if trip else SESSIONS.trip,
            columns.item_column or item,
        ),
    )
    _check(schema, columns)
    return schema


def _named(columns: Columns) -> dict[str, str]:
    given = {role: getattr(columns, f"{role}_column") for role in _ROLES}
    named = {role: tidy_header(name) for role, name in given.items() if name}
    if "time" in named and named.setdefault("order", named["time"]) != named.pop("time"):
        raise JaxtripError("trips are ordered by one column: name time_column or order_column")
    if "order" in named and named.keys() & {"checkin", "checkout"}:
        raise JaxtripError("bookings are ordered by their check-in: drop the time or order column")
    return named


def _is_bookings(named: dict[str, str], table: Table) -> bool:
    if named.keys() & {"checkin", "checkout", "order"}:
        return "order" not in named
    is_challenge = {BOOKINGS.trip, BOOKINGS.item} <= set(table.headers)
    has_checkin = not set(table.headers).isdisjoint(_OF_BOOKINGS["checkin"])
    if SESSIONS.order in table.headers:
        return is_challenge and has_checkin and not named.keys() & {"session", "item"}
    return has_checkin or is_challenge


def _require_roles(roles: dict[str, str | None], table: Table, is_bookings: bool) -> None:
    usual, when = (_OF_BOOKINGS, "checkin") if is_bookings else (_OF_LOGS, "order")
    flags = {
        "session": "--session_column or --user_column",
        when: "--checkin_column or --order_column",
        "item": "--item_column",
    }
    found = roles | {"session": roles.get("session") or roles.get("user")}
    if missing := [role for role in flags if not found.get(role)]:
        table.lacks(
            " or ".join(f"for the {role}, such as {usual[role][0]}" for role in missing),
            f": name yours with {', '.join(flags[role] for role in missing)} "
            "(in Python, jaxtrip.Columns)",
        )


def _check(schema: Schema, columns: Columns) -> None:
    ids = [schema.trip, schema.item, *filter(None, [schema.user])]
    # The order may be a feature too, and so may the user.
    _require_distinct([*ids, *filter(None, [schema.order, *schema.stay_dates])])
    _require_distinct([schema.trip, schema.item, *schema.features])
    if stray := set(schema.known_next) - {*schema.features, schema.order}:
        raise JaxtripError(f"known_next names {min(stray)}, which is not among the features")
    if taken := {schema.trip, schema.item} & {"rank", "probability"}:
        raise JaxtripError(f"results have a column {min(taken)} of their own: rename yours")
    if columns.gap and not schema.gap:
        raise JaxtripError("gap would do nothing: session_column already tells the trips apart")


def _require_distinct(names: Sequence[str]) -> None:
    if "" in names or len(set(names)) < len(names):
        raise JaxtripError(f"each column needs a name and one role, not: {', '.join(names)}")
