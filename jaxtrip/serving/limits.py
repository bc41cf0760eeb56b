"""What a request may hold."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi import HTTPException, Query, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from jaxtrip.trips.config import LONGEST_CONTEXT
from jaxtrip.trips.recommender import READY_K

BODY_BYTES, STAYS, CANDIDATES, COLUMNS, CHARACTERS = 1 << 20, LONGEST_CONTEXT, 1000, 200, 1000


def _cell(value: Any) -> Any:
    if isinstance(value, list | dict):
        raise ValueError("must be text, a number or null")
    if isinstance(value, str) and len(value) > CHARACTERS:
        raise ValueError(f"must be at most {CHARACTERS:,} characters")
    str(value).encode()  # JSON can spell half a character, and then this raises a ValueError.
    return value


Cell = Annotated[str | int | float | bool | None, BeforeValidator(_cell)]
Record = Annotated[dict[str, Cell], Field(max_length=COLUMNS)]
BodyK = Annotated[int, Field(ge=1, le=READY_K, strict=True)]
QueryK = Annotated[int, Query(ge=1, le=READY_K)]
Words = Annotated[str, Query(max_length=200)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class LimitedRoute(APIRoute):
    """Stops reading a body at the limit. Starlette's own limit would not say what was too large."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def within_limit(request: Request) -> Response:
            size = 0

            async def receive() -> Any:
                nonlocal size
                message = await request.receive()
                size += len(message.get("body", b""))
                if size > BODY_BYTES:
                    fault = {"field": "body", "message": f"must be at most {BODY_BYTES:,} bytes"}
                    raise HTTPException(413, [fault])
                return message

            return await handle(Request(request.scope, receive))

        return within_limit
