"""The planner in headless Chromium, against a real server on loopback."""

import httpx
import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.helpers import serving

MARKUP = "<img src=x onerror=alert(1)> & Zürich"


@pytest.fixture(scope="module")
def address(stored, tmp_path_factory):
    names = tmp_path_factory.mktemp("names") / "names.csv"
    pd.DataFrame({"id": [1, 2], "name": [MARKUP, "Llanfair" * 12]}).to_csv(names)
    with serving(f"--workdir={stored}/paper", f"--hotels={stored}/als", f"--names={names}") as url:
        yield url


def test_a_trip_by_keyboard_at_phone_width(browser, address):
    page, faults, requested = browser.new_page(viewport={"width": 360, "height": 700}), [], []
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: requested.append(request.url))
    page.goto(address)
    expect(page.locator("#next button")).to_have_count(8)
    page.keyboard.press("Tab")
    page.keyboard.type("zur")
    page.keyboard.press("Enter")
    expect(page.locator("#trip span")).to_have_text([MARKUP])
    expect(page.locator("#stay-title")).to_have_text(f"Hotels in {MARKUP}")
    expect(page.locator("#hotels li")).to_have_count(4)
    page.keyboard.type("llan")
    page.keyboard.press("Enter")
    expect(page.locator("#next-title")).to_contain_text("After Llanfair")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360

    body = {"stays": [{"city_id": 1}, {"city_id": 2}], "k": 8}
    best = httpx.post(f"{address}/v1/next", json=body, trust_env=False).json()["recommendations"]
    expect(page.locator(".chance")).to_have_text([f"{city['probability']:.1%}" for city in best])
    for _ in range(4):  # Past "Start again" and the two stays.
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#trip span").last).to_have_text(best[0].get("name", best[0]["id"]))
    page.get_by_label(f"Remove {MARKUP}").first.click()
    expect(page.locator("#trip li")).to_have_count(2)
    assert (faults, page.locator("img").count()) == ([], 0)
    assert all(url.startswith(address) for url in requested)


def test_on_loopback_another_sites_name_is_refused(address):
    assert address.startswith("http://127.0.0.1:")
    reply = httpx.get(f"{address}/healthz", headers={"Host": "other.example"}, trust_env=False)
    assert reply.status_code == 400
