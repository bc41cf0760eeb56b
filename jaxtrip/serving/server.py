"""Runs the app on uvicorn."""

import ipaddress
import socket
from collections.abc import Sequence

import uvicorn
from fastapi import FastAPI
from starlette.middleware.trustedhost import TrustedHostMiddleware

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.progress import log


def bound(host: str, port: int) -> socket.socket:
    """A socket that holds the port during the slow start. It refuses connections until `run`."""
    if not host:
        raise JaxtripError("host is empty: 127.0.0.1 is this machine alone, and 0.0.0.0 is open")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.socket(family, proto=socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise JaxtripError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    return listener


def run(app: FastAPI, listener: socket.socket, allowed_hosts: Sequence[str] = ()) -> None:
    """Serves until interrupted. On loopback, it refuses any Host but itself and `allowed_hosts`."""
    address, port = listener.getsockname()[:2]
    host = f"[{address}]" if ":" in address else address
    if ipaddress.ip_address(address).is_loopback:
        # Otherwise any web page could reach it, by pointing its domain name at this address.
        app.add_middleware(TrustedHostMiddleware, allowed_hosts=[host, "localhost", *allowed_hosts])
    listener.listen()
    log.info("serving on http://%s:%d", host, port)
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
