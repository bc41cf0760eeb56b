"""The routes that answer "where to stay?", under /v1/hotels."""

import contextlib
import itertools
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal

import pandas as pd
from fastapi import APIRouter, HTTPException, Query
from pydantic import BaseModel, Field, FiniteFloat

from jaxtrip.core.dtypes import TEXT
from jaxtrip.core.errors import FieldError, JaxtripError
from jaxtrip.data.io.cells import read_category, read_id
from jaxtrip.data.io.headers import tidy_header
from jaxtrip.data.roles.likings import liking_columns
from jaxtrip.data.schema import SPELLINGS, named_columns
from jaxtrip.hotels.config import DEFAULT_K
from jaxtrip.hotels.reader import HotelReader
from jaxtrip.hotels.recommender import HotelRecommender
from jaxtrip.serving import limits
from jaxtrip.serving.metrics import ServerMetrics
from jaxtrip.trips.inference.answering import PRECOMPILED_K

_Purpose = Literal["clicks", "concepts", "queries"]
_Row = dict[str, str | None]
_SESSION_ID = "live"


class HotelRules(limits.Body):
    """What a list may hold, and what it tells of each hotel. In a query, repeat a name."""

    where: limits.Conditions = Field([], description='Such as ["price<200", "stars>=4"].')
    candidates: limits.Ids | None = Field(None, description="The hotels that are available.")
    columns: limits.Conditions = Field([], description="Those of the catalogue to give too.")

    def rules(self) -> dict[str, Any]:
        """As keywords."""
        return {name: getattr(self, name) for name in HotelRules.model_fields}


class _Listing(HotelRules):
    k: limits.QueryK = DEFAULT_K
    candidates: list[str] | None = Field(None, max_length=limits.CANDIDATES)  # type: ignore[assignment]

    def unknown_to(self, model: HotelRecommender) -> list[str]:
        ids = self.candidates or []
        return list(itertools.compress(ids, ~model.knows(ids)))


class _Similar(_Listing):
    hotel: limits.Words
    everywhere: bool = False


class _Popular(_Listing):
    market: list[str] = Field([], max_length=4)


class _Search(_Listing):
    concept: limits.Words
    market: limits.Words = ""


class _OfUser(_Listing):
    user: limits.Words
    everywhere: bool = False


class Session(HotelRules):
    """A live session, and perhaps the hotels to rank for it."""

    events: limits.Records = Field(
        [], description="In order, each with item_id and perhaps action."
    )
    market: limits.Cell = None
    candidates: (
        Annotated[list[limits.Id], Field(min_length=1, max_length=limits.CANDIDATES)] | None
    ) = None
    prices: Annotated[list[FiniteFloat | None], Field(max_length=limits.CANDIDATES)] | None = Field(
        None, description="One for each candidate, for the ranker."
    )
    k: limits.BodyK = DEFAULT_K


class Results(BaseModel):
    """Hotels or places, best first."""

    results: list[dict[str, Any]]
    unknown: list[str] = Field([], description="Hotels and markets that the model does not know.")


class QueryVector(BaseModel):
    """For an index of `hotels export --retrieval`."""

    vector: list[float]
    market: str | None


class SearchResults(Results):
    """Hotels, with how the search was understood."""

    concepts: list[str]
    notes: list[str] = Field(description="What was guessed or ignored, and if no answer is good.")


