"""The planner's trips in headless Chromium, against a real server on loopback."""

import re

import httpx
import pandas as pd
import pytest
from playwright.sync_api import expect

import jaxtrip
from jaxtrip.serving.app import create_app

MARKUP = "<img src=x onerror=alert(1)> & Zürich"
SHORT_WAITS = """
    const timeout = AbortSignal.timeout.bind(AbortSignal);
    AbortSignal.timeout = (milliseconds) => timeout(window.limit ?? milliseconds);
"""
expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def model(stored):
    ids = jaxtrip.Recommender(stored / "best").items().sort_values("stays", ascending=False).index
    names = ["New York", MARKUP, "Llanfair" * 12, "Springfield", "Springfield", "YORK"]
    places = pd.DataFrame({"id": ids, "name": [*names, *"Town " + ids[len(names) :]]})
    places["state"] = ["<East>", "West"] * (len(ids) // 2) + ["West"] * (len(ids) % 2)
    places["lat"], places["lon"] = (
        50 - places.index % 7,
        (175 + places.index % 11 + 180) % 360 - 180,
    )
    return jaxtrip.Recommender(stored / "best", places=places)


@pytest.fixture(scope="module")
def address(serve, model):
    return serve(create_app(model))


def settle(page):
    expect(page.locator("#loading, [aria-busy=true]")).to_have_count(0)


def add(page, text):
    page.get_by_label("Add a place").fill(text)
    page.keyboard.press("Enter")
    expect(page.get_by_label("Add a place")).to_have_value("")
    settle(page)


def stays(page):
    return page.locator("#stays strong")


def expect_answer(page, model, answer):
    names = model.catalogue.facts.columns["name"][[*map(str, answer.iloc[:, 2])]]
    expect(page.locator("#next strong")).to_contain_text(names.tolist())
    expect(page.locator("#next .chance")).to_have_text([f"{p:.1%}" for p in answer["probability"]])


def test_a_trip_typed_in_gets_predicts_answer_and_survives_a_reload(page, address, model, stored):
    trips = pd.read_parquet(stored / "best.input.parquet")
    trip = trips[trips["utrip_id"] == trips["utrip_id"].iloc[0]]
    page.goto(address)
    for city in trip["city_id"][:-1]:
        add(page, str(city))
    for summary in page.locator(
        "#trip summary, #when .box:first-of-type > details > summary"
    ).all():
        summary.click()
    owners = [*(f"stay {n}" for n in range(1, len(trip))), "the next stop"]
    for owner, stay in zip(owners, trip.astype("str").itertuples(), strict=True):
        cells = {"Check-in": stay.checkin, "Check-out": stay.checkout}
        cells |= {"Booker country": stay.booker_country, "Affiliate id": stay.affiliate_id}
        cells |= {} if owner == "the next stop" else {"Device class": stay.device_class}
        for title, cell in cells.items():
            page.get_by_label(f"{title} of {owner}", exact=True).fill(cell)
    page.get_by_label("This is my last stop").check()
    expect_answer(page, model, model.recommend(trip, k=8))
    page.reload()
    expect_answer(page, model, model.recommend(trip, k=8))
    page.go_back()
    expect(page.get_by_label("This is my last stop")).not_to_be_checked()
    page.get_by_label("Check-out of stay 1").fill("2001-01-01")
    expect(page.locator("#next")).to_have_text("Stay 1: check-out is before its checkin.")


def test_the_finder_by_keyboard(page, address):
    page.goto(address)
    settle(page)
    page.keyboard.press("Tab")
    page.keyboard.type("york")
    page.keyboard.press("Enter")
    expect(stays(page)).to_have_text(["YORK"])
    page.keyboard.type("springf")
    matches = page.get_by_role("option").filter(has_text="Springfield")
    expect(matches).to_have_count(2)
    assert len({text.split(")")[0] for text in matches.all_inner_texts()}) == 2
    page.keyboard.press("Escape")
    expect(matches).to_have_count(0)
    page.keyboard.press("ArrowDown")
    expect(matches).to_have_count(2)
    page.get_by_role("heading", name="Where next?").click()
    expect(matches).to_have_count(0)
    page.get_by_label("Add a place").click()
    page.keyboard.press("Enter")
    expect(stays(page)).to_have_text(["YORK", re.compile(r"Springfield \(.+\)")])
    add(page, "zur")
    add(page, "llan")
    expect(stays(page).nth(2)).to_have_text(MARKUP)
    page.get_by_label("Add a place").fill("?")
    page.get_by_role("button", name="Add it as an unknown place").click()
    expect(page.locator("#stays li").last).to_contain_text("unknown to the model")


def test_a_double_click_or_a_held_key_counts_once(page, address):
    page.goto(f"{address}#stay=1&stay=2&stay=3")
    for target, count in (("#stays .remove", 2), ("#next .pick", 3)):
        settle(page)
        page.locator(target).first.hover()
        for clicks in (1, 2):  # With time for the page to change between them.
            page.mouse.down(click_count=clicks)
            page.mouse.up(click_count=clicks)
            settle(page)
        expect(stays(page)).to_have_count(count)
    expect(page.locator("#next .pick").first).to_be_focused()
    for _ in range(3):
        page.keyboard.down("Enter")
        settle(page)
    expect(stays(page)).to_have_count(4)


def test_rules_plans_reasons_and_the_map(page, address, model):
    page.goto(f"{address}#stay=1&stay=2")
    page.get_by_label("Keep to").select_option("<East>")
    page.get_by_label("Hide visited places").check()
    rules = {"where": "state= <East>", "exclude_visited": True}
    best = model.next([1, 2], k=8, **rules)
    expect(page.locator("#next .chance")).to_have_text([f"{p:.1%}" for p in best.probabilities])
    circles = page.locator("#map .stop").evaluate_all("all => all.map(c => c.getBBox().width)")
    areas = [width**2 / circles[0] ** 2 for width in circles]
    assert areas == pytest.approx([p / best.probabilities[0] for p in best.probabilities], abs=0.02)
    # The places lie on both sides of the date line, within 11 degrees.
    assert int(page.locator("#map .distance").text_content().split()[0].replace(",", "")) <= 200
    likeliest = page.locator("#next strong").first.inner_text()
    assert likeliest.startswith(page.locator("#map .name").first.text_content().rstrip("…"))
    page.get_by_role("button", name="Why this one?").first.click()
    without = model.explain([1, 2], best.items[0]).stays["probability_without"]
    expect(page.locator("#why td:nth-child(2)")).to_have_text([f"{p:.1%}" for p in without])
    page.get_by_label("Plan three more stops").check()
    page.locator("#plans .pick").first.click()
    expect(stays(page)).to_have_count(5)
    planned = model.plan([1, 2], **rules).iloc[0, 1:4]
    assert re.findall(r"stay=(\d+)", page.url)[2:] == planned.tolist()


@pytest.mark.parametrize(
    ("fail", "message"),
    [
        (lambda route: route.fulfill(status=502, body="<h1>Bad Gateway</h1>"), "error 502"),
        (lambda route: route.fulfill(status=200, body="<h1>Log in</h1>"), "not from jaxtrip"),
        (lambda route: route.fulfill(json={"message": "log in"}), "not from jaxtrip"),
        (lambda route: route.abort(), "cannot be reached"),
        (lambda route: None, "did not answer"),
    ],
)
def test_a_failure_leaves_a_message_and_a_retry_but_no_list(page, address, fail, message):
    page.add_init_script(SHORT_WAITS)
    page.goto(f"{address}#stay=1")
    settle(page)
    page.evaluate("window.limit = 900")
    page.route("**/v1/next", fail)
    page.locator("#next .pick").first.click()
    expect(page.locator("#next").get_by_role("alert")).to_contain_text(message)
    page.evaluate("window.limit = null")
    page.get_by_label("Add a place").press("a")
    expect(page.locator("#next").get_by_role("alert")).to_be_visible()
    expect(page.locator("#next .pick")).to_have_count(0)
    page.unroute("**/v1/next")
    page.get_by_role("button", name="Try again").click()
    expect(page.locator("#next .pick")).to_have_count(8)


@pytest.mark.parametrize("path", ["healthz", "page/panel.js", "v1/cities?*"])
def test_a_first_load_that_fails_can_be_tried_again(page, address, path):
    page.route(f"**/{path}", lambda route: route.fulfill(status=502, body="Bad Gateway"))
    page.goto(f"{address}#stay=1")
    expect(page.get_by_role("alert").first).to_contain_text("could not")
    page.unroute(f"**/{path}")
    page.get_by_role("button", name="Try again").first.click()
    expect(page.locator("#next .chance")).to_have_count(8)
    expect(page.locator("#hotels")).to_contain_text("No hotels known here")


def test_the_inputs_are_those_of_the_schema(address):
    inputs = httpx.get(f"{address}v1/inputs", trust_env=False).json()
    assert {column["name"]: column["of_next"] for column in inputs["columns"]} == {
        **dict.fromkeys(["checkin", "checkout", "booker_country", "affiliate_id"], True),
        **dict.fromkeys(["device_class", "hotel_country"], False),
    }
    assert (inputs["last"], inputs["history"]) == (True, False)
    assert inputs["groups"]["state"] == ["<East>", "West"]
