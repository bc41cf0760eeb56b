"""What only a GPU can get wrong. `JAX_PLATFORMS=cuda pytest -m gpu` runs these and some others."""

import os
import subprocess
import sys

import jax
import numpy as np
import pandas as pd
import pytest

import jaxtrip
from jaxtrip import hotels
from jaxtrip.core.runs.accelerators import free_bytes
from tests.helpers import command

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(os.environ["JAX_PLATFORMS"] != "cuda", reason="needs JAX_PLATFORMS=cuda"),
]
UNCACHED = os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false"}


def run(*arguments, **variables):
    return subprocess.run(
        command(*arguments), env=os.environ | variables, capture_output=True, text=True
    )


@pytest.mark.parametrize("settings", [["--preset=best"], ["--fold=all", "--precision=bfloat16"]])
def test_two_processes_that_each_compile_train_the_very_same_model(folder, tmp_path, settings):
    arguments = [f"--data={folder}", "--epochs=2", "--width=32", *settings]
    processes = [
        subprocess.Popen(command(*arguments, f"--workdir={tmp_path / name}"), env=UNCACHED)
        for name in "ab"
    ]
    assert [process.wait() for process in processes] == [0, 0]
    one, other = (jaxtrip.Recommender.load(tmp_path / name).workdir for name in "ab")
    jax.tree.map(np.testing.assert_array_equal, one.weights(0), other.weights(0))
    pd.testing.assert_frame_equal(one.out_of_fold(0), other.out_of_fold(0))


def test_predictions_are_a_cpus_even_if_tf32_is_asked_for(folder, tmp_path):
    model = jaxtrip.train(folder, jaxtrip.Config.preset("best", epochs=2), workdir=tmp_path / "run")
    with jax.default_matmul_precision("tensorfloat32"):
        found = model.recommend(folder, k=20)
    script = (
        "import sys, jaxtrip as j; j.Recommender.load(sys.argv[1]).recommend(sys.argv[2], k=20)"
    )
    files = [tmp_path / "run", folder, tmp_path / "cpu.pickle"]
    subprocess.run(
        [sys.executable, "-c", f"{script}.to_pickle(sys.argv[3])", *files],
        env=os.environ | {"JAX_PLATFORMS": "cpu"},
        check=True,
    )
    expected = pd.read_pickle(tmp_path / "cpu.pickle")
    np.testing.assert_allclose(found["probability"], expected["probability"], rtol=1e-4)
    assert (found["city_id"] == expected["city_id"]).mean() > 0.999


@pytest.mark.parametrize("method", [hotels.Listing2Vec, hotels.BPR, hotels.ALS])
def test_a_hotel_fit_is_the_same_twice(method):
    clicks = hotels.HotelWorld(markets=2, hotels_per_market=30, sessions=5000).clicks
    one, other = (hotels.fit(clicks, method(epochs=3)).vectors() for _ in range(2))
    pd.testing.assert_frame_equal(one, other, check_exact=True)


def test_memory_is_taken_as_needed_and_others_use_of_it_is_seen():
    device = jax.devices()[0]
    limit = device.memory_stats()["bytes_limit"]
    assert device.memory_stats()["pool_bytes"] < limit / 4
    script = f"import jaxtrip, jax; x = jax.numpy.ones({limit // 8}); print(x[0]); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-u", "-c", script], **pipes) as other:
        assert other.stdout.readline().strip() == b"1.0"
        assert free_bytes(device) < 0.85 * limit  # The card is a third larger than the limit.
        other.communicate(b"\n")


def test_too_little_memory_for_one_fold_ends_in_a_plain_message(folder, tmp_path):
    arguments = f"--data={folder}", "--width=2048", "--epochs=1", f"--workdir={tmp_path}"
    failed = run(*arguments, XLA_PYTHON_CLIENT_MEM_FRACTION="0.004")
    assert failed.returncode == 1
    assert "too little free memory" in failed.stderr.splitlines()[-1]
    assert "Traceback" not in failed.stderr
