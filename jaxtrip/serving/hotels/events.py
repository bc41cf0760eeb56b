"""A request's live session, as a table of events that the model's reader takes."""

import itertools
from collections.abc import Mapping

import pandas as pd

from jaxtrip.core.dtypes import TEXT
from jaxtrip.core.errors import FieldError
from jaxtrip.data.io.cells import read_category, read_id
from jaxtrip.data.io.headers import tidy_header
from jaxtrip.data.roles.likings import liking_columns
from jaxtrip.data.schema import SPELLINGS, named_columns
from jaxtrip.hotels.reader import HotelReader
from jaxtrip.hotels.recommender import HotelRecommender
from jaxtrip.serving.hotels.bodies import Session

SESSION_ID = "live"
_Row = dict[str, str | None]


def as_events(session: Session, model: HotelRecommender) -> pd.DataFrame:
    """One session in the order given. A last row without a hotel says where it searches."""
    rows, reader, market = [], model.fitted.reader, read_category(str(session.market))
    for index, event in enumerate(session.events):
        row = _as_row(event, reader)
        if not read_id(row["(item)"] or "") and not read_category(row["(market)"] or ""):
            raise FieldError(f"events.{index}.item_id", "is required, or else a market")
        rows.append(row)
    if market is not None or not rows:
        # It keeps the last event's further columns, which a user's type may depend on.
        last = rows[-1] if rows else {}
        search = {"(item)": None, "(shown)": None, "(action)": "click", "(market)": market}
        rows.append(last | search)
    placed = [row | {"(session)": SESSION_ID, "(order)": str(n)} for n, row in enumerate(rows)]
    table, find_market = pd.DataFrame(placed, dtype=TEXT), model.fitted.model.inventory.find_market
    table["(market)"] = table["(market)"].map(
        lambda name: find_market(name) or read_category(name), na_action="ignore"
    )
    return table


def role_headers(reader: HotelReader) -> dict[str, str]:
    """For each "(role)", a header that the model's reader takes for it."""
    named, ignored = named_columns(reader.columns), reader.of_events.ignored
    taken = {*ignored, *named.values()}
    return {
        f"({role})": next((n for n in names if n not in taken or n == named.get(role)), names[0])
        for role, names in SPELLINGS.items()
    }


def _as_row(event: Mapping[str, object], reader: HotelReader) -> _Row:
    """An event with each role's cell under "(role)", and any further columns."""
    named, ignored = named_columns(reader.columns), reader.of_events.ignored
    cells = {
        tidy_header(name): str(cell).strip() for name, cell in event.items() if cell is not None
    }

    def cell_of(role: str) -> str | None:
        headers = (named.get(role), *SPELLINGS[role])
        return next(
            (cells[header] for header in headers if header in cells and header not in ignored), None
        )

    further = {*reader.further_columns, *liking_columns(reader.columns).values()}
    further -= {*named.values(), *itertools.chain(*SPELLINGS.values())}
    return {
        **{header: cell for header, cell in cells.items() if header in further},
        "(item)": cell_of("item"),
        "(market)": cell_of("market"),
        "(shown)": cell_of("shown"),
        "(action)": cell_of("action") or reader.columns.default_action,
    }
