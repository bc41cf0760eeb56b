"""The routes that answer "where to stay?", under /v1/hotels."""

import contextlib
import itertools
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal

import pandas as pd
from fastapi import APIRouter, HTTPException, Query

from jaxtrip.core.errors import FieldError, JaxtripError
from jaxtrip.core.text import NameSearch
from jaxtrip.data.io.cells import read_id
from jaxtrip.hotels.config import DEFAULT_K
from jaxtrip.hotels.recommender import HotelRecommender
from jaxtrip.serving import limits
from jaxtrip.serving.hotels.bodies import (
    HotelInputs,
    HotelRules,
    PopularQuery,
    QueryVector,
    Results,
    SearchQuery,
    SearchResults,
    Session,
    SimilarHotelsQuery,
    UserQuery,
)
from jaxtrip.serving.hotels.events import SESSION_ID, as_events, role_headers
from jaxtrip.serving.metrics import ServerMetrics
from jaxtrip.trips.inference.answering import PRECOMPILED_K

_Purpose = Literal["clicks", "concepts", "queries"]
_SHOWN_COLUMNS = ("type", "stars", "rating", "price")


def router(
    models: Sequence[HotelRecommender], names: Mapping[str, str], metrics: ServerMetrics
) -> APIRouter:
    """Warms the models up, and returns their routes. `names` are the hotels', by id."""
    routes = APIRouter(prefix="/v1/hotels", route_class=limits.LimitedRoute)
    by_purpose = _by_purpose(models)
    for model in models:
        model.warm_up(PRECOMPILED_K)
    markets = _markets(by_purpose["clicks"]) if "clicks" in by_purpose else []
    find_markets = NameSearch([market["market"] for market in markets])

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

    @routes.get("/inputs")
    def inputs() -> dict[_Purpose, HotelInputs]:
        """Which groups of routes have a model, and what each knows of its hotels."""
        return {purpose: _inputs(model) for purpose, model in by_purpose.items()}

    @routes.get("/markets")
    def list_markets(
        query: limits.Words = "", k: Annotated[int | None, Query(ge=1)] = None
    ) -> Results:
        """All markets, most clicked first, or those whose words begin as the query's do."""
        model_of("clicks")
        return Results(results=[markets[row] for row in find_markets(query)[:k]])

    @routes.get("/concepts")
    def list_concepts() -> Results:
        """The concepts that can be searched for."""
        names = model_of("concepts").vectors(terms=True).index
        return Results(results=[{"concept": name} for name in names])

    @routes.get("/similar")
    def similar(query: Annotated[SimilarHotelsQuery, Query()]) -> Results:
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
    def popular(query: Annotated[PopularQuery, Query()]) -> Results:
        """Of the first `market` that the model covers, such as a city's name or else its id."""
        model = model_of("clicks")
        covered = filter(None, map(model.fitted.model.inventory.find_market, query.market))
        for name in covered if query.market else [None]:
            return reply(model.popular(name, query.k, **query.rules()), query.unknown_to(model))
        return Results(results=[], unknown=query.market)

    @routes.get("/recommend")
    def recommend(query: Annotated[UserQuery, Query()]) -> Results:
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
        events = as_events(session, model).rename(columns=role_headers(model.fitted.reader))
        with _blaming("events"):
            found = model.query_vectors(events)
        return QueryVector(vector=found.iloc[0].tolist(), market=found.attrs["markets"][0])

    @routes.post("/rank")
    def rank(session: Session) -> Results:
        """A live session's best hotels: of the `candidates`, with features, or of its market."""
        model, rules = model_of("clicks"), session.rules()
        reader = model.fitted.reader
        known = reader.of_events.vocabularies
        by_role = as_events(session, model)
        events = by_role.rename(columns=role_headers(reader))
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
            table = pd.DataFrame({"session_id": SESSION_ID, "item_id": candidates})
            if session.prices is not None:
                table["price"] = pd.Series(session.prices, dtype=float)
            ranked = model.rank(events, table, where=session.where, columns=session.columns)
            if "k" in session.model_fields_set:  # By default, every candidate is returned.
                ranked = ranked[: session.k]
            return reply(ranked, unknown)

    @routes.get("/search")
    def search(query: Annotated[SearchQuery, Query()]) -> SearchResults:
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


def _markets(model: HotelRecommender) -> list[dict[str, Any]]:
    """Those that offer any hotel."""
    hotels = model.hotels()[model.fitted.model.is_offered[1:]].groupby("market")["sessions"]
    by_clicks = hotels.sum().sort_values(ascending=False, kind="stable").index
    return [{"market": name, "hotels": n} for name, n in hotels.size()[by_clicks].items()]


def _inputs(model: HotelRecommender) -> HotelInputs:
    columns = {name: name for name in _SHOWN_COLUMNS if name in model.offer.facts.columns}
    if model.offer.name_column:
        columns["name"] = model.offer.name_column
    return HotelInputs(method=model.config.name, markets=len(model.markets), columns=columns)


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
