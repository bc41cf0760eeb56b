"""Two processes on loopback."""

import contextlib
import json
import os
import signal
import socket
import subprocess

import numpy as np
import pandas as pd

from jaxtrip import Recommender
from jaxtrip.trips.workdir import Workdir
from tests.helpers import TINY, command, flags_of, run_on_one_device


@contextlib.contextmanager
def two_processes(*arguments, started=(0, 1), of_second=()):
    with socket.create_server(("127.0.0.1", 0)) as free:
        cluster = f"--coordinator=127.0.0.1:{free.getsockname()[1]}", "--processes=2"
    pair = [
        subprocess.Popen(
            command(*arguments, *cluster, f"--process={number}", *(of_second if number else ())),
            env=os.environ | {"JAX_NUM_CPU_DEVICES": "1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        for number in started
    ]
    try:
        yield pair
    finally:
        for process in pair:
            process.kill()
            process.communicate()


def test_without_a_scheduler_it_cannot_join_and_says_so(run, folder):
    message = run(f"--data={folder}", "--distributed", "--workdir=run", status=1).err
    assert "cannot join the other processes: ValueError: coordinator_address" in message


def test_a_missing_peer_ends_in_one_message(folder, tmp_path):
    arguments = f"--data={folder}", f"--workdir={tmp_path}", "--join_seconds=2"
    with two_processes(*arguments, started=[0]) as (alone,):
        message = alone.communicate(timeout=100)[1]
    assert alone.returncode == 1
    assert "not all arrived within 2 s" in message.splitlines()[-1]


def test_sigterm_stops_a_process_that_waits_for_its_peers(folder, tmp_path):
    with two_processes(f"--data={folder}", f"--workdir={tmp_path}", started=[0]) as (alone,):
        assert any("waiting for the other" in line for line in alone.stderr)
        alone.terminate()
        assert alone.wait(timeout=30) == 128 + signal.SIGTERM


def test_a_killed_process_stops_the_other_and_a_rerun_equals_one_process(folder, tmp_path):
    arguments = [f"--data={folder}", *flags_of(TINY), "--epochs=10"]
    shared = *arguments, "--fold=2,5", f"--workdir={tmp_path}/two"
    with two_processes(*shared) as (coordinator, other):
        assert any("epoch 3/10" in line for line in coordinator.stderr)
        coordinator.kill()
        message = other.communicate(timeout=200)[1]
    assert other.returncode == 1
    assert "the process for fold 2 has stopped" in message.splitlines()[-1]
    assert "Traceback" not in message

    with two_processes(*shared) as pair:
        outputs = [process.communicate(timeout=200) for process in pair]
    assert [process.returncode for process in pair] == [0, 0]
    assert "fold 2: resuming from epoch" in outputs[0][1]
    assert all("folds 2,5" in table for table, _ in outputs)

    run_on_one_device(*arguments, "--fold=2,5", f"--workdir={tmp_path}/one")
    for fold in (2, 5):
        one, two = (
            pd.read_csv(tmp_path / f"{run}/folds/{fold}/curve.csv") for run in ("one", "two")
        )
        pd.testing.assert_frame_equal(one, two, rtol=1e-3)


def test_two_processes_split_the_batches_of_best_and_answer_as_one_does(folder, tmp_path):
    arguments = [f"--data={folder}", "--preset=best", "--width=8", "--epochs=2", "--json"]
    with two_processes(*arguments, f"--workdir={tmp_path}/two") as pair:
        outputs = [process.communicate(timeout=300) for process in pair]
    assert [process.returncode for process in pair] == [0, 0], outputs
    for figures in (json.loads(output) for output, _ in outputs):
        assert (figures["devices"], figures["refit"]) == (2, True)
    alone = run_on_one_device(*arguments, f"--workdir={tmp_path}/one")
    assert json.loads(alone.stdout)["devices"] == 1
    one, two = (Recommender.load(tmp_path / name).recommend(folder) for name in ("one", "two"))
    np.testing.assert_allclose(two["probability"], one["probability"], atol=2e-3)


def test_process_0_saves_and_tells_when_one_that_shares_its_fold_dies(folder, tmp_path):
    arguments = f"--data={folder}", *flags_of(TINY), "--epochs=5000", f"--workdir={tmp_path}"
    with two_processes(*arguments) as (first, other):
        assert any("epoch 3/" in line for line in first.stderr)
        other.kill()
        message = first.communicate(timeout=200)[1]
    assert first.returncode == 1, message
    assert "another process has stopped" in message.splitlines()[-1]
    assert Workdir.open(tmp_path).epochs_done(0) >= 3


def test_processes_that_would_share_a_fold_but_not_its_workdir_train_nothing(folder, tmp_path):
    arguments = f"--data={folder}", *flags_of(TINY), f"--workdir={tmp_path}/a"
    with two_processes(*arguments, of_second=[f"--workdir={tmp_path}/b"]) as pair:
        messages = [process.communicate(timeout=200)[1] for process in pair]
    assert [process.returncode for process in pair] == [1, 1], messages
    assert all("do not all share" in message.splitlines()[-1] for message in messages)
    assert not list(tmp_path.rglob("epoch-*"))
