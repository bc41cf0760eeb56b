"""The library is a guest in someone else's process."""

import importlib.metadata
import logging
import pickle
import subprocess
import sys

import pytest

import jaxtrip
from jaxtrip import JaxtripError, as_submission, hotels
from jaxtrip.core.progress import log
from jaxtrip.main import main
from tests.helpers import bookings


def test_importing_defines_no_flags_starts_no_device_and_configures_no_logging():
    script = """
import logging, sys, jaxtrip, jaxtrip.main
assert "jax" not in sys.modules and "pandas" not in sys.modules
for package in (jaxtrip, jaxtrip.hotels):
    for name in package.__all__:
        getattr(package, name)
ours = logging.getLogger("jaxtrip")
assert (ours.handlers, ours.level, ours.propagate, logging.root.handlers) == ([], 0, True, [])
from absl import flags
import jax
assert not {"cell", "fold", "data", "workdir"} & set(flags.FLAGS)
jax.config.update("jax_num_cpu_devices", 3)  # Raises once a device has started.
assert jax.device_count() == 3
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_messages_are_printed_unless_logging_takes_or_silences_them(capsys, caplog):
    log.info("by default")
    with caplog.at_level(logging.WARNING, "jaxtrip"):
        log.info("silenced")
    with caplog.at_level(logging.INFO):
        log.info("100% for the program's own handlers")
    assert capsys.readouterr().err == "by default\n"
    assert caplog.messages == ["100% for the program's own handlers"]


def test_a_command_that_saves_leaves_other_libraries_errors_audible(tmp_path):
    def settings():
        loggers = map(logging.getLogger, ("absl", "asyncio"))
        return sys.unraisablehook, [(logger.level, [*logger.filters]) for logger in loggers]

    before = settings()
    fit = ["hotels", "fit", "--method=als", "--epochs=1", "--checkpoint_seconds=0"]
    assert main([*fit, f"--workdir={tmp_path}"]) == 0
    assert "epoch 1/1" in (tmp_path / "train.log").read_text()
    assert settings() == before


def test_errors_survive_pickling(one_fold):
    with pytest.raises(JaxtripError) as caught:
        one_fold.next([{"city_id": 1, "checkin": "soon"}])
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), str(copy), copy.field) == (
        caught.type,
        str(caught.value),
        "stays.0.checkin",
    )


def test_a_path_opens_a_run_and_a_name_picks_a_preset(one_fold, tmp_path):
    assert jaxtrip.Recommender(str(one_fold.workdir.path)).folds == [0]
    trips = bookings({trip: [1, 2, 3] for trip in range(10)})
    with pytest.raises(JaxtripError, match="attention is False there and True here"):
        jaxtrip.train(trips, "best", workdir=one_fold.workdir.path)
    with pytest.raises(JaxtripError, match="preset must be one of paper, best, not 'fast'"):
        jaxtrip.train(trips, "fast", workdir=tmp_path)
    with pytest.raises(JaxtripError, match=r"or a dict of its settings, not \{'epoch': 1\}"):
        jaxtrip.train(trips, {"epoch": 1}, workdir=tmp_path)


def test_first_tries_work_or_say_what_to_write(one_fold, world, stored):
    trip = world.train[:2]
    cities = trip["city_id"].tolist()
    assert one_fold.next(cities) == one_fold.next([{"city_id": city} for city in cities])
    assert one_fold.next(trip) == one_fold.next(trip.to_dict("records"))
    assert one_fold.next([{"city_id": 1, "check_in": "2016-08-13"}]).ignored == ["check_in"]
    found = one_fold.recommend(world.test)
    assert jaxtrip.score(found, world.truth) == jaxtrip.score(as_submission(found), world.truth)
    assert "accuracy@4" in repr(one_fold.out_of_fold())
    for mistake, message in [
        (lambda: one_fold.next({"city_id": 1}), "must be a list"),
        (lambda: one_fold.next(cities, 3), "following must be a dict"),
        (lambda: one_fold.evaluate(world.test, 10), "a table must be a path.*not 10"),
        (lambda: as_submission(trip), "that Recommender.recommend returns"),
        (lambda: jaxtrip.train(trip, columns={"item_column": "a"}), "must be a jaxtrip.Columns"),
        (lambda: hotels.fit(trip, columns=jaxtrip.Columns()), "must be a hotels.EventColumns"),
        (lambda: hotels.load(stored / "als").knows("25"), "a list of ids"),
    ]:
        with pytest.raises(JaxtripError, match=message):
            mistake()


def test_the_version_is_the_installed_one(capsys):
    assert main(["--version"]) == 0
    assert capsys.readouterr().out == f"jaxtrip {importlib.metadata.version('jaxtrip')}\n"
