"""The app: its routes, its limits and the way it reports a bad request."""

import contextlib
import json
import logging
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

from jaxtrip.core.errors import FieldError, JaxtripError
from jaxtrip.core.progress import log
from jaxtrip.hotels.recommender import HotelRecommender
from jaxtrip.serving import hotel_routes, trip_routes
from jaxtrip.trips.recommender import Recommender

_PAGE = Path(__file__).parent / "page"
_POLICY = {"Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'"}


def create_app(
    trips: Recommender | None,
    hotels: Sequence[HotelRecommender] = (),
    names: Mapping[str, str] | None = None,
    hotel_names: Mapping[str, str] | None = None,
    is_demo: bool = False,
) -> FastAPI:
    """It is warm when this returns, so no request waits for a compilation."""
    # FastAPI's own docs pages load scripts from the network.
    app = FastAPI(title="jaxtrip", docs_url=None, redoc_url=None, lifespan=_without_chatter)
    log.info("warming up")
    if trips:
        app.include_router(trip_routes.router(trips, names or {}))
    if hotels:
        app.include_router(hotel_routes.router(hotels, hotel_names or {}))

    @app.get("/healthz")
    async def health() -> dict[str, Any]:
        """What is being served."""
        return {
            "status": "ok",
            "demo": is_demo,
            "item_column": trips.workdir.schema.item if trips else None,
            "largest_k": trip_routes.largest_k(trips) if trips else None,
            "hotels": [own.config.name for own in hotels],
        }

    @app.get("/", include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(_PAGE / "index.html", headers=_POLICY)

    app.mount("/page", StaticFiles(directory=_PAGE))
    app.add_exception_handler(RequestValidationError, _refuse)
    app.add_exception_handler(JaxtripError, _refuse)
    return app


@contextlib.asynccontextmanager
async def _without_chatter(_: FastAPI) -> AsyncIterator[None]:
    """What a command would tell its user, a reply tells the client."""
    level = log.level
    log.setLevel(logging.WARNING)
    yield
    log.setLevel(level)


async def _refuse(_: Request, error: Exception) -> Response:
    """Unlike FastAPI's own reply, it does not echo the input, which may not be valid JSON."""
    if isinstance(error, RequestValidationError):
        faults = [(_field(own), own["msg"]) for own in error.errors()[:10]]
    else:
        faults = [(error.field if isinstance(error, FieldError) else "body", str(error))]
    detail = [{"field": field, "message": message} for field, message in faults]
    return Response(json.dumps({"detail": detail}), 422, media_type="application/json")


def _field(fault: Mapping[str, Any]) -> str:
    path = fault["loc"][1:] * (fault["type"] != "json_invalid")
    return ".".join(str(part)[:80] for part in path) or fault["loc"][0]
