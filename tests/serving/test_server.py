"""A real server on loopback, with clients that stall."""

import socket
import threading

import httpx
import pytest
import uvicorn

from jaxtrip import JaxtripError, hotels
from jaxtrip.serving import limits, server
from jaxtrip.serving.app import create_app
from tests.helpers import serving

HALF_A_HEADER = b"POST /v1/hotels/rank HTTP/1.1\r\nHost: localhost\r\n"
HALF_A_BODY = HALF_A_HEADER + b'Content-Type: application/json\r\nContent-Length: 99\r\n\r\n{"k"'


@pytest.fixture
def running(stored, monkeypatch):
    """A function that connects, and one that stops the server and says whether it ended."""
    started, app = [], create_app(None, [hotels.load(stored / "listing2vec")])
    run = uvicorn.Server.run
    monkeypatch.setattr(uvicorn.Server, "run", lambda *given: started.append(given) or run(*given))
    listener = server.bound("127.0.0.1", 0)
    address = listener.getsockname()
    thread = threading.Thread(target=server.run, args=(app, listener), daemon=True)
    thread.start()

    def send(content):
        client = socket.create_connection(address, timeout=30)
        client.sendall(content)
        return client

    def stop():
        started[0][0].should_exit = True
        thread.join(30)
        return not thread.is_alive()

    with send(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n") as client:
        assert b" 200 " in client.recv(99)
    yield send, stop
    stop()


def test_a_stalled_client_is_dropped(running, monkeypatch):
    monkeypatch.setattr(limits, "BODY_SECONDS", 0.2)
    monkeypatch.setattr(limits, "EXCHANGE_SECONDS", 2)
    with running[0](HALF_A_BODY) as in_body, running[0](HALF_A_HEADER) as in_header:
        assert b" 408 " in in_body.recv(99)
        assert in_header.recv(99) == b""


def test_a_stalled_client_does_not_keep_it_from_stopping(running, monkeypatch):
    monkeypatch.setattr(limits, "BODY_SECONDS", 999)
    monkeypatch.setattr(limits, "EXCHANGE_SECONDS", 999)
    monkeypatch.setattr(limits, "SHUTDOWN_SECONDS", 0.2)
    send, stop = running
    with send(
        HALF_A_BODY.replace(b"Content-Type", b"Expect: 100-continue\r\nContent-Type")
    ) as client:
        assert b" 100 " in client.recv(99)
        assert stop()


def test_the_port_is_held_from_the_start():
    with server.bound("127.0.0.1", 0) as first, pytest.raises(JaxtripError, match="cannot listen"):
        server.bound(*first.getsockname())


def test_on_loopback_another_sites_name_is_refused(stored):
    with serving(f"--hotels={stored}/als") as address:
        assert address.startswith("http://127.0.0.1:")
        reply = httpx.get(f"{address}/healthz", headers={"Host": "other.example"}, trust_env=False)
    assert reply.status_code == 400