def router(
    models: Sequence[HotelRecommender], names: Mapping[str, str], metrics: ServerMetrics
) -> APIRouter:
    """Warms the models up, and returns their routes. `names` are the hotels', by id."""
    routes = APIRouter(prefix="/v1/hotels", route_class=limits.LimitedRoute)
    by_purpose = _by_purpose(models)
    for model in models:
        model.warm_up(PRECOMPILED_K)

    def model_of(purpose: _Purpose) -> HotelRecommender:
        if purpose not in by_purpose:
            raise HTTPException(404, f"this server has no hotel model of {purpose}")
        return by_purpose[purpose]

    def reply(table: pd.DataFrame, unknown: Sequence[str] = ()) -> Results:
        table = table.drop(columns=["session_id", "user_id", "id"], errors="ignore")
        table = table.rename(columns={"item_id": "id"})
        rows = json.loads(table[table["rank"] > 0].to_json(orient="records"))
        for row in rows:
            if row.get("id") in names:
                row["name"] = names[row["id"]]
        return Results(results=rows, unknown=list(dict.fromkeys(unknown)))

    @routes.get("/similar")
    def similar(query: Annotated[_Similar, Query()]) -> Results:
        """The hotels most like one. One that is unknown, or has no vector, gets the popular."""
        model, hotel, rules = model_of("clicks"), query.hotel, query.rules()
        metrics.count_ids("hotels", 1, int(not model.knows([hotel])[0]))
        try:
            found = model.similar(hotel, query.k, query.everywhere, **rules)
        except JaxtripError:  # A fault in the rules is raised again here.
            found = model.popular(k=query.k, **rules)
            return reply(found.assign(basis="popular"), [hotel, *query.unknown_to(model)])
        return reply(found.assign(basis="model"), query.unknown_to(model))

    @routes.get("/popular")
    def popular(query: Annotated[_Popular, Query()]) -> Results:
        """Of the first `market` that the model covers, such as a city's name or else its id."""
        model = model_of("clicks")
        covered = filter(None, map(model.fitted.model.inventory.find_market, query.market))
        for name in covered if query.market else [None]:
            return reply(model.popular(name, query.k, **query.rules()), query.unknown_to(model))
        return Results(results=[], unknown=query.market)

    @routes.get("/recommend")
    def recommend(query: Annotated[_OfUser, Query()]) -> Results:
        """For a user that als or bpr was fitted to. Any other gets the popular."""
        with _blaming("user"):
            found = model_of("clicks").recommend(
                users=[query.user], k=query.k, everywhere=query.everywhere, **query.rules()
            )
        is_unknown = found.attrs["unknown"].keys() - {"candidates"}
        return reply(found, [query.user] * bool(is_unknown) + query.unknown_to(model_of("clicks")))

    @routes.post("/query_vector")
    def query_vector(session: Session) -> QueryVector:
        """A live session's side of the inner product, and the market to search."""
        model = model_of("clicks")
        events = _as_events(session, model).rename(columns=_headers(model.fitted.reader))
        with _blaming("events"):
            found = model.query_vectors(events)
        return QueryVector(vector=found.iloc[0].tolist(), market=found.attrs["markets"][0])

    @routes.post("/rank")
    def rank(session: Session) -> Results:
        """A live session's best hotels: of the `candidates`, with features, or of its market."""
        model, rules = model_of("clicks"), session.rules()
        reader = model.fitted.reader
        known = reader.of_events.vocabularies
        by_role = _as_events(session, model)
        events = by_role.rename(columns=_headers(reader))
        candidates = [str(hotel) for hotel in session.candidates or []]
        given = [*by_role["(item)"].dropna(), *candidates]
        ids = list(filter(None, (read_id(hotel, known["item"]) for hotel in given)))
        unknown = list(itertools.compress(ids, ~model.knows(ids)))
        metrics.count_ids("hotels", len(ids), len(unknown))
        unknown += [name for name in by_role["(market)"].dropna() if name not in known["market"]]
        if session.prices is not None and len(session.prices) != len(candidates):
            raise FieldError("prices", "must have one for each of the candidates")
        with _blaming("events"):
            if session.candidates is None:
                return reply(model.recommend(events, session.k, **rules), unknown)
            table = pd.DataFrame({"session_id": _SESSION_ID, "item_id": candidates})
            if session.prices is not None:
                table["price"] = pd.Series(session.prices, dtype=float)
            ranked = model.rank(events, table, where=session.where, columns=session.columns)
            if "k" in session.model_fields_set:  # By default, every candidate is returned.
                ranked = ranked[: session.k]
            return reply(ranked, unknown)

    @routes.get("/search")
    def search(query: Annotated[_Search, Query()]) -> SearchResults:
        """The hotels that best fit a travel concept."""
        model, market = model_of("concepts"), query.market or None
        with _blaming("market"):
            model.popular(market, 1)  # Only to find out whether the market is known.
        with _blaming("concept"):
            found = model.search(query.concept, market, query.k, **query.rules())
        concepts, notes = found.attrs["concepts"], found.attrs["notes"]
        results, unknown = reply(found).results, query.unknown_to(model)
        return SearchResults(results=results, unknown=unknown, concepts=concepts, notes=notes)

    @routes.get("/complete")
    def complete(
        query: limits.Words,
        k: limits.QueryK = DEFAULT_K,
        after: Annotated[list[limits.Words] | None, Query(max_length=20)] = None,
    ) -> Results:
        """Places for a query, which may be half typed, `after` the user's earlier searches."""
        return reply(model_of("queries").complete(query, k, after or ()))

    return routes


def _by_purpose(models: Sequence[HotelRecommender]) -> dict[_Purpose, HotelRecommender]:
    """The model for each group of routes. One of concepts stands in for one of clicks."""
    by_purpose: dict[_Purpose, HotelRecommender] = {}
    for model in models:
        method = model.config.name
        by_purpose[method if method == "concepts" or method == "queries" else "clicks"] = model
    if len(by_purpose) < len(models):
        raise JaxtripError(
            "serve at most one hotel model of clicks, one of concepts and one of queries"
        )
    if "concepts" in by_purpose:
        by_purpose.setdefault("clicks", by_purpose["concepts"])
    return by_purpose


def _as_events(session: Session, model: HotelRecommender) -> pd.DataFrame:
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
    placed = [row | {"(session)": _SESSION_ID, "(order)": str(n)} for n, row in enumerate(rows)]
    table, find_market = pd.DataFrame(placed, dtype=TEXT), model.fitted.model.inventory.find_market
    table["(market)"] = table["(market)"].map(
        lambda name: find_market(name) or read_category(name), na_action="ignore"
    )
    return table


def _headers(reader: HotelReader) -> dict[str, str]:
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


@contextlib.contextmanager
def _blaming(field: str) -> Iterator[None]:
    """Reports an error within the block as a fault in this field of the request."""
    try:
        yield
    except JaxtripError as error:
        if isinstance(error, FieldError) and error.field in HotelRules.model_fields:
            raise
        cause = re.sub(r"^the frame, |[.:] [^.:]*--\w.*", "", str(error))  # A request has no flags.
        raise FieldError(field, f"cannot be answered: {cause}") from None
