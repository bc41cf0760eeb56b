import json
import shlex
from pathlib import Path

import pandas as pd
import pytest


@pytest.mark.parametrize("method", ["concepts", "queries"])
def test_a_demo_and_the_command_it_suggests(run, method):
    output = run("hotels", "fit", f"--method={method}", "--epochs=3").out
    assert "generated world" in output
    assert len(run(*shlex.split(output.splitlines()[-1])[1:]).out.splitlines()) == 11


def test_the_help_of_fit_groups_the_settings_by_method(run):
    sections = {
        text.splitlines()[0]: text for text in run("hotels", "fit", "--help").out.split("\n\n")
    }
    assert "--width" in sections["settings of every method:"]
    assert "--confidence" in sections["settings of als:"]
    assert "--item_column" in sections["columns of the events:"]


def test_every_command_on_the_demo(run):
    fit, given = ("hotels", "fit", "--workdir=w", "--epochs=3"), ("--workdir=w", "--json")
    run(*shlex.split(run(*fit).out.splitlines()[-1])[1:])
    header = Path("recommendations.csv").read_text().splitlines()[0]
    assert header == "session_id," + ",".join(f"item_id_{n}" for n in range(1, 11))
    assert "holds this fit already" in run(*fit).err
    assert "epochs is 3 there and 4 here" in run(*fit, "--epochs=4", status=1).err

    def figures(*arguments, **more):
        return json.loads(run("hotels", *arguments, *given, **more).out)

    events = "--events=w/demo/test.csv"
    scores = figures("evaluate", events)
    assert set(scores["baselines"]) == {"popularity", "cooccurrence", "random_walk"}
    assert scores["hit_rate"] > scores["baselines"]["popularity"]["hit_rate"]
    assert len(figures("similar", "--hotel=1", "--k=3")["results"]) == 3
    assert figures("rank", events, "--output=ranked.csv")["candidates"] > 1000
    assert "click_similarity" in pd.read_csv("ranked.csv")
    Path("new.csv").write_text("hotel_id\nnew\n")
    assert figures("add", "--catalog=new.csv")["vectors"]["none"] >= 1
    figures("list", "--output=hotels.csv")
    listed = pd.read_csv("hotels.csv").set_index("item_id")["origin"]
    assert figures("export", "--output=v.txt")["vectors"] == (listed != "none").sum()
    assert (
        "belongs to the workdir"
        in run("hotels", "export", *given, "--output=w/model.npz", status=1).err
    )
    assert "model of hotels" in run("evaluate", *given, "--data=new.csv", status=1).err
    assert "model of queries" in run("hotels", "complete", *given, "--query=a", status=1).err

    Path("w/model.npz").write_bytes(Path("w/model.npz").read_bytes()[:5000])
    assert "damaged" in run("hotels", "evaluate", events, *given, status=1).err
    assert "has been moved to" in run(*fit).err
    assert figures("evaluate", events) == scores


def test_users_ratings_and_a_split_by_time(run):
    rows = [
        (user, (user + day) % 9, f"2025-01-0{day + 1}", 5) for user in range(30) for day in range(4)
    ]
    rows += [(user, 99, "2025-01-01", 1) for user in range(30)]
    pd.DataFrame(rows, columns=["guest", "item_id", "date", "stars"]).to_csv("e.csv", index=False)
    Path("users.csv").write_text("guest,email\n3,x\nnobody,y\n")
    given = "--events=e.csv", "--test_after=2025-01-03"
    columns = "--user_column=guest", "--rating_column=stars", "--default_action=booking"
    fitted = run("hotels", "fit", "--method=als", "--workdir=w", *given, *columns)
    assert "30 ratings are under 3" in fitted.err
    scored = json.loads(run("hotels", "evaluate", "--workdir=w", *given, "--json").out)
    compared = json.loads(run("hotels", "compare", "--methods=als", *given, *columns, "--json").out)
    assert scored["targets"] == compared["targets"] == 30
    assert (
        scored["baselines"]["popularity"]["hit_rate"]
        == compared["baselines"]["popularity"]["hit_rate"]
    )
    run("hotels", "recommend", "--workdir=w", "--users=users.csv", "--long", "--output=o.csv")
    lists = pd.read_csv("o.csv").groupby("user_id")["item_id"].agg(set)
    assert lists.to_dict() == {"3": {0, 1, 2, 6, 7, 8}, "nobody": set(range(9))}
    found = run("hotels", "popular", "--workdir=w", "--where=id=4|99", "--json").out
    assert [hotel["item_id"] for hotel in json.loads(found)["results"]] == ["4"]
    run("hotels", "export", "--workdir=w", "--retrieval", "--events=e.csv", "--output=q.csv")
    assert pd.read_csv("q.csv").shape == (30, 2 + 65)
