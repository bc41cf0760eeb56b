"""How fast is training, beside PyTorch? Generated data; needs the `bench` extra.

Every contender runs in a separate process, so that its peak memory can be told apart. They take
turns, so that a busy machine slows them alike. Run it as a file: python experiments/speed.py
"""

import functools
import json
import multiprocessing
import os
import platform
import re
import shutil
import statistics
import tempfile
import time
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

import command_line
from absl import flags
from benchmarks import contenders, processes

import jaxtrip
from jaxtrip.trips.inputs.dataset import load_dataset

FLAGS = flags.FLAGS
BASELINE, HUGE_PAGES, TUNED = "pytorch", "pytorch, huge pages", "pytorch, tuned"
TUNED_SAMPLED, FLOOR = "pytorch, tuned, sampled", "float32 floor"
FLOAT32, DEFAULT, SAMPLED = "jaxtrip, float32", "jaxtrip", "jaxtrip, sampled"
TEN_FOLDS, TEN_SAMPLED = "jaxtrip, ten folds", "jaxtrip, ten, sampled"
HAS_GPU = shutil.which("nvidia-smi") is not None
CONTENDERS = {
    BASELINE: contenders.pytorch_turns,
    HUGE_PAGES: contenders.pytorch_turns,
    TUNED: functools.partial(contenders.pytorch_turns, tuned=True),
    TUNED_SAMPLED: functools.partial(
        contenders.pytorch_turns, tuned=True, negatives=jaxtrip.Config().negatives
    ),
    FLOOR: contenders.floor_turns,
    FLOAT32: functools.partial(
        contenders.jaxtrip_turns, config=jaxtrip.Config(precision="float32")
    ),
    DEFAULT: functools.partial(contenders.jaxtrip_turns, config=jaxtrip.Config()),
    SAMPLED: functools.partial(contenders.jaxtrip_turns, config=jaxtrip.Config(softmax="sampled")),
}
if HAS_GPU:
    del CONTENDERS[HUGE_PAGES]
    CONTENDERS[TEN_FOLDS] = functools.partial(CONTENDERS[DEFAULT], folds=10)
    CONTENDERS[TEN_SAMPLED] = functools.partial(CONTENDERS[SAMPLED], folds=10)
WITH_SAMPLING = (TUNED_SAMPLED, SAMPLED, TEN_SAMPLED)
NOT_COMPILED = (BASELINE, HUGE_PAGES, FLOOR)
Rows = dict[str, dict[str, float]]
"""Each contender's figures, under the keys that --json prints."""


class Reply(NamedTuple):
    """What a contender's process sends after each turn."""

    turn: contenders.Turn
    reading_seconds: float
    peak_gigabytes: float


def take_turns(name: str, folder: Path, pipe: Connection) -> None:
    """A contender's process: it warms up, and then takes a turn for each True that it is sent."""
    if name in (HUGE_PAGES, TUNED, TUNED_SAMPLED):
        os.environ["THP_MEM_ALLOC_ENABLE"] = "1"  # Spares PyTorch page faults on large tensors.
    started = time.perf_counter()
    dataset = load_dataset(folder, jaxtrip.Config())
    reading_seconds = time.perf_counter() - started
    for turn in CONTENDERS[name](dataset):
        pipe.send(Reply(turn, reading_seconds, processes.peak_gigabytes()))
        if not pipe.recv():
            return


def race(names: list[str], folder: Path, turns: int) -> Rows:
    """Warms the contenders up, one by one unless on a GPU, and gives each of them `turns` turns."""
    context = multiprocessing.get_context("spawn")
    pipes = {}
    for name in names:
        pipes[name], far_end = context.Pipe()
        context.Process(target=take_turns, args=(name, folder, far_end), daemon=True).start()
        far_end.close()
        pipes[name].poll(0 if HAS_GPU else None)
    replies = {name: [pipe.recv()] for name, pipe in pipes.items()}
    for _ in range(turns):
        for name, pipe in pipes.items():
            pipe.send(True)
            replies[name].append(pipe.recv())
    for pipe in pipes.values():
        pipe.send(False)

    rows = {name: summarise(name, replies[name]) for name in names}
    speeds = {name: row["targets_per_second"] for name, row in rows.items()}
    exact = max(speeds.get(name, 0) for name in (BASELINE, HUGE_PAGES, TUNED))
    for name, row in rows.items():
        fastest = speeds.get(TUNED_SAMPLED, exact) if name in WITH_SAMPLING else exact
        row["against_fastest"] = speeds[name] / fastest
        row["speedup"] = row["targets_per_second"] / rows[BASELINE]["targets_per_second"]
        row["share_of_floor"] = row["targets_per_second"] / rows[FLOOR]["targets_per_second"]
    return rows


