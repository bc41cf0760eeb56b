import contextlib
import dataclasses
import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from jaxtrip import Config
from jaxtrip.core.numerics.plan import Plan
from jaxtrip.core.numerics.repeatable import repeatable_jit
from jaxtrip.trips.inputs.batching import Batch
from jaxtrip.trips.model.examples import make_examples
from jaxtrip.trips.model.extensions import build_model
from jaxtrip.trips.model.loss import Negatives, loss
from jaxtrip.trips.model.weights import init_params, offered_items

NO_FOLD = -1
TINY = Config(width=16, epochs=4, embedding_std=1, batch_size=64, learning_rate=0.01)


def flags_of(config):
    given = {name: value for name, value in dataclasses.asdict(config).items() if value is not None}
    return ["--preset=paper", *(f"--{name}={value}" for name, value in given.items())]


def command(*arguments):
    return [sys.executable, "-m", "jaxtrip.main", *map(str, arguments)]


def run_on_one_device(*arguments, cwd=None):
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "1"}
    return subprocess.run(
        command(*arguments), env=environment, cwd=cwd, capture_output=True, text=True, check=True
    )


def bookings(trips, start="2016-08-01"):
    """A table of one-night stays from {trip id: [cities]}. City 0 has no country."""
    rows = [
        {
            "utrip_id": trip,
            "city_id": city,
            "checkin": str(np.datetime64(start) + np.timedelta64(night, "D")),
            "checkout": str(np.datetime64(start) + np.timedelta64(night + 1, "D")),
            "hotel_country": "Gondal" if city != 0 else None,
            "booker_country": "Elbonia",
            "affiliate_id": 7,
            "device_class": "mobile",
        }
        for trip, cities in trips.items()
        for night, city in enumerate(cities)
    ]
    return pd.DataFrame(rows)


def dated(frame, form):
    """Bookings with their dates spelled in a strftime `form`."""
    days = {name: pd.to_datetime(frame[name]).dt.strftime(form) for name in ("checkin", "checkout")}
    return frame.assign(**days)


def random_model(dataset, config, seed=0):
    """A model with weights large enough for every path to matter."""
    model = build_model(config, dataset.features, dataset.sizes)
    shapes = jax.eval_shape(lambda key: init_params(model, key), jax.random.key(0))
    rng = np.random.default_rng(seed)
    return model, jax.tree.map(lambda x: jnp.asarray(rng.normal(0, 0.25, x.shape), "f"), shapes)


def batch_of(rows, final_only=False, padding=0):
    """A batch from rows of (first stay, number of targets) pairs."""
    shape = max(sum(count for _, count in row) for row in rows), len(rows)
    current, position, scored = np.full(shape, -1), np.zeros(shape, int), np.zeros(shape, bool)
    for column, row in enumerate(rows):
        top = 0
        for first, count in row:
            current[top : top + count, column] = first + np.arange(count)
            position[top : top + count, column] = np.arange(count)
            scored[top + (count - 1) * final_only : top + count, column] = True
            top += count
    following = np.where(current < 0, -1, current + 1)
    slots = np.argsort(~scored.ravel(), kind="stable")[: scored.sum() + padding]
    return Batch(current, following, position, slots, scored.ravel()[slots])


def first_trips(dataset, count):
    """Their (first stay, number of targets) pairs, for `batch_of`."""
    return list(zip(dataset.stays.starts[:count], dataset.stays.lengths[:count] - 1, strict=True))


def examples_of(model, dataset, batch, codes=None, key=None, fold=NO_FOLD):
    counts = jax.tree.map(jnp.asarray, dataset.counts(fold))
    codes = jnp.asarray(dataset.codes if codes is None else codes)
    return make_examples(model, counts, jnp.ones(64), codes, batch, key)


def summed_loss_and_gradient(model, params, dataset, batch, negatives=None, plan=None):
    """By the loss that training uses, by default in blocks of 32 cities."""
    negatives = negatives or Negatives(offered_items(dataset.counts(NO_FOLD)).astype("f"))
    examples = examples_of(model, dataset, batch)
    function = repeatable_jit(jax.value_and_grad(loss), static_argnums=1)
    return function(
        params, model.clone(plan=plan or Plan(block_items=32)), examples, negatives, None
    )


def assert_trees_close(actual, expected, **tolerance):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, **tolerance), actual, expected)


def sessions(items_by_session):
    rows = [
        (session, step, item)
        for session, items in items_by_session.items()
        for step, item in enumerate(items)
    ]
    return pd.DataFrame(rows, columns=["session_id", "step", "item_id"])


@contextlib.contextmanager
def serving(*arguments, cwd=None):
    """The address of a server on a free port of this machine."""
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "1"}
    started = command("serve", *arguments, "--port=0")
    with subprocess.Popen(
        started, env=environment, cwd=cwd, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            yield next(line for line in process.stderr if "serving on" in line).split()[-1]
        finally:
            process.terminate()
        assert "Traceback" not in process.stderr.read()


def assert_same_answers(found, expected):
    for one, other in zip(found, expected, strict=True):
        assert (one.items, one.unknown, one.ignored) == (other.items, other.unknown, other.ignored)
        np.testing.assert_allclose(one.probabilities, other.probabilities, rtol=1e-4)
