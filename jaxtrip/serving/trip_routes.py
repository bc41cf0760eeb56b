"""The routes that answer "where next?". Docstrings of routes and bodies show in /openapi.json."""

from collections.abc import Mapping

import numpy as np
from fastapi import APIRouter
from pydantic import BaseModel, Field, StrictBool

from jaxtrip.core.text import WordIndex, normalize_text
from jaxtrip.serving import limits
from jaxtrip.serving.together import Together
from jaxtrip.trips.config import DEFAULT_K
from jaxtrip.trips.inference.answering import MOST_TOGETHER, PRECOMPILED_K
from jaxtrip.trips.recommender import Recommender

_CITIES_FOUND = 8


class NextRequest(limits.Body):
    """A trip so far, what is known of its next stay, and how many cities to give."""

    stays: limits.Records
    history: limits.History = Field([], description="The same user's earlier stays.")
    next: limits.Record | None = None
    last: StrictBool | None = Field(
        None, description="Whether the next stay ends the trip. By default, neither is assumed."
    )
    k: limits.BodyK = DEFAULT_K


class City(BaseModel):
    """A city's id, with its name and country where they are known."""

    id: str
    name: str | None = None
    country: str | None = None


class Recommendation(City):
    """A city, with the probability that it comes next."""

    probability: float


class NextReply(BaseModel):
    """The likeliest next cities, best first, and what in the request could not be used."""

    recommendations: list[Recommendation]
    unknown: dict[str, list[str]] = Field(description="By column, values never seen in training.")
    ignored: list[str] = Field(description="Columns that the model does not use.")


class CitiesReply(BaseModel):
    """The cities that match a query."""

    cities: list[City]


class _CityDirectory:
    """The cities that a model knows, to look up by id or by the words that people type."""

    def __init__(self, model: Recommender, names: Mapping[str, str]) -> None:
        items = model.items()
        if "name" in items:
            names = {**dict(items["name"].dropna().reset_index().to_numpy()), **names}
        self._names, self._countries = names, items["region"].dropna().to_dict()
        self._ids = items.sort_values("stays", ascending=False, kind="stable").index.tolist()
        self._known_ids = set(self._ids)
        texts = [
            f"{names.get(city, '')} {city} {self._countries.get(city, '')}" for city in self._ids
        ]
        self._index = WordIndex([normalize_text(text) for text in texts])

    def describe(self, city: str) -> dict[str, str | None]:
        """The fields of a `City`."""
        return {"id": city, "name": self._names.get(city), "country": self._countries.get(city)}

    def search(self, query: str, k: int) -> list[str]:
        """The city whose id is the query, if any, and then the most visited that match it."""
        places = np.arange(len(self._ids))
        for prefix in normalize_text(query).split():
            places = np.intersect1d(places, self._index.names_with_prefix(prefix))
        found = [self._ids[place] for place in places[:k]]
        if query in self._known_ids:
            found = [query, *(city for city in found if city != query)]
        return found[:k]


def largest_k(model: Recommender) -> int:
    """The longest list that a request may ask for."""
    return min(model.largest_k, PRECOMPILED_K)


def router(model: Recommender, names: Mapping[str, str]) -> APIRouter:
    """Warms the model up and makes its routes. `names` has the cities' names by id."""
    routes = APIRouter(prefix="/v1", route_class=limits.LimitedRoute)
    cities = _CityDirectory(model, names)
    model.answerer.warm_up(together=True)
    together = Together(model.answerer.answer, MOST_TOGETHER)

    @routes.post("/next", response_model=NextReply, response_model_exclude_none=True)
    async def next_cities(trip: NextRequest) -> dict[str, object]:
        """The likeliest next cities. A stay has the training table's columns."""
        answer = await together.ask(
            lambda: model.answerer.read(trip.stays, trip.next, trip.k, trip.last, trip.history)
        )
        return {
            "recommendations": [
                cities.describe(city) | {"probability": probability}
                for city, probability in zip(answer.items, answer.probabilities, strict=True)
            ],
            "unknown": answer.unknown,
            "ignored": answer.ignored,
        }

    @routes.get("/cities", response_model=CitiesReply, response_model_exclude_none=True)
    def find_cities(
        query: limits.Words = "", k: limits.QueryK = _CITIES_FOUND
    ) -> dict[str, object]:
        """Cities, most visited first. Each query word begins a word of the name, id or country."""
        return {"cities": [cities.describe(city) for city in cities.search(query, k)]}

    return routes