def summarise(name: str, replies: list[Reply]) -> dict[str, float]:
    """One contender's figures. Its speed is the median turn's, since PyTorch may compile again."""
    warm_up, *timed = replies
    speeds = [reply.turn.targets / reply.turn.seconds for reply in timed]
    return {
        "reading_seconds": warm_up.reading_seconds,
        "compile_seconds": 0 if name in NOT_COMPILED else warm_up.turn.seconds,
        "peak_gigabytes": timed[-1].peak_gigabytes,
        "targets_per_second": statistics.median(speeds),
        "fastest_turn": max(speeds),
    }


def time_ensemble(folder: Path, epochs: int) -> dict[str, float]:
    """The seconds that `train` takes for all ten folds, with their accuracy out of fold."""
    started = time.perf_counter()
    model = jaxtrip.train(folder, jaxtrip.Config(epochs=epochs), fold="all", workdir=folder / "run")
    seconds, scores = time.perf_counter() - started, model.out_of_fold().scores["model"]
    return {"ensemble_seconds": seconds, "ensemble_accuracy": scores.accuracy}


def hardware() -> str:
    """Names the processor and JAX's device."""
    import jax

    processor, cpuinfo = platform.processor(), Path("/proc/cpuinfo")
    if cpuinfo.exists() and (found := re.search(r"model name\s*: (.*)", cpuinfo.read_text())):
        processor = found[1]
    device = jax.devices()[0].device_kind
    return f"{processor}, {os.cpu_count()} cores; JAX {jax.__version__} on {device}"


def plot(rows: Rows, path: Path) -> None:
    """Saves a bar chart of the speeds."""
    import matplotlib.pyplot as plt

    colours = dict.fromkeys((BASELINE, HUGE_PAGES, TUNED, TUNED_SAMPLED), "#999999") | {
        FLOOR: "#dddddd"
    }
    figure, axes = plt.subplots(figsize=(7.5, 3.2), layout="constrained")
    speeds = [row["targets_per_second"] for row in rows.values()]
    bars = axes.barh(list(rows), speeds, color=[colours.get(name, "#1f6fb2") for name in rows])
    axes.bar_label(bars, [f"{row['against_fastest']:.2f}x" for row in rows.values()], padding=3)
    axes.set(xlabel="training targets per second (generated data)", xlim=(0, 1.1 * max(speeds)))
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def print_table(rows: Rows) -> None:
    """Prints a line for each contender."""
    print(f"Reading and features took {rows[DEFAULT]['reading_seconds']:.1f} s.")
    print(f"{'':24}targets/s  against fastest  of floor  compile s  peak GB")
    line = (
        "{name:24}{targets_per_second:9,.0f} {against_fastest:15.2f}x {share_of_floor:9.0%} "
        "{compile_seconds:10.1f} {peak_gigabytes:8.1f}"
    )
    for name, row in rows.items():
        print(line.format(name=name, **row))


def main() -> None:
    """Generates the data, runs the race, and prints the result."""
    names = [name for name in CONTENDERS if FLAGS.tuned or name not in (TUNED, TUNED_SAMPLED)]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        jaxtrip.generate(FLAGS.scale).write(folder)
        rows = race(names, folder, FLAGS.turns)
        result = {key: rows[DEFAULT][key] for key in ("against_fastest", "speedup")}
        result |= {"hardware": hardware(), "rows": rows}
        if FLAGS.ensemble_epochs:
            result |= time_ensemble(folder, FLAGS.ensemble_epochs)
    if FLAGS.plot:
        plot(rows, Path(FLAGS.plot))
    if FLAGS.json:
        print(json.dumps(result, indent=2))
        return
    print(f"Generated data at scale {FLAGS.scale:g}. {result['hardware']}")
    print_table(rows)
    if FLAGS.ensemble_epochs:
        print(f"Ten folds of {FLAGS.ensemble_epochs} epochs: {result['ensemble_seconds']:.0f} s")


if __name__ == "__main__":
    flags.DEFINE_bool("json", False, "Print the figures as JSON.")
    flags.DEFINE_string("plot", None, "Where to save a chart.")
    flags.DEFINE_float("scale", 1.0, "The size of the data, where 1 is the challenge's.")
    flags.DEFINE_integer("turns", 7, "The timed turns of each contender.", lower_bound=1)
    flags.DEFINE_bool("tuned", True, "Also race a tuned PyTorch, which needs a C++ compiler.")
    flags.DEFINE_integer(
        "ensemble_epochs",
        50 if HAS_GPU else 0,
        "Also time ten folds of this many epochs. By default 50 with a GPU.",
    )
    command_line.run(main)
