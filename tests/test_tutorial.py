"""The pages that say that the tests run them."""

import contextlib
import json
import re
import shlex
import subprocess
import time
from pathlib import Path

import pandas as pd
import pytest

from jaxtrip.main import main
from tests.helpers import serving


class Reader:
    """Does what a page says, in the current folder."""

    def __init__(self, servers):
        self.servers, self.address, self.names, self.replies = servers, None, {}, []

    def follow(self, page):
        text = (Path(__file__).parents[1] / "docs" / page).read_text().replace("\\\n", "")
        for language, block in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
            if language == "python":
                exec(block, self.names)
            else:
                for line in re.split(r"\n(?=\S)", block):
                    self.run(*shlex.split(line))

    def run(self, program, *arguments):
        if program == "curl":
            self.replies.append((arguments, self.curl(arguments)))
        elif program != "jaxtrip":
            subprocess.run([program, *arguments], check=True)
        elif arguments[0] == "serve":
            self.address = self.servers.enter_context(serving(*arguments[1:]))
        else:
            assert main(arguments) == 0

    def curl(self, arguments):
        words = [word.replace("http://127.0.0.1:8000", self.address) for word in arguments]
        text = subprocess.check_output(["curl", "--noproxy", "*", *words], text=True)
        return json.loads(text) if text.startswith("{") else text


@pytest.fixture
def reader(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with contextlib.ExitStack() as servers:
        yield Reader(servers)


def test_the_tutorial(reader):
    reader.follow("tutorial.md")
    (((*words, body), reply),) = reader.replies
    going_on = reader.curl([*words, json.dumps(json.loads(body) | {"last": False})])
    firsts = [answer["recommendations"][0]["id"] for answer in (reply, going_on)]
    assert firsts == ["Menton", "Avignon"]
    assert Path("next.csv").read_text().startswith("session_id,Town_1,")
    assert "Dijon" in Path("report.html").read_text()


def test_from_a_table_to_production(reader, capsys):
    reader.follow("production.md")
    said = capsys.readouterr().out
    assert "B (runs/week2) is better than A" in said
    assert "trips went from Lyon to Annecy" in said
    assert "Paris" not in Path("next.csv").read_text()
    assert not {"Marseille", "Toulon", "Nice"} & {*pd.read_csv("plans.csv").stack()}

    def firsts(reply):
        return [result["recommendations"][0]["id"] for result in reply["results"]]

    (ask, before), (health, _), (metrics, _) = reader.replies
    answers, deadline = [firsts(before)], time.monotonic() + 200
    while reader.curl(health)["models"][0]["name"] != "week2" and time.monotonic() < deadline:
        answers.append(firsts(reader.curl(ask)))  # None may fail on the way.
        time.sleep(0.5)
    assert answers[0] == ["Avignon", "Nice"]
    assert firsts(reader.curl(ask)) == ["Annecy", "Nice"]
    counted = f'jaxtrip_requests_total{{route="/v1/next",status="200"}} {len(answers) + 1}.0'
    assert counted in reader.curl(metrics)


def test_hotels_behind_a_booking_site(reader, capsys):
    reader.follow("booking-site.md")
    assert "the best baseline" in capsys.readouterr().out
    carousels, mailing = pd.read_csv("carousels.csv"), pd.read_csv("mailing.csv")
    assert (len(carousels), carousels.isna().sum().sum()) == (120, 0)
    assert mailing.dropna().eval("price < 200 and stars >= 4").agg(["all", "size"]).all()
    assert mailing.merge(pd.read_csv("events.csv"), on=["user_id", "item_id"]).empty
    ((_, reply),) = reader.replies
    assert reply["results"][0].items() >= {"name": "Hotel 11", "price": 49}.items()
    assert all(hotel["price"] < 100 for hotel in reply["results"])
    assert {"Hotel 11", "Hotel 17"} & set(reader.names["nearest"]["name"]) == {"Hotel 11"}


def test_the_notebook(reader):
    reader.follow("notebook.md")
    states = {trial.state.name for trial in reader.names["study"].trials}
    assert states == {"COMPLETE", "PRUNED"}
