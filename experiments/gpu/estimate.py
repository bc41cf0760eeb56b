"""What would each program cost on an H100? It is compiled for one, and nothing is run there.

It needs no GPU, but Python 3.12 or later and the cuda13 extra: .ci/gpu installs them. The data is
generated, of the challenge's size. A time is 2 µs a kernel plus the bytes at 2.8 TB/s, so it leaves
out arithmetic, caches and the links between devices. It fails if a training step exceeds `LIMITS`.
"""

import contextlib
import dataclasses
import functools
import inspect
import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import jax
import numpy as np
import pandas as pd
from absl import flags
from jax.experimental import topologies

import jaxtrip
from experiments import command_line
from experiments.gpu.cost import cost_of
from jaxtrip import hotels
from jaxtrip.core.numerics.plan import Plan
from jaxtrip.core.numerics.repeatable import REPEATABLE
from jaxtrip.core.progress import warnings_only
from jaxtrip.core.runs.devices import FoldGrid, compiler_options
from jaxtrip.hotels.methods import als
from jaxtrip.hotels.training import adagrad
from jaxtrip.trips.config import sized_for
from jaxtrip.trips.inference import scoring
from jaxtrip.trips.inference.decoder import FoldModel
from jaxtrip.trips.inputs.dataset import Dataset, load_dataset
from jaxtrip.trips.inputs.prefixes import final_prefixes
from jaxtrip.trips.model.extensions import build_model
from jaxtrip.trips.model.weights import Weights, init_params
from jaxtrip.trips.training.crossval import CrossValidator
from jaxtrip.trips.training.device_plan import candidate_plans
from jaxtrip.trips.training.step import TrainStep

FLAGS = flags.FLAGS
LAUNCH_SECONDS, BYTES_PER_SECOND = 2e-6, 2.8e12
LIMITS = {"exact, ten folds": (320, 11), "sampled, ten folds": (350, 3.6)}
"""The most kernels and gigabytes."""
_WITHOUT_DEVICE = {"xla_gpu_autotune_level": 0}
_EXACT, _SAMPLED = jaxtrip.Config(), jaxtrip.Config(softmax="sampled")


class Program(NamedTuple):
    """One dispatch. Its figures are given for each of its steps."""

    compiled: jax.stages.Compiled
    steps: int = 1


def h100s(count: int) -> list[jax.Device]:
    """Devices that can be compiled for, and no more."""
    jax.devices()  # It loads the CUDA plugin.
    target = Path(__file__).with_name("h100.txtpb").read_text()
    cards = topologies.get_topology_desc(
        platform="cuda", target_config=target, topology=f"1x1x{count}"
    )
    return cards.devices


@functools.cache
def challenge(config: jaxtrip.Config) -> Dataset:
    with tempfile.TemporaryDirectory() as folder:
        jaxtrip.generate(FLAGS.scale).write(folder)
        return load_dataset(folder, config)


def training_step(
    config: jaxtrip.Config, folds: int, devices: int = 1, decoder: str = "whole"
) -> Program:
    """Of the commonest shape of batch, in bfloat16."""
    dataset, cards = challenge(config if config.ends_trip else _EXACT), h100s(devices)
    config = sized_for(config, len(dataset.folds), len(dataset.moves))
    plain = {"keep_plan": lambda *_: Plan()}
    validator = CrossValidator(dataset, config, 1, jax.devices()[:1], **plain)
    shapes = validator.batcher.shapes
    plan = dataclasses.replace(
        candidate_plans(validator.model, shapes, cards[0])[-1], decoder=decoder
    )
    step = TrainStep(validator.model.clone(plan=plan))
    options = compiler_options(cards[0]) | _WITHOUT_DEVICE
    grid = FoldGrid.for_folds(folds, cards, folds)
    steps = validator.batcher.fewest_in_stack(shapes[0]) if plan.is_unrolled else 1
    run = functools.partial(step.run, steps=steps)
    return Program(grid.compile(run, validator.examples(shapes[0]), options), steps)


class _CalledError(Exception):
    """Ends a job at its first call of a compiled function, whose arguments it holds."""


def first_call(owner: object, name: str, job: Callable[[], object]) -> tuple[Any, ...]:
    """The arguments with which `job` would first call a module's function on an accelerator."""

    def record(*arguments: object) -> None:
        raise _CalledError(*arguments)

    try:
        with mock.patch.object(owner, name, record), as_on_a_gpu():
            job()
    except _CalledError as call:
        return call.args
    raise RuntimeError(f"{name} was not called")


@contextlib.contextmanager
def as_on_a_gpu() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for module in (adagrad, als, scoring):
            stack.enter_context(mock.patch.object(module, "is_accelerator", lambda *_: True))
        yield


