"""Where to stay?"""

import contextlib
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any

import pandas as pd
from fastapi import APIRouter, HTTPException, Query
from pydantic import BaseModel, Field

from jaxtrip.core.errors import FieldError, JaxtripError
from jaxtrip.core.names import fold
from jaxtrip.data.columns import as_text
from jaxtrip.data.schema import SPELLINGS, tidy_header
from jaxtrip.hotels.config import K
from jaxtrip.hotels.recommender import HotelRecommender
from jaxtrip.serving import limits
from jaxtrip.trips.recommender import READY_K

_OWN_ROUTES = ("concepts", "queries")


class Session(limits.Body):
    events: Annotated[list[limits.Record], Field(max_length=limits.STAYS)] = Field(
        [], description="In order, each with item_id and perhaps action."
    )
    market: limits.Cell = None
    candidates: (
        Annotated[list[limits.Cell], Field(min_length=1, max_length=limits.CANDIDATES)] | None
    ) = None
    k: limits.BodyK = K


class Results(BaseModel):
    results: list[dict[str, Any]]
    unknown: list[str] = Field([], description="Hotels and markets that the model does not know.")


def router(models: Sequence[HotelRecommender], names: Mapping[str, str]) -> APIRouter:
    routes = APIRouter(prefix="/v1/hotels", route_class=limits.LimitedRoute)
    by_role = {
        own.config.name if own.config.name in _OWN_ROUTES else "clicks": own for own in models
    }
    if len(by_role) < len(models):
        raise JaxtripError(
            "serve at most one hotel model of clicks, one of concepts and one of queries"
        )
    if "concepts" in by_role:
        by_role.setdefault("clicks", by_role["concepts"])
    markets = {fold(own): own for own in by_role["clicks"].markets} if "clicks" in by_role else {}
    for model in models:
        model.warm_up(READY_K)

    def model_of(role: str) -> HotelRecommender:
        if role not in by_role:
            raise HTTPException(404, f"this server has no hotel model of {role}")
        return by_role[role]

    def reply(table: pd.DataFrame, unknown: Sequence[str] = ()) -> Results:
        table = table.drop(columns="session_id", errors="ignore").rename(columns={"item_id": "id"})
        rows = json.loads(table[table["rank"] > 0].to_json(orient="records"))
        named = [
            row | ({"name": names[row["id"]]} if row.get("id") in names else {}) for row in rows
        ]
        return Results(results=named, unknown=list(dict.fromkeys(unknown)))

    @routes.get("/similar")
    def similar(hotel: limits.Words, k: limits.QueryK = K, everywhere: bool = False) -> Results:
        """The hotels most like one. One that is unknown, or has no vector, gets the popular."""
        model = model_of("clicks")
        try:
            return reply(model.similar(hotel, k, everywhere).assign(basis="model"))
        except JaxtripError:
            return reply(model.popular(k=k).assign(basis="popular"), [hotel])

    @routes.get("/popular")
    def popular(market: Annotated[list[str], Query(max_length=4)], k: limits.QueryK = K) -> Results:
        """Of the first `market` that the model covers, such as a city's name or else its id."""
        model = model_of("clicks")
        covered = next((markets[fold(own)] for own in market if fold(own) in markets), None)
        return reply(model.popular(covered, k)) if covered else Results(results=[], unknown=market)

    @routes.post("/rank")
    def rank(session: Session) -> Results:
        """A live session's best hotels: of the `candidates`, with features, or of its market."""
        model = model_of("clicks")
        market = None if session.market is None else as_text(session.market)
        events = _events(session, market and markets.get(fold(market), market), model)
        ids = [*events["item_id"].dropna(), *map(as_text, session.candidates or [])]
        unknown = [own for own, is_known in zip(ids, model.knows(ids), strict=True) if not is_known]
        unknown += sorted(set(events["market"].dropna()) - set(model.markets))
        with _blaming("events"):
            if session.candidates is None:
                return reply(model.recommend(events, session.k), unknown)
            candidates = {"session_id": "live", "item_id": list(map(as_text, session.candidates))}
            ranked = model.rank(events, pd.DataFrame(candidates))
            return reply(
                ranked[: session.k] if "k" in session.model_fields_set else ranked, unknown
            )

    @routes.get("/search")
    def search(concept: limits.Words, market: limits.Words = "", k: limits.QueryK = K) -> Results:
        """The hotels that best fit a travel concept."""
        model = model_of("concepts")
        with _blaming("market"):
            model.popular(market or None, 1)
        with _blaming("concept"):
            return reply(model.search(concept, market or None, k))

    @routes.get("/complete")
    def complete(query: limits.Words, k: limits.QueryK = K) -> Results:
        """Places for a query, which may be half typed."""
        return reply(model_of("queries").complete(query, k))

    return routes


def _events(session: Session, market: str | None, model: HotelRecommender) -> pd.DataFrame:
    """One session in the order given. A last row without a hotel says where it searches."""
    named, rows = model.fitted.columns.named(), []
    for place, event in enumerate(session.events):
        cells = {tidy_header(name): as_text(own) for name, own in event.items() if own is not None}
        roles = {
            usual[0]: next((cells[n] for n in (named.get(role), *usual) if n in cells), None)
            for role, usual in SPELLINGS.items()
        }
        if not roles["item_id"] and not roles["market"]:
            raise FieldError(f"events.{place}.item_id", "is required, or else a market")
        spelled = {*named.values(), *sum(SPELLINGS.values(), ())}
        row = {name: roles[name] for name in ("item_id", "market", "impressions")}
        rows.append(
            {n: own for n, own in cells.items() if n not in spelled}
            | row
            | {"action": roles["action"] or "click"}
        )
    if market is not None or not rows:
        search = {"item_id": None, "impressions": None, "action": "click", "market": market}
        rows.append((rows[-1] if rows else {}) | search)
    return pd.DataFrame(rows, dtype="str").assign(session_id="live", step=range(len(rows)))


@contextlib.contextmanager
def _blaming(field: str) -> Iterator[None]:
    try:
        yield
    except JaxtripError as error:
        raise FieldError(field, f"cannot be answered: {error}") from None
