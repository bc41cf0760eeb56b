"""What /metrics tells. The counts go on across a swap of the models."""

import functools
import time
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)


class ServerMetrics:
    """With a registry of its own, so that a program may make several apps."""

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ours: dict[str, Any] = {"namespace": "jaxtrip", "registry": self.registry}
        self.requests = Counter("requests", "Requests answered.", ["route", "status"], **ours)
        self.seconds = Histogram(
            "request_seconds", "From a request to its reply.", ["route"], buckets=_SECONDS, **ours
        )
        self.swaps = Counter("swaps", "Tries to swap the models.", ["outcome"], **ours)
        self._ids = Counter("ids", "Items in requests' trips or sessions.", ["model"], **ours)
        self._unknown = Counter("unknown_ids", "Those that were not known.", ["model"], **ours)
        self._share = Gauge("unknown_id_share", "Their share since the start.", ["model"], **ours)
        for model in ("trips", "hotels"):
            self.count_ids(model, 0, 0)
            self._share.labels(model).set_function(functools.partial(self._share_of, model))

    def count_ids(self, model: str, ids: int, unknown: int) -> None:
        """`model` is "trips" or "hotels"."""
        self._ids.labels(model).inc(ids)
        self._unknown.labels(model).inc(unknown)

    def _share_of(self, model: str) -> float:
        unknown, ids = (
            next(iter(counter.labels(model).collect())).samples[0].value
            for counter in (self._unknown, self._ids)
        )
        return unknown / max(ids, 1)


class Timed:
    """Middleware that counts and times each request by its route, and never by its raw path."""

    def __init__(self, app: ASGIApp, metrics: ServerMetrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Passes the request on."""
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status = time.perf_counter(), 500

        async def send_noting_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            return await self._app(scope, receive, send_noting_status)
        finally:
            route = getattr(scope.get("route"), "path", "other")
            self._metrics.requests.labels(route, status).inc()
            self._metrics.seconds.labels(route).observe(time.perf_counter() - started)
