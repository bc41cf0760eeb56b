"""The routes that answer "where next?". Their docstrings show in /openapi.json."""

import asyncio
import concurrent.futures
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Query

from jaxtrip.core.errors import FieldError
from jaxtrip.core.numerics.topk import padded_sizes
from jaxtrip.data.io.cells import read_id
from jaxtrip.data.io.headers import tidy_header
from jaxtrip.data.one_trip import Record
from jaxtrip.data.rules.allowed import Rules
from jaxtrip.serving import limits
from jaxtrip.serving.metrics import ServerMetrics
from jaxtrip.serving.together import Together
from jaxtrip.serving.trips.bodies import (
    BatchReply,
    CitiesReply,
    ExplainReply,
    ExplainRequest,
    NextReply,
    NextRequest,
    NextTrip,
    PlanReply,
    PlanRequest,
    SimilarQuery,
    SimilarReply,
    TripInputs,
    TripSoFar,
)
from jaxtrip.serving.trips.cities import CityDirectory
from jaxtrip.serving.trips.inputs import describe_inputs
from jaxtrip.trips.inference.answering import MOST_TOGETHER, PRECOMPILED_K, Question
from jaxtrip.trips.recommender import Recommender

_CITIES_FOUND = 8
_Json = dict[str, Any]
ResultT = TypeVar("ResultT")


def largest_k(model: Recommender) -> int:
    """The longest list that a request may ask for."""
    return min(model.largest_k, PRECOMPILED_K)


def router(model: Recommender, names: Mapping[str, str], metrics: ServerMetrics) -> APIRouter:
    """Warms the model up and makes its routes. `names` has the cities' names by id."""
    routes = APIRouter(prefix="/v1", route_class=limits.LimitedRoute)
    cities, item = CityDirectory(model, names), model.workdir.schema.item
    inputs = describe_inputs(model, cities)
    _warm_up(model)
    together = Together(model.answerer.answer, MOST_TOGETHER)
    # Plans take far longer than lists, so they queue by themselves and hold none of those up.
    slow_lane = concurrent.futures.ThreadPoolExecutor(max_workers=1)

    async def in_slow_lane(work: Callable[[], ResultT]) -> ResultT:
        return await asyncio.wrap_future(slow_lane.submit(work))

    def count_ids(trip: TripSoFar, unknown: Mapping[str, Sequence[str]]) -> None:
        stays, strange = [*trip.stays, *trip.history], set(unknown.get(item, ()))
        metrics.count_ids("trips", len(stays), _count_among(stays, item, strange) if strange else 0)

    async def answer(trip: NextTrip, field: str = "") -> _Json:
        def read() -> Question:
            try:
                rules = Rules(
                    trip.exclude_visited, trip.exclude_current, trip.candidates, trip.where or ()
                )
                return model.answerer.read(
                    trip.stays, trip.next, trip.k, trip.last, trip.history, rules
                )
            except FieldError as error:
                raise FieldError(field + error.field, error.problem) from None

        found = await together.ask(read)
        count_ids(trip, found.unknown)
        return {
            "recommendations": [
                cities.describe(city) | {"probability": probability}
                for city, probability in zip(found.items, found.probabilities, strict=True)
            ],
            "unknown": found.unknown,
            "ignored": found.ignored,
        }

    @routes.post("/next", response_model=NextReply | BatchReply, response_model_exclude_none=True)
    async def next_cities(request: NextRequest) -> _Json:
        """The likeliest next cities. A stay has the training table's columns."""
        if request.trips is None:
            return await answer(request)
        answers = (answer(trip, f"trips.{n}.") for n, trip in enumerate(_batch_of(request)))
        results = await asyncio.gather(*answers, return_exceptions=True)
        for result in results:
            if isinstance(result, BaseException):
                raise result
        return {"results": results}

    @routes.post("/plan", response_model=PlanReply, response_model_exclude_none=True)
    async def plan(trip: PlanRequest) -> _Json:
        """The likeliest ways to go on for some stops."""
        given = trip.model_dump(exclude={"stays", "next"})
        found = await in_slow_lane(lambda: model.plan(trip.stays, following=trip.next, **given))
        count_ids(trip, found.attrs["unknown"])
        plans = [
            {"stops": [*map(cities.describe, stops)], "probability": probability}
            for _, *stops, probability in found.to_numpy()
        ]
        return {"plans": plans} | {name: found.attrs[name] for name in ("unknown", "ignored")}

    @routes.post("/explain", response_model=ExplainReply, response_model_exclude_none=True)
    async def explain(trip: ExplainRequest) -> _Json:
        """How far each stay moves one city's probability, and what the counts say."""
        given = trip.stays, str(trip.item), trip.next, trip.last, trip.history
        found = await in_slow_lane(lambda: model.explain(*given))
        count_ids(trip, found.unknown)
        stays = found.stays.to_dict("records")
        return found.as_json() | {"stays": [cities.describe(stay["id"]) | stay for stay in stays]}

    @routes.get("/similar", response_model=SimilarReply, response_model_exclude_none=True)
    def similar(query: Annotated[SimilarQuery, Query()]) -> _Json:
        """The cities whose vectors are nearest to one's."""
        found = model.similar(**query.model_dump()).to_numpy()
        return {
            "results": [cities.describe(city) | {"score": score} for _, city, score, *_ in found]
        }

    @routes.get("/cities", response_model=CitiesReply, response_model_exclude_none=True)
    def find_cities(
        query: limits.Words = "",
        k: limits.QueryK = _CITIES_FOUND,
        where: Annotated[list[str] | None, Query()] = None,
        id: Annotated[list[str] | None, Query(max_length=limits.STAYS)] = None,
    ) -> _Json:
        """The cities that match a query, exact names first, or else the known ones of some ids."""
        found = filter(cities.__contains__, id) if id else cities.search(query, k, where or ())
        return {"cities": [cities.describe(city) for city in found]}

    @routes.get("/inputs", response_model_exclude_none=True)
    async def what_it_takes() -> TripInputs:
        """What a request may tell this model."""
        return inputs

    return routes


def _warm_up(model: Recommender) -> None:
    """Also reads all that the routes need of the workdir, which may then be deleted."""
    model.answerer.warm_up(together=True)
    city = model.embeddings().index[0]
    model.explain([city], city)
    for k in padded_sizes(PRECOMPILED_K, 16):
        model.similar(city, k)


def _batch_of(request: NextRequest) -> list[NextTrip]:
    shared = {name: getattr(request, name) for name in request.model_fields_set - {"trips"}}
    if of_one_trip := shared.keys() & {"stays", "history"}:
        raise FieldError(min(of_one_trip), "belongs in each of the trips")
    return [
        trip.model_copy(update={n: v for n, v in shared.items() if n not in trip.model_fields_set})
        for trip in request.trips or ()
    ]


def _count_among(stays: Sequence[Record], column: str, ids: set[str]) -> int:
    cells = (cell for stay in stays for name, cell in stay.items() if tidy_header(name) == column)
    return sum(read_id(str(cell)) in ids for cell in cells)
