"""Looking at a table, and reading later ones as it was read."""

import json
import shlex
import subprocess
import sys

import pandas as pd
import pytest

from tests.helpers import dated

LOG = """\
Clicks of August
Session;Time;Hotel;City;Browser
a;13.08.2016 14:05 CEST;7;Paris;x
a;13.08.2016 14:05 CEST;8;paris;x
a;13.08.2016 14:05 CEST;8;paris;x
;;;;
b;14.08.2016 09:00 CEST;9;Nîmes;x
"""
AS_TRIPS = ["--session_column=session", "--order_column=time", "--item_column=hotel"]


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (["inspect", "--data=log.csv", *AS_TRIPS], {"unused": ["city", "browser"]}),
        (["hotels", "inspect", "--events=log.csv"], {"markets": 2, "unused": ["browser"]}),
    ],
)
def test_it_tells_how_a_table_is_read_without_jax(command, expected, tmp_path):
    (tmp_path / "log.csv").write_text(LOG, "cp1252")
    script = "import sys, jaxtrip.main as m; sys.modules['jax'] = None; exit(m.main(sys.argv[1:]))"
    arguments = [sys.executable, "-c", script, *command, "--encoding=cp1252", "--json"]
    figures = json.loads(subprocess.check_output(arguments, cwd=tmp_path))
    expected |= {
        **{"rows": 3, "sessions": 2, "items": 3, "ties": 1},
        **{"first": "2016-08-13T12:05:00Z", "last": "2016-08-14T07:00:00Z"},
        "set_aside": {"above_header": 1, "empty": 1, "repeated": 1},
    }
    assert {key: figures[key] for key in expected} == expected
    assert (figures["roles"]["session"], figures["roles"]["item"]) == ("session", "hotel")


def test_training_tells_the_roles_and_a_small_file_is_read_as_the_large_one(run, world):
    frame = dated(world.train, "%d/%m/%Y").assign(note="é")
    frame.to_csv("all.csv", index=False, encoding="cp1252")
    said = run("--data=all.csv", "--encoding=cp1252", "--width=8", "--epochs=1", "--workdir=w")
    assert "session: utrip_id; item: city_id" in said.err
    assert "not used: note\nread day first: checkin, checkout" in said.err
    run(*shlex.split(said.out.splitlines()[-3])[1:])

    trip = world.train[:2].assign(checkin=["2016-02-01", "2016-02-03"], checkout="2016-02-03")
    trip.to_csv("plain.csv", index=False)
    dated(trip, "%d/%m/%Y").to_csv("small.csv", index=False)
    assert "--date_order" in run("inspect", "--data=small.csv", status=1).err
    for name in ("plain", "small"):
        run("predict", "--workdir=w", f"--data={name}.csv", f"--output={name}.json", "--k=20")
    pd.testing.assert_frame_equal(pd.read_json("small.json"), pd.read_json("plain.json"))


def test_a_fit_tells_the_roles_of_events_and_catalogue(run, tmp_path):
    (tmp_path / "log.dat").write_text("1::7::5::1\n1::8::5::2\n2::8::4::1\n2::7::1::2\n")
    (tmp_path / "hotels.csv").write_text("id,name,price\n7,Grand,90\n")
    given = ["--events=log.dat", "--separator=::", "--header=session,hotel,rating,step"]
    said = run("hotels", "fit", *given, "--catalog=hotels.csv", "--method=als", "--width=2")
    assert "session: session; order: step; item: hotel\nnot used: rating" in said.err
    assert "hotels.csv: item: id; price: price; only to filter and show: name" in said.err
    run(*shlex.split(said.out.splitlines()[-1])[1:])
    assert len(pd.read_csv("recommendations.csv")) == 2
