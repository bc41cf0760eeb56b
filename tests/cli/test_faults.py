"""Signals, a full disk and commands that run at once. benchmarks.kills kills at random."""

import os
import resource
import signal
import subprocess
import sys
import time

import pandas as pd
import pytest

import jaxtrip
from jaxtrip import JaxtripError, hotels
from jaxtrip.core.runs.accelerators import warn_if_gpu_unused
from jaxtrip.core.runs.locks import lock
from tests.helpers import TINY, command, flags_of

ONE_DEVICE = os.environ | {"JAX_NUM_CPU_DEVICES": "1"}


def start(*arguments, **more):
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command(*arguments), env=ONE_DEVICE, **pipes, **more)


def test_a_hotel_fit_survives_each_signal_and_ends_as_an_undisturbed_one(tmp_path):
    clicks, workdir = hotels.HotelWorld(sessions=500).clicks, tmp_path / "run"
    clicks.to_csv(tmp_path / "events.csv")
    fit = "hotels", "fit", f"--events={tmp_path}/events.csv", f"--workdir={workdir}", "--epochs=60"
    for number, word in (
        (signal.SIGINT, "interrupted"),
        (signal.SIGTERM, "terminated"),
        (signal.SIGKILL, ""),
    ):
        with start(*fit, "--checkpoint_seconds=0") as process:
            assert any(line.startswith("epoch") for line in process.stderr)
            process.send_signal(number)
            rest = process.stderr.read()
        assert process.returncode == (128 + number if word else -number)
        assert word in rest
        assert "Traceback" not in rest
    with pytest.raises(JaxtripError, match="has not finished"):
        hotels.load(workdir)
    config = hotels.Best(epochs=60)
    with lock(workdir, "fitting"), pytest.raises(JaxtripError, match="another command"):
        hotels.fit(clicks, config, workdir=workdir)
    resumed = hotels.fit(clicks, config, workdir=workdir)
    assert "resuming from epoch" in (workdir / "train.log").read_text()
    pd.testing.assert_frame_equal(
        resumed.vectors(), hotels.fit(clicks, config).vectors(), check_exact=True
    )


def test_two_folds_at_once_while_a_reader_looks_on(folder, tmp_path):
    given = f"--data={folder}", f"--workdir={tmp_path}", *flags_of(TINY), "--epochs=12"
    with start(*given, "--fold=0") as first, start(*given, "--fold=1") as second:
        assert any("epoch 2/12" in line for line in first.stderr)
        while first.poll() is None:
            assert jaxtrip.Recommender.load(tmp_path).largest_k > 4
            time.sleep(0.5)
        errors = first.stderr.read() + second.stderr.read()
    assert (first.returncode, second.returncode) == (0, 0), errors
    assert jaxtrip.Recommender.load(tmp_path).folds == [0, 1]


def test_when_no_more_can_be_written_the_last_good_state_opens(folder, tmp_path):
    given = f"--data={folder}", f"--workdir={tmp_path}", *flags_of(TINY), "--epochs=12"
    with start(*given) as process:
        assert any("epoch 3/12" in line for line in process.stderr)
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (6000, 6000))
        rest = process.stderr.read()
    assert process.returncode == 1
    assert rest.splitlines()[-1].startswith("jaxtrip: cannot")
    assert "Traceback" not in rest
    assert len(jaxtrip.Recommender.load(tmp_path).recommend(folder))


@pytest.mark.parametrize(
    ("module", "arguments", "extra"),
    [
        ("vaderSentiment.vaderSentiment", "hotels fit --method=concepts", "reviews"),
        ("jaxtrip.serving.app", "serve", "serve"),
        ("jaxtrip.reporting.page", "report --workdir=w", "report"),
        ("python_calamine", "--data=a.xlsx", "excel"),
    ],
)
def test_a_missing_extra_is_named(run, monkeypatch, tmp_path, module, arguments, extra):
    pd.DataFrame({"a": [1]}).to_excel(tmp_path / "a.xlsx")
    monkeypatch.setitem(sys.modules, module, None)
    assert f'pip install ".[{extra}]"' in run(*arguments.split(), status=1).err


def test_an_unused_gpu_is_mentioned(capsys, monkeypatch, tmp_path):
    warn_if_gpu_unused(driver=tmp_path)
    assert not capsys.readouterr().err  # The tests ask for the CPU.
    monkeypatch.setattr("jax.config", type("Config", (), {"values": {"jax_platforms": None}}))
    warn_if_gpu_unused(driver=tmp_path / "none")
    assert not capsys.readouterr().err
    warn_if_gpu_unused(driver=tmp_path)
    assert "NVIDIA GPU" in capsys.readouterr().err
