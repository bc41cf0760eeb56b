"""Where next?"""

import functools
from collections.abc import Mapping
from typing import Annotated

import numpy as np
from fastapi import APIRouter
from pydantic import BaseModel, Field

from jaxtrip.core.names import WordIndex, fold
from jaxtrip.data.schema import tidy_header
from jaxtrip.serving import limits
from jaxtrip.trips.config import K
from jaxtrip.trips.recommender import READY_K, Recommender


class Trip(limits.Body):
    stays: Annotated[list[limits.Record], Field(min_length=1, max_length=limits.STAYS)]
    next: limits.Record | None = None
    k: limits.BodyK = K


class City(BaseModel):
    id: str
    name: str | None = None
    country: str | None = None


class Recommendation(City):
    probability: float


class Next(BaseModel):
    recommendations: list[Recommendation]
    unknown: dict[str, list[str]] = Field(description="By column, values never seen in training.")
    ignored: list[str] = Field(description="Columns that the model does not use.")


class Cities(BaseModel):
    cities: list[City]


def largest_k(model: Recommender) -> int:
    return min(model.largest_k, READY_K)


def router(model: Recommender, names: Mapping[str, str]) -> APIRouter:
    routes = APIRouter(prefix="/v1", route_class=limits.LimitedRoute)
    known, used = model.items(), set(model.workdir.schema.columns)
    countries = known["region"].dropna().to_dict()
    ids = known.sort_values("stays", ascending=False, kind="stable").index.tolist()
    folded = [fold(f"{names.get(own, '')} {own} {countries.get(own, '')}") for own in ids]
    index, places = WordIndex(folded), {own: place for place, own in enumerate(ids)}
    model.warm_up()

    def city(own: str) -> dict[str, str | None]:
        return {"id": own, "name": names.get(own), "country": countries.get(own)}

    @routes.post("/next", response_model=Next, response_model_exclude_none=True)
    def next_cities(trip: Trip) -> dict:
        """The likeliest next cities. A stay has the training table's columns."""
        found = model.next(trip.stays, trip.next, trip.k)
        given = {name for stay in (*trip.stays, trip.next or {}) for name in stay}
        return {
            "recommendations": [
                city(own) | {"probability": probability}
                for own, probability in zip(found.items, found.probabilities, strict=True)
            ],
            "unknown": found.unknown,
            "ignored": sorted(name for name in given if tidy_header(name) not in used),
        }

    @routes.get("/cities", response_model=Cities, response_model_exclude_none=True)
    def find_cities(query: limits.Words = "", k: limits.QueryK = 8) -> dict:
        """Those whose name, id or country have words that so begin, most popular first."""
        found = functools.reduce(
            np.intersect1d, map(index.beginning, fold(query).split()), np.arange(len(ids))
        )
        exact = [places[query]] if query in places else []
        return {"cities": [city(ids[own]) for own in dict.fromkeys([*exact, *found[:k]])][:k]}

    return routes
