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
    """Takes the port before the slow start, but refuses connections until `run`."""
    if not host:
        raise JaxtripError("host is empty: 127.0.0.1 is this machine alone, and 0.0.0.0 is open")
    own = socket.socket(
        socket.AF_INET6 if ":" in host else socket.AF_INET, proto=socket.IPPROTO_TCP
    )
    own.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        own.bind((host, port))
    except OSError as error:
        own.close()
        raise JaxtripError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    return own


def run(app: FastAPI, own: socket.socket, allowed_hosts: Sequence[str] = ()) -> None:
    address, port = own.getsockname()[:2]
    host = f"[{address}]" if ":" in address else address
    if ipaddress.ip_address(address).is_loopback:
        # Otherwise any web page could reach it, by pointing a name of its own at this address.
        app.add_middleware(TrustedHostMiddleware, allowed_hosts=[host, "localhost", *allowed_hosts])
    own.listen()
    log.info("serving on http://%s:%d", host, port)
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([own])
