"""What a request may hold."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi import HTTPException, Query, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field
from starlette.types import Message

from jaxtrip.trips.config import MAX_CONTEXT
from jaxtrip.trips.recommender import PRECOMPILED_K

BODY_BYTES = 1 << 20
STAYS = MAX_CONTEXT
"""Of a trip, and likewise the events of a session."""
CANDIDATES = 1000
COLUMNS = 200
"""Of one stay or event."""
CHARACTERS = 1000
"""Of one cell."""


def _checked_cell(value: object) -> object:
    if isinstance(value, list | dict):
        raise ValueError("must be text, a number or null")
    if isinstance(value, str) and len(value) > CHARACTERS:
        raise ValueError(f"must be at most {CHARACTERS:,} characters")
    str(value).encode()  # JSON can spell half a character, and then this raises a ValueError.
    return value


Cell = Annotated[str | int | float | bool | None, BeforeValidator(_checked_cell)]
Record = Annotated[dict[str, Cell], Field(max_length=COLUMNS)]
BodyK = Annotated[int, Field(ge=1, le=PRECOMPILED_K, strict=True)]
QueryK = Annotated[int, Query(ge=1, le=PRECOMPILED_K)]
Words = Annotated[str, Query(max_length=200)]


class Body(BaseModel):
    """The base of every request body. A misspelt field is an error."""

    model_config = ConfigDict(extra="forbid")


class LimitedRoute(APIRoute):
    """Stops reading a body at the limit. Starlette's limit would not say what was too large."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        """Wraps FastAPI's handler, to count the bytes as they arrive."""
        handle = super().get_route_handler()

        async def within_limit(request: Request) -> Response:
            size = 0

            async def receive() -> Message:
                nonlocal size
                message = await request.receive()
                size += len(message.get("body", b""))
                if size > BODY_BYTES:
                    fault = {"field": "body", "message": f"must be at most {BODY_BYTES:,} bytes"}
                    raise HTTPException(413, [fault])
                return message

            return await handle(Request(request.scope, receive))

        return within_limit
