"""Runs the app on uvicorn."""

import asyncio
import gc
import ipaddress
import socket
from collections.abc import Sequence

import uvicorn
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.progress import log
from jaxtrip.serving import limits


class _TimeLimitedProtocol(HttpToolsProtocol):
    """Drops a client that stalls. uvicorn has no limit on headers, or on taking a reply."""

    _deadline: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._allow(limits.EXCHANGE_SECONDS)

    def on_response_complete(self) -> None:
        super().on_response_complete()
        if not self.transport.is_closing():
            self._allow(limits.EXCHANGE_SECONDS)

    def shutdown(self) -> None:
        super().shutdown()
        self._allow(limits.SHUTDOWN_SECONDS)

    def connection_lost(self, exc: Exception | None) -> None:
        if self._deadline:
            self._deadline.cancel()
        super().connection_lost(exc)

    def _allow(self, seconds: float) -> None:
        if self._deadline:
            self._deadline.cancel()
        self._deadline = asyncio.get_running_loop().call_later(seconds, self.transport.abort)


def bound(host: str, port: int) -> socket.socket:
    """A socket that holds the port during the slow start. Connections wait until `run`."""
    if not host:
        raise JaxtripError("host is empty: 127.0.0.1 is this machine alone, and 0.0.0.0 is open")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        # It listens at once: until then, Linux lets another server bind the same port.
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise JaxtripError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Connections inherit it.
    return listener


def run(app: ASGIApp, listener: socket.socket, allowed_hosts: Sequence[str] = ()) -> None:
    """Serves until interrupted. On loopback, it refuses any Host but itself and `allowed_hosts`."""
    address, port = listener.getsockname()[:2]
    host = f"[{address}]" if ":" in address else address
    if ipaddress.ip_address(address).is_loopback:
        # Otherwise any web page could reach it, by pointing its domain name at this address.
        app = TrustedHostMiddleware(app, [host, "localhost", *allowed_hosts])
    log.info("serving on http://%s:%d", host, port)
    config = uvicorn.Config(
        app,
        http=_TimeLimitedProtocol,
        ws="none",
        log_level="warning",
        timeout_graceful_shutdown=2 * limits.SHUTDOWN_SECONDS,
    )
    # Otherwise the collector goes through all that was loaded now and then, for 0.2 s each time.
    gc.freeze()
    uvicorn.Server(config).run([listener])
