"""The planner's hotels in headless Chromium, on a server that has no model of trips."""

import httpx
import pandas as pd
import pytest
from playwright.sync_api import expect

from jaxtrip import hotels
from jaxtrip.serving.app import create_app

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def world():
    return hotels.HotelWorld(3, 24, 900, market_names=("New York", "York", "Town 6, Corvia"))


@pytest.fixture(scope="module")
def clicks(world):
    catalog = world.catalog.assign(name="<img src=x> Inn " + world.catalog["item_id"].astype("str"))
    return hotels.fit(world.clicks, hotels.ALS(width=8), catalog=catalog.drop(columns="style"))


@pytest.fixture(scope="module")
def address(serve, world, clicks, stored):
    concepts = world.catalog["style"].map({"beach": "beach", "family": "family friendly"})
    praise = pd.DataFrame({"hotel": world.catalog["item_id"], "concept": concepts.fillna("clean")})
    reviews = hotels.fit(praise.assign(sentiment=1), "concepts", catalog=world.catalog)
    return serve(create_app(None, [clicks, reviews, hotels.load(stored / "queries")]))


def expect_hotels(cards, ids):
    expect(cards.locator("strong")).to_have_text([f"<img src=x> Inn {hotel}" for hotel in ids])


def test_the_routes_list_markets_and_concepts(address):
    def results(path):
        return httpx.get(f"{address}v1/hotels/{path}", trust_env=False).json()["results"]

    assert {row["market"] for row in results("markets")} == {"New York", "York", "Town 6, Corvia"}
    assert results("markets?query=YORK&k=1") == [{"market": "York", "hotels": 24}]
    assert [row["concept"] for row in results("concepts")] == ["beach", "clean", "family friendly"]


def test_a_visit_reranks_the_list(page, address, clicks):
    page.goto(address)
    page.get_by_label("Pick a market").fill("york")
    page.keyboard.press("Enter")
    page.get_by_label("Price up to").fill("200")
    cards, popular = page.locator("#hotels li"), clicks.popular("York", 60, where="price<=200")
    expect_hotels(cards, popular["item_id"][:9])
    expect(page.locator("#trips")).to_be_hidden()

    opened, skipped = popular["item_id"][2], popular["item_id"][0]
    cards.locator(".pick").nth(2).click()
    similar = clicks.similar(opened, 4, where="price<=200")["item_id"]
    expect_hotels(page.locator("#hotel li"), similar)
    page.get_by_role("button", name=f"Skip <img src=x> Inn {skipped}", exact=True).click()
    events = {"item_id": [opened, skipped], "action": ["click", "skip"]}
    events = pd.DataFrame({"session_id": 1, "step": [1, 2], **events})
    others = [hotel for hotel in popular["item_id"] if hotel not in (opened, skipped)]
    expect_hotels(cards, clicks.rank(events, others)["item_id"][:9])
    expect(page.locator("#hotels .up").first).to_be_visible()
    page.reload()
    expect_hotels(cards, clicks.rank(events, others)["item_id"][:9])
    expect(page.locator("#seen .chip").first).to_contain_text(f"Clicked <img src=x> Inn {opened}")


def test_a_search_and_a_completed_query(page, address, world):
    page.goto(f"{address}#market=York")
    page.get_by_label("Search by concept or words").fill("with kids")
    page.keyboard.press("Enter")
    expect(page.locator("#hotels")).to_contain_text("Looking for: family friendly")
    expect(page.locator("#hotels li small:first-of-type").nth(3)).to_contain_text("apartment")
    expect(page.locator("#hotels strong").first).to_contain_text("Inn")
    for place, said in (
        ("town 6, corvia", "apartment"),
        ("town 5, corvia", "No hotels known here"),
    ):
        page.get_by_label("Complete a query").fill(place)
        page.keyboard.press("Enter")
        expect(page.locator("#hotels-title")).to_have_text(f"Hotels in {place.title()}")
        expect(page.locator("#hotels")).to_contain_text(said)


def test_a_click_anywhere_leads_to_its_market_and_odd_links_do_no_harm(page, address, clicks):
    page.goto(f"{address}#min=abc&skip=999&skip=999")
    expect(page.locator("#hotels")).to_contain_text("Ranked for 0 clicks and 1 skip.")
    market = page.locator("#hotels li small").first.inner_text().split(" · ")[0]
    page.locator("#hotels .pick").first.click()
    expect(page.locator("#hotels-title")).to_have_text(f"Hotels in {market}")
