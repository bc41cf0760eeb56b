import dataclasses
import html
import re
import shutil

import numpy as np
import pandas as pd
import pytest

import jaxtrip
from jaxtrip import JaxtripError, hotels
from jaxtrip.hotels import demo
from jaxtrip.hotels.config import method_named
from jaxtrip.reporting import figures, trips
from jaxtrip.reporting.blocks import shortened
from jaxtrip.reporting.hotel_trials import on_own_events
from jaxtrip.reporting.page import write_report
from jaxtrip.trips.inference.ensemble import Ensemble
from tests.helpers import TINY


@pytest.fixture
def report(tmp_path):
    """Writes r.html, and gives its words."""

    def write(*workdirs, **options):
        write_report(workdirs, tmp_path / "r.html", **options)
        page = (tmp_path / "r.html").read_text()
        assert "<script" not in page
        assert str(workdirs[0].resolve().parent) not in page
        assert set(re.findall(r'src="(.{10})', page)) == {"data:image"}
        return " ".join(html.unescape(re.sub("<[^>]*>", " ", page)).split())

    return write


def test_two_runs_with_default_names_at_both_widths(world, report, browser, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    configs = TINY, dataclasses.replace(TINY, epochs=1, k=3)
    label = "the-bookings-of-every-brand-in-the-second-half-of-2026"
    a, b = (jaxtrip.train(world.train, config, label=label) for config in configs)
    names = pd.DataFrame({"id": range(1000), "name": "<script>$a$"})
    text = report(a.workdir.path, b.workdir.path, names=names)
    found = jaxtrip.compare(a, b).overall["accuracy"]
    assert "accuracy@3 {0:.3f} {1:.3f} {2:+.3f} ({3[0]:+.3f} to {3[1]:+.3f})".format(*found) in text
    assert f"among its first 3 for {found.a:.1%} of 44 held-out trips" in text
    assert "Generated data" in text
    assert "Left out: the other 391 trips" in text
    assert "For 44 targets, how far the first recommendations spread" in text
    with browser.new_context() as context:
        page = context.new_page()
        page.goto((tmp_path / "r.html").as_uri())
        legend = page.locator(".legend").first.inner_text().split("\n")
        assert legend == [f"A: {a.workdir.path.name}", f"B: {b.workdir.path.name}"]
        assert page.locator("svg text").first.text_content().startswith("<script>$a$ (")
        for width in (360, 1280):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") == width
            assert min(image.bounding_box()["width"] for image in page.locator("img").all()) > 320
            overflows = "all => all.some(node => node.scrollWidth > node.clientWidth + 1)"
            assert not page.locator("figure").evaluate_all(overflows)


def test_runs_on_other_targets_keep_their_own_baselines(stored, report):
    text = report(stored / "paper", stored / "log")
    assert "on different targets, so their scores cannot be compared: A; B." in text
    assert text.count("Generated data") == 1  # The log has none of the generator's countries.
    for part, name in zip(text.split("Beside the baselines: ")[1:], ("paper", "log"), strict=True):
        scores = jaxtrip.Recommender(stored / name).out_of_fold().scores
        assert f"{scores['model'].targets} held-out trips" in part
        assert f"transitions {scores['transitions'].accuracy:.3f} (" in part
        assert " nan " not in part


def test_its_trips_are_those_that_were_scored(stored):
    run = jaxtrip.Recommender.load(stored / "paper").workdir
    table, source = trips.held_out(Ensemble.of(run), 4), jaxtrip.generate(0.001).train
    cities = source.astype({"city_id": "str"}).groupby("utrip_id")["city_id"].agg(list)
    rebuilt = [[*trip.earlier, trip.answer] for trip in table.itertuples()]
    assert rebuilt == cities[table["trip"]].tolist()


def test_thin_bins_are_merged_and_no_entry_is_lost():
    given = np.repeat([0.001, 0.05, 0.2, 0.5, 0.9], [3, 300, 12, 9, 4])
    bins = figures.calibration_bins(given, given > 0.1)
    assert bins["entries"].tolist() == [303, 25]
    assert bins.iloc[-1][["given", "right"]].tolist() == pytest.approx([10.5 / 25, 1])
    assert figures.calibration_bins(given[-5:], given[-5:] > 0.6)["right"].tolist() == [0.8]


def test_bands_and_cut_lists_say_where_they_end():
    bands = figures.banded(np.array([0, 1, 4, 5, 99]), [0, 1, 5])
    assert list(bands) == ["0", "1-4", "1-4", "5+", "5+"]
    assert shortened("abcde", 2, ", ") == "a, b and 3 more"
    assert shortened("abcde", 2, " → ", keeps_last=True) == "(3 earlier) → d → e"


def test_hotels_on_a_file(stored, report, tmp_path):
    events = stored / "als.input.parquet"
    text = report(stored / "als", stored / "hotel2vec", events=events)
    accuracy = hotels.load(stored / "als").evaluate(events).scores["model"].accuracy
    assert f"A: als {accuracy:.3f}" in text
    assert "B less A, paired" in text
    with pytest.raises(JaxtripError, match="not of both"):
        write_report([stored / "als", stored / "paper"], tmp_path / "r.html")
    with pytest.raises(JaxtripError, match="belongs to the workdir"):
        write_report([stored / "als"], stored / "als/model.npz")


@pytest.mark.parametrize("dropped", [[], ["timestamp", "user_id"]])
def test_a_hotel_report_holds_back_what_compare_does(report, tmp_path, dropped):
    log = hotels.HotelWorld(2, 24, 900, market_names=("Market 2", "Market 1")).clicks
    log = log.assign(step=log.index, dwell=np.where(log.index % 9, 60, 5)).drop(columns=dropped)
    log.loc[log.index % 50 == 0, "item_id"] = None
    log.to_csv(tmp_path / "log.csv")
    config = hotels.ALS(width=8)
    hotels.fit(tmp_path / "log.csv", config, workdir=tmp_path / "run")
    (tmp_path / "log.csv").unlink()
    expected = hotels.compare(log, methods=[config]).ranks
    trial = on_own_events(hotels.load(tmp_path / "run").fitted)
    for name in ("popularity", "cooccurrence"):
        assert sorted(trial.ranks[name]) == sorted(expected[name])
    text = report(tmp_path / "run")
    elsewhere = np.count_nonzero(expected["popularity"] == 0)
    assert (f"No list could have {elsewhere} of" in text) == (elsewhere > 0) == (not dropped)
    assert ("the latest tenth" in text, "Generated data" in text) == (not dropped, False)
    assert f"for {np.mean(((r := trial.ranks['model']) > 0) & (r <= 10)):.1%} of {len(r)}" in text


@pytest.mark.parametrize("method", ["types", "queries", "hotel2vec"])
def test_other_methods_can_be_fitted_again_too(method):
    tables = demo.tables(method, hotels.HotelWorld(2, 24, 500))
    config = method_named(method, width=8, epochs=2)
    fitted = hotels.fit(tables["train"], config, catalog=tables.get("catalog")).fitted
    assert np.count_nonzero(on_own_events(fitted).ranks["model"]) > 5
    assert fitted.is_generated


def test_a_hotel_run_of_format_1_says_what_it_lacks(stored, report, tmp_path):
    copy = shutil.copytree(stored / "als", tmp_path / "copy" / "als")
    text = report(stored / "als", copy, stored / "concepts")
    assert "a run of 0.1.0 keeps no order" in text
    assert "B cannot be told from A on the same" in text
    assert "C: concepts has no scores: it learns from reviews" in text
