"""The app: its routes, its limits and the way it reports a bad request."""

import contextlib
import json
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path
from typing import Literal

import prometheus_client
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, Field
from pydantic_core import ErrorDetails

from jaxtrip.core.errors import FieldError, JaxtripError
from jaxtrip.core.progress import log, phase, warnings_only
from jaxtrip.hotels.recommender import HotelRecommender
from jaxtrip.serving.hotels import routes as hotel_routes
from jaxtrip.serving.metrics import ServerMetrics, Timed
from jaxtrip.serving.trips import routes as trip_routes
from jaxtrip.trips.recommender import Recommender

_PAGE = Path(__file__).parent / "page"
_POLICY = {"Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'"}
_FAULTS_REPORTED = 10
_NAME_CHARACTERS = 80


class ServedModel(BaseModel):
    """One of the models."""

    kind: Literal["trips", "hotels"]
    name: str = Field(description="That of its workdir.")
    version: str = Field(description="A hash of its weights.")
    generated: bool = Field(description="Whether it was trained on data that jaxtrip made up.")


class Health(BaseModel):
    """What is being served."""

    status: str
    demo: bool = Field(description="Whether every model is `generated`.")
    item_column: str | None = Field(description="The column that a stay must have.")
    largest_k: int | None = Field(description="The longest list of next cities.")
    hotels: list[str] = Field(description="The method of each hotel model.")
    models: list[ServedModel]
    swap_error: str | None = Field(description="Why newer models were not swapped in, if so.")


@phase("warming up")
def create_app(
    trips: Recommender | None,
    hotels: Sequence[HotelRecommender] = (),
    names: Mapping[str, str] | None = None,
    hotel_names: Mapping[str, str] | None = None,
    metrics: ServerMetrics | None = None,
) -> FastAPI:
    """Makes the app and warms its models up, so that no request waits for a compilation.

    Args:
        trips: The model behind /v1/next and /v1/cities, if there is one.
        hotels: The models behind /v1/hotels.
        names: The cities' names, by id.
        hotel_names: The hotels' names, by id.
        metrics: Those of an earlier app, to go on counting in.
    """
    # FastAPI's docs pages load scripts from the network.
    app = FastAPI(title="jaxtrip", docs_url=None, redoc_url=None, lifespan=_quiet_while_serving)
    log.info("warming up")
    metrics, served = metrics or ServerMetrics(), []
    if trips:
        app.include_router(trip_routes.router(trips, names or {}, metrics))
        name = " + ".join(path.resolve().name for path in trips.paths)
        generated = trips.workdir.is_generated()
        served.append(
            ServedModel(kind="trips", name=name, version=trips.version, generated=generated)
        )
    if hotels:
        app.include_router(hotel_routes.router(hotels, hotel_names or {}, metrics))
    for model in hotels:
        name = model.workdir.resolve().name if model.workdir else model.config.name
        generated = model.fitted.is_generated
        served.append(
            ServedModel(kind="hotels", name=name, version=model.version, generated=generated)
        )
    app.state.trips, app.state.models, app.state.swap_error = trips, served, None
    facts = [("trips", trips.catalogue.facts)] if trips else []
    facts += [("hotels", model.offer.facts) for model in hotels]
    app.state.rule_columns = {(kind, name) for kind, of_kind in facts for name in of_kind.columns}

    @app.get("/healthz")
    async def health() -> Health:
        """What is being served."""
        return Health(
            status="ok",
            demo=all(model.generated for model in served),
            item_column=trips.workdir.schema.item if trips else None,
            largest_k=trip_routes.largest_k(trips) if trips else None,
            hotels=[model.config.name for model in hotels],
            models=served,
            swap_error=app.state.swap_error,
        )

    @app.get("/metrics", response_class=Response)
    async def prometheus() -> Response:
        """Requests, their latency, and the share of unknown ids, in Prometheus's format."""
        text = prometheus_client.generate_latest(metrics.registry)
        return Response(text, media_type=prometheus_client.CONTENT_TYPE_LATEST)

    @app.get("/", include_in_schema=False)
    async def page() -> FileResponse:
        """The trip planner."""
        return FileResponse(_PAGE / "index.html", headers=_POLICY)

    app.mount("/page", StaticFiles(directory=_PAGE))
    app.add_middleware(Timed, metrics)
    app.add_exception_handler(RequestValidationError, _refuse)
    app.add_exception_handler(JaxtripError, _refuse)
    return app


@contextlib.asynccontextmanager
async def _quiet_while_serving(_: FastAPI) -> AsyncIterator[None]:
    """Logs only warnings: what a request held that was unknown is told in its reply."""
    with warnings_only():
        yield


async def _refuse(_: Request, error: Exception) -> Response:
    """Replies 422. Unlike FastAPI, it does not echo the input, which may not be valid JSON."""
    if isinstance(error, RequestValidationError):
        faults = [(_field_of(fault), fault["msg"]) for fault in error.errors()[:_FAULTS_REPORTED]]
    elif isinstance(error, FieldError):
        faults = [(error.field, str(error))]
    else:
        faults = [("body", str(error))]
    detail = [{"field": field, "message": message} for field, message in faults]
    return Response(json.dumps({"detail": detail}), 422, media_type="application/json")


def _field_of(fault: ErrorDetails) -> str:
    """Names the field at fault, such as "stays.0.city_id", or else the part of the request."""
    request_part, *path = fault["loc"]
    if fault["type"] == "json_invalid":  # Its path is an offset into the text.
        return str(request_part)
    return ".".join(str(step)[:_NAME_CHARACTERS] for step in path) or str(request_part)
