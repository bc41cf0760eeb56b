"""What a request may hold."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi import HTTPException, Query, Request, Response
from fastapi.routing import APIRoute
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field
from starlette.exceptions import HTTPException as StarletteError
from starlette.types import Message

from jaxtrip.core.errors import FieldError
from jaxtrip.data.io.cells import read_id
from jaxtrip.trips.config import MAX_CONTEXT
from jaxtrip.trips.inference.answering import PRECOMPILED_K

BODY_BYTES = 1 << 20
STAYS = MAX_CONTEXT
"""Of a trip, and likewise the events of a session."""
HISTORY = 5000
CANDIDATES = 1000
TRIPS = 256
"""Of one request for the next cities."""
PLAN_STEPS, PLAN_K, PLAN_BEAM = 10, 32, 64
COLUMNS = 200
"""Of one stay or event, and of all those of a request together."""
CHARACTERS = 1000
"""Of one cell, or one column's name."""
BODY_SECONDS = 10
EXCHANGE_SECONDS = 20
"""For a request to arrive and its reply to be taken, from the connection or the last reply."""
SHUTDOWN_SECONDS = 3
"""For the requests under way when the server is told to stop."""


def _checked_cell(value: object) -> object:
    if isinstance(value, list | dict):
        raise ValueError("must be text, a number or null")
    if isinstance(value, str) and len(value) > CHARACTERS:
        raise ValueError(f"must be at most {CHARACTERS:,} characters")
    str(value).encode()  # JSON can spell half a character, and then this raises a ValueError.
    return value


def _checked_records(records: list[dict[str, object]]) -> list[dict[str, object]]:
    if len(set().union(*records)) > COLUMNS:
        raise ValueError(f"must have at most {COLUMNS} different columns in all")
    return records


def _checked_id(value: object) -> object:
    if value is None or isinstance(value, bool) or read_id(str(value)) is None:
        raise ValueError("must be an id")
    return value


Cell = Annotated[str | int | float | bool | None, BeforeValidator(_checked_cell)]
Id = Annotated[Cell, AfterValidator(_checked_id)]
Record = Annotated[
    dict[Annotated[str, BeforeValidator(_checked_cell)], Cell], Field(max_length=COLUMNS)
]
Records = Annotated[list[Record], Field(max_length=STAYS), AfterValidator(_checked_records)]
History = Annotated[list[Record], Field(max_length=HISTORY), AfterValidator(_checked_records)]
Ids = Annotated[list[Id], Field(max_length=CANDIDATES)]
Conditions = Annotated[
    list[Annotated[str, BeforeValidator(_checked_cell)]],
    BeforeValidator(lambda where: [where] if isinstance(where, str) else where),
]
BodyK = Annotated[int, Field(ge=1, le=PRECOMPILED_K, strict=True)]
QueryK = Annotated[int, Query(ge=1, le=PRECOMPILED_K)]
Words = Annotated[str, Query(max_length=200)]


class Body(BaseModel):
    """The base of every request body. A misspelt field is an error."""

    model_config = ConfigDict(extra="forbid")


class LimitedRoute(APIRoute):
    """Stops reading a body at its limits. Starlette's would not say what was too large."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        """Wraps FastAPI's handler, to count the bytes as they arrive."""
        handle = super().get_route_handler()

        async def within_limit(request: Request) -> Response:
            size, deadline = 0, asyncio.get_running_loop().time() + BODY_SECONDS

            async def receive() -> Message:
                nonlocal size
                try:
                    async with asyncio.timeout_at(deadline):
                        message = await request.receive()
                except TimeoutError:
                    fault = {"field": "body", "message": f"must arrive within {BODY_SECONDS} s"}
                    raise HTTPException(408, [fault], {"Connection": "close"}) from None
                size += len(message.get("body", b""))
                if size > BODY_BYTES:
                    fault = {"field": "body", "message": f"must be at most {BODY_BYTES:,} bytes"}
                    raise HTTPException(413, [fault])
                return message

            try:
                return await handle(Request(request.scope, receive))
            except StarletteError as error:
                if error.status_code != 400:  # FastAPI's, for JSON that is too deep or too long.
                    raise
                raise FieldError("body", "cannot be read as JSON") from None

        return within_limit