def for_h100(function: Callable[..., Any], *arguments: Any, **options: Any) -> Program:
    card = jax.NamedSharding(jax.sharding.Mesh(np.array(h100s(1)), "device"), jax.P())
    shapes = jax.tree.map(
        lambda x: jax.ShapeDtypeStruct(np.shape(x), jax.dtypes.result_type(x), sharding=card),
        arguments,
    )
    with as_on_a_gpu(), jax.default_matmul_precision("highest"):
        lowered = jax.jit(function, **options).lower(*shapes)
    return Program(lowered.compile(REPEATABLE | _WITHOUT_DEVICE))


def scoring_chunk() -> Program:
    """The best items of the paper's model, for as many trips as are scored at once."""
    dataset = challenge(_EXACT)
    module = build_model(_EXACT, dataset.features, dataset.sizes)
    model = FoldModel(module, Weights(init_params(module, jax.random.key(0)), dataset.counts(0)))
    prefixes = final_prefixes(dataset.stays)[:4000]
    k, *arrays = first_call(
        scoring, "best_items", lambda: scoring.Scorer([model]).rank(dataset.encoded, prefixes, 5)
    )
    return for_h100(functools.partial(inspect.unwrap(scoring.best_items), k), *arrays)


@functools.cache
def clicks() -> pd.DataFrame:
    """Two million, among 114,000 hotels."""
    sizes = {"markets": round(200 * FLAGS.scale) + 1, "sessions": round(400_000 * FLAGS.scale)}
    return hotels.HotelWorld(hotels_per_market=600, **sizes).clicks


def skip_gram_step() -> Program:
    with mock.patch.object(adagrad, "repeatable_jit", lambda function, **_: function):
        loss, rate, *arrays = first_call(
            adagrad, "_step", lambda: hotels.fit(clicks(), hotels.Listing2Vec())
        )
    return for_h100(functools.partial(adagrad._step, loss, rate), *arrays, donate_argnums=0)


def als_solve() -> Program:
    """For all the users."""
    method = hotels.ALS(width=64)
    *arrays, steps = first_call(als, "_solve_part", lambda: hotels.fit(clicks(), method))
    return for_h100(functools.partial(inspect.unwrap(als._solve_part), steps=steps), *arrays)


PROGRAMS: dict[str, Callable[[], Program]] = {
    "exact, one fold": lambda: training_step(_EXACT, 1),
    "exact, ten folds": lambda: training_step(_EXACT, 10),
    "fused, ten folds": lambda: training_step(_EXACT, 10, decoder="fused"),
    "sampled, ten folds": lambda: training_step(_SAMPLED, 10),
    "best": lambda: training_step(jaxtrip.Config.preset("best"), 1),
    "exact, four devices": lambda: training_step(_EXACT, 1, 4),
    "fused, four devices": lambda: training_step(_EXACT, 1, 4, decoder="fused"),
    "best, four devices": lambda: training_step(jaxtrip.Config.preset("best"), 1, 4),
    "scoring": scoring_chunk,
    "skip-gram": skip_gram_step,
    "als": als_solve,
}


def figures(program: Program) -> dict[str, float]:
    """For each device."""
    cost, memory = cost_of(program.compiled.as_text()), program.compiled.memory_analysis()
    held = memory.argument_size_in_bytes + memory.output_size_in_bytes - memory.alias_size_in_bytes
    seconds = cost.kernels * LAUNCH_SECONDS + cost.moved_bytes / BYTES_PER_SECOND
    return {
        "kernels": round(cost.kernels / program.steps),
        "gigabytes": cost.moved_bytes / program.steps / 1e9,
        "peak_gigabytes": (held + memory.temp_size_in_bytes) / 1e9,
        "estimated_milliseconds": 1e3 * seconds / program.steps,
        "host_waits": cost.host_waits,
        "exchanged_megabytes": sum(cost.exchanged) / program.steps / 1e6,
        "largest_exchange_megabytes": max(cost.exchanged, default=0) / 1e6,
    }


def main() -> int:
    """Prints a row for each program."""
    jax.config.update("jax_platforms", "cpu")
    os.environ["JAX_SKIP_CUDA_CONSTRAINTS_CHECK"] = "1"
    with warnings_only():
        rows = {name: figures(PROGRAMS[name]()) for name in PROGRAMS if FLAGS.only in name}
    if FLAGS.json:
        print(json.dumps({"jax": jax.__version__, "programs": rows}, indent=2))
    else:
        print(f"Compiled for an H100 by JAX {jax.__version__}, and not run.")
        print(pd.DataFrame(rows).T.to_string(float_format="{:.3g}".format))
    exceeded = [
        name
        for name, (kernels, gigabytes) in LIMITS.items()
        if (row := rows.get(name))
        and (row["kernels"] > kernels or row["gigabytes"] > gigabytes or row["host_waits"])
    ]
    for name in exceeded:
        print(f"{name} waits for the host, or exceeds {LIMITS[name]}", file=sys.stderr)
    return 1 if exceeded else 0


if __name__ == "__main__":
    flags.DEFINE_bool("json", False, "Print the figures as JSON.")
    flags.DEFINE_float("scale", 1.0, "The size of the data, where 1 is the challenge's.")
    flags.DEFINE_string("only", "", "Compile the programs whose names contain this.")
    command_line.run(main)
