import dataclasses
import json
import shlex
from pathlib import Path

import pandas as pd
import pytest

import jaxtrip
from tests.helpers import TINY, flags_of


def test_the_demo_and_the_command_it_suggests(run):
    first = run("--fold=3", "--cell=gru", "--epochs=2")
    assert "demo on generated data" in first.out
    assert all(word in first.out for word in ("model", "popularity", "transitions"))
    assert "left" in first.err
    assert "\r" not in first.err
    again = run("--fold=3", "--cell=gru", "--epochs=2")
    assert "resuming from epoch 2" in again.err
    assert again.out == first.out
    (workdir,) = Path("runs").iterdir()
    assert "epoch 2/2" in (workdir / "train.log").read_text()
    run(*shlex.split(first.out.splitlines()[-3])[1:])
    header = Path("submission.csv").read_text().splitlines()[0]
    assert header == "utrip_id,city_id_1,city_id_2,city_id_3,city_id_4"


def test_from_synth_to_a_scored_submission(run):
    run("synth", "--scale=0.002", "--output=data")
    Path("tiny.flags").write_text("\n".join(flags_of(TINY)))
    figures = json.loads(run("--data=data", "--flagfile=tiny.flags", "--fold=0,1", "--json").out)
    assert figures["folds"] == [0, 1]
    assert {"popularity", "transitions"} <= set(figures["baselines"])
    given = f"--workdir={figures['workdir']}", "--data=data/test_set.csv"
    truth = "--truth=data/ground_truth.csv"
    run("predict", *given, "--output=out.csv")
    scored = json.loads(run("score", "--predictions=out.csv", truth, "--json").out)
    evaluated = json.loads(run("evaluate", *given, truth, "--json").out)
    assert scored["accuracy"] == evaluated["accuracy"] > 0.3
    assert "--truth" in run("evaluate", *given, status=1).err
    for file, reason in {
        "data/test_set.csv": "one of the inputs",
        "data/train_set.csv": "was trained on that file",
        f"{figures['workdir']}/run.json": "belongs to the workdir",
    }.items():
        assert reason in run("predict", *given, f"--output={file}", status=1).err


def test_init_from_inherits_settings_and_flags_override_them(run, world, one_fold):
    new = world.test[world.test["city_id"] != 0]
    pd.concat([world.train, new]).to_csv("latest.csv")
    given = "--data=latest.csv", f"--init_from={one_fold.workdir.path}"
    assert "width must be 16" in run(*given, "--width=8", status=1).err
    output = run(*given, "--batch_size=32", "--workdir=new", "--json")
    assert f"{len(world.truth)} trips and 0 items are new" in output.err
    assert json.loads(output.out)["targets"] == pytest.approx(len(world.truth) / 10, abs=1)
    model = jaxtrip.Recommender("new")
    changed = {
        "epochs": 1,
        "learning_rate": 0.01 / 3,
        "batch_size": 32,
        "schedule": "constant",
        "split": "folds",
    }
    assert model.workdir.config == dataclasses.replace(TINY, **changed)
    # From scratch, a first epoch would be like the earlier run's.
    assert model.workdir.curve(0)["loss"][0] < one_fold.workdir.curve(0)["loss"][2]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("--data=nowhere.csv", 1, "nowhere.csv does not exist"),
        ("--data=.", 1, "has no train_set.csv"),
        ("--data=", 2, "it is empty"),
        ("--fold=10", 1, "fold must be 0 to 9"),
        ("--cell=rnn", 1, "cell must be one of gru, lstm"),
        ("--epochs=0", 1, "epochs must be at least 1"),
        ("--epochs=many", 2, "--epochs=many"),
        ("--learning_rate=nan", 1, "learning_rate must be a finite number"),
        ("--epoch=3", 2, "Did you mean: epochs"),
        ("--flagfile=nowhere", 2, "nowhere"),
        ("--json predict", 2, "the command goes first"),
        ("fly", 1, "no command 'fly'"),
        ("predict --data=a --output=b", 2, "--workdir"),
        ("predict --workdir=. --data=a --output=b", 1, "is not a workdir"),
        ("hotels fly", 1, "no command 'hotels fly'"),
        ("hotels fit --method=svd", 1, "method must be one of best"),
        ("hotels fit --method=als --window=3", 1, "als has no setting window"),
        ("hotels fit --events=nowhere.csv", 1, "nowhere.csv does not exist"),
        ("hotels similar --workdir=nowhere --hotel=1", 1, "nowhere does not exist"),
        ("hotels search --workdir=.", 2, "either --concept or --hotel"),
        ("synth --output=a --scale=0", 1, "scale must be"),
    ],
)
def test_bad_input_gives_one_message_and_writes_nothing(run, arguments, status, message):
    output = run(*arguments.split(), status=status)
    assert output.out == ""
    assert output.err.count("jaxtrip: ") == 1
    assert message in output.err
    assert not list(Path().iterdir())


def test_help_lists_only_the_commands_own_flags(run):
    assert "\nthe paper's model:\n  --cell=gru" in run("--help").out
    assert "--cell" not in run("predict", "--help").out


def test_ten_folds_on_the_real_sample_and_both_releases(run, real_data):
    arguments = f"--data={real_data}/booking", "--fold=all", "--workdir=run", *flags_of(TINY)
    assert json.loads(run(*arguments, "--epochs=2", "--json").out)["targets"] == 1000
    for release in ("booking", "booking_challenge_release"):
        run("predict", "--workdir=run", f"--data={real_data / release}", f"--output={release}.csv")
    submission = Path("booking.csv").read_text()
    assert submission == Path("booking_challenge_release.csv").read_text()
    assert len(submission.splitlines()) == 58


def test_rules_plans_and_vectors(run, one_fold, folder, tmp_path):
    workdir, data = f"--workdir={one_fold.workdir.path}", f"--data={folder}/test_set.csv"
    (tmp_path / "ids.txt").write_text("1\n2\n3\n")
    rules = "--candidates=ids.txt", "--where=id!=2", "--json"
    said = json.loads(run("predict", workdir, data, "--output=a.csv", *rules).out)
    wide = pd.read_csv("a.csv")
    assert said["short_lists"] == said["trips"] == len(wide)
    assert {*wide.iloc[:, 1:].stack().dropna()} == {1, 3}
    run("plan", workdir, data, "--output=b.csv", "--steps=2", "--repeats", *rules)
    assert len(pd.read_csv("b.csv")) == 4 * len(wide)
    assert (
        "one of the inputs"
        in run("plan", workdir, data, "--output=b.csv", "--candidates=b.csv", status=1).err
    )
    assert (
        json.loads(run("similar", workdir, "--item=1", *rules).out)["results"][0]["city_id"] == "3"
    )
    run("export", workdir, "--output=c.parquet")
    assert pd.read_parquet("c.parquet")["city_id"].tolist() == one_fold.embeddings().index.tolist()
    assert "give it twice" in run("compare", workdir, status=2).err
