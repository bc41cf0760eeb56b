"""Every script starts, and one runs from end to end."""

import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).parents[2]
SCRIPTS = {
    ".".join(file.relative_to(ROOT).with_suffix("").parts): file
    for file in sorted(ROOT.glob("experiments/*/*.py"))
    if 'if __name__ == "__main__":' in file.read_text("utf-8")
}
NEEDS = {"experiments.hotels.factors": "implicit", "experiments.hotels.speed": "gensim"}

# One process for all, since imports take most of the time. Its absl state stays out of pytest's.
PRINT_HELPS = """
import contextlib, importlib, io, json, runpy, sys
from absl import app, flags
from absl.testing import flagsaver

app.define_help_flags()
helps = {}
for name in sys.argv[1:]:
    importlib.import_module(name)
    assert not {"data", "output", "only"} & set(flags.FLAGS), name
    del sys.modules[name]
    sys.argv[1:], text = ["--help"], io.StringIO()
    with flagsaver.flagsaver(), contextlib.redirect_stdout(text), contextlib.suppress(SystemExit):
        runpy.run_module(name, run_name="__main__", alter_sys=True)
    helps[name] = text.getvalue()
print(json.dumps(helps))
"""


def python(*arguments):
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "1", "MPLBACKEND": "agg"}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)


def can_run(script):
    return script not in NEEDS or importlib.util.find_spec(NEEDS[script]) is not None


@pytest.fixture(scope="module")
def helps():
    result = python("-c", PRINT_HELPS, *filter(can_run, SCRIPTS))
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.mark.parametrize("script", SCRIPTS)
def test_it_answers_help_with_its_question_and_flags(helps, script):
    if not can_run(script):
        pytest.skip(f"{NEEDS[script]} is not installed")
    question = SCRIPTS[script].read_text("utf-8").splitlines()[0].strip('"')
    assert helps[script].startswith(question)
    if script.split(".")[1] not in ("benchmarks", "gpu"):
        assert "--data:" in helps[script]
        assert "--output:" in helps[script]


def test_the_readme_lists_every_script():
    readme = (ROOT / "experiments/README.md").read_text("utf-8")
    assert len(SCRIPTS) > 10
    assert [
        name for name in SCRIPTS if f"`{name.removeprefix('experiments.')}`" not in readme
    ] == []


def test_the_headline_benchmark_runs_as_a_file():
    text = python("experiments/speed.py", "--help").stdout
    for flag in ("[no]json", "plot", "[no]tuned", "scale", "turns", "ensemble_epochs"):
        assert f"--{flag}:" in text


def test_a_list_with_spaces_is_refused():
    result = python("-m", "experiments.benchmarks.kills", "--only", "trips", "hotels")
    assert result.returncode != 0
    assert "Write lists as a,b" in result.stderr


def test_the_challenge_from_end_to_end(folder, tmp_path):
    paths = f"--data={folder}", f"--output={tmp_path}"
    result = python("-m", "experiments.paper.challenge", *paths, "--preset=paper", "--fold=0")
    assert result.returncode == 0, result.stderr
    assert "fold 0, epoch 1/50" in result.stderr
    assert "checkpoint" not in result.stderr.lower()  # Orbax does not log its steps.

    submission = pd.read_csv(tmp_path / "submission-paper.csv", index_col="utrip_id")
    truth = pd.read_csv(folder / "ground_truth.csv", index_col="utrip_id")["city_id"]
    accuracy = submission.eq(truth, axis=0).any(axis=1).mean()
    table = pd.read_csv(tmp_path / "challenge.csv", index_col=0)["accuracy@4"]
    assert table["jaxtrip paper"] == pytest.approx(accuracy)
    assert accuracy > table["popularity"]
    assert (tmp_path / "challenge.png").exists()
