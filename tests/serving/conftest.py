import contextlib
import threading

import pytest
import uvicorn

from jaxtrip.serving import server


@pytest.fixture(scope="module")
def serve():
    """Gives the address of an app on loopback."""

    def start(app):
        listener = running.enter_context(server.bound("127.0.0.1", 0))
        engine = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none", lifespan="off"))
        thread = threading.Thread(target=engine.run, args=([listener],))
        thread.start()
        running.callback(thread.join)
        running.callback(setattr, engine, "should_exit", True)
        return f"http://127.0.0.1:{listener.getsockname()[1]}/"

    with contextlib.ExitStack() as running:
        yield start


@pytest.fixture
def page(browser):
    """At phone width. No script may fail, ask another host, or make the page scroll sideways."""
    with browser.new_context(viewport={"width": 360, "height": 700}) as context:
        context.set_default_timeout(20_000)
        page, faults, requested = context.new_page(), [], []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: requested.append(request.url))
        yield page
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        assert (faults, page.locator("img").count()) == ([], 0)
        assert all(url.startswith("http://127.0.0.1:") for url in requested)
