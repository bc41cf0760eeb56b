import importlib.metadata
import os
import shutil
import tempfile

# Before JAX starts: four virtual devices for pmap, and no writes to the user's cache.
os.environ.setdefault("JAX_PLATFORMS", "cpu")
os.environ["JAX_NUM_CPU_DEVICES"] = "4"
os.environ["JAX_NUMPY_RANK_PROMOTION"] = "raise"
# The models here are tiny, so the time goes into compiling them. These two cut it to a third.
if os.environ["JAX_PLATFORMS"] == "cpu":
    os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"
if importlib.metadata.version("jaxlib").startswith("0.10."):  # An unknown flag would abort.
    os.environ["XLA_FLAGS"] = "--xla_cpu_use_fusion_emitters=false"
_cache = tempfile.TemporaryDirectory(prefix="jaxtrip-tests-")
os.environ.setdefault("JAXTRIP_TEST_CACHE", _cache.name)
os.environ["JAX_COMPILATION_CACHE_DIR"] = os.environ["JAXTRIP_TEST_CACHE"]
os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.05"

from pathlib import Path

import pytest
from jaxtyping import install_import_hook

# The axis names in these modules' signatures are checked on every call.
SHAPE_CHECKED = [
    "jaxtrip.core.numerics.row_adamw",
    "jaxtrip.core.numerics.softmax",
    "jaxtrip.core.numerics.topk",
    "jaxtrip.core.reranking.network",
    "jaxtrip.trips.model",
    "jaxtrip.trips.reranking.network",
]
with install_import_hook(SHAPE_CHECKED, "beartype.beartype"):
    import jaxtrip.trips.training.loop

import jaxtrip
from jaxtrip.trips.inputs.dataset import load_dataset
from tests.helpers import TINY


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("JAXTRIP_DATA"):
        pytest.skip("JAXTRIP_DATA does not name the folder of real data")
    return Path(os.environ["JAXTRIP_DATA"]).resolve()


@pytest.fixture(scope="session")
def world():
    return jaxtrip.generate(0.002)


@pytest.fixture(scope="session")
def folder(world, tmp_path_factory):
    path = tmp_path_factory.mktemp("world")
    world.write(path)
    return path


@pytest.fixture(scope="session")
def dataset(world):
    return load_dataset(world.train, jaxtrip.Config())


@pytest.fixture(scope="session")
def trained(folder, tmp_path_factory):
    """Folds 0 and 1, trained on the generated folder."""
    return jaxtrip.train(folder, TINY, fold=[0, 1], workdir=tmp_path_factory.mktemp("run"))


@pytest.fixture(scope="session")
def stored(tmp_path_factory):
    """A copy of the workdirs that format 1 saved. tests/stored/make.py tells what they are."""
    path = tmp_path_factory.mktemp("stored")
    shutil.unpack_archive(Path(__file__).parent / "stored/format-1.tar.xz", path, filter="data")
    return path


@pytest.fixture(scope="session")
def browser():
    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture(scope="session")
def one_fold(world, tmp_path_factory):
    return jaxtrip.train(world.train, TINY, fold=0, workdir=tmp_path_factory.mktemp("one"))
