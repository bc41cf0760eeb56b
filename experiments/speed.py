"""How fast is training, beside PyTorch? Generated data; needs the `bench` extra.

Every contender has a process of its own, so that peak memory is its own, and they take turns,
so that a busy machine slows them alike.
"""

import argparse
import json
import multiprocessing
import os
import platform
import re
import shutil
import tempfile
import time
from pathlib import Path

import contenders

import jaxtrip
from jaxtrip.trips.dataset import load_dataset

BASELINE, DEFAULT, FLOOR = "pytorch", "jaxtrip", "float32 floor"
HUGE_PAGES, TUNED = "pytorch, huge pages", "pytorch, tuned"
CONTENDERS = {
    BASELINE: contenders.pytorch_turns,
    HUGE_PAGES: contenders.pytorch_turns,
    TUNED: lambda data: contenders.pytorch_turns(data, tuned=True),
    FLOOR: contenders.floor_turns,
    "jaxtrip, float32": lambda data: contenders.jaxtrip_turns(
        data, jaxtrip.Config(precision="float32")
    ),
    DEFAULT: lambda data: contenders.jaxtrip_turns(data, jaxtrip.Config()),
    "jaxtrip, sampled": lambda data: contenders.jaxtrip_turns(
        data, jaxtrip.Config(softmax="sampled")
    ),
}


def serve(name, folder, pipe):
    if name in (HUGE_PAGES, TUNED):
        os.environ["THP_MEM_ALLOC_ENABLE"] = "1"  # Spares PyTorch page faults on large tensors.
    started = time.perf_counter()
    dataset = load_dataset(folder, jaxtrip.Config())
    reading = time.perf_counter() - started
    for turn in CONTENDERS[name](dataset):
        pipe.send((*turn, reading, contenders.peak_gigabytes()))
        if not pipe.recv():
            return


def race(names, folder, turns):
    context, pipes, rows = multiprocessing.get_context("spawn"), {}, {}
    for name in names:
        pipes[name], theirs = context.Pipe()
        context.Process(target=serve, args=(name, folder, theirs), daemon=True).start()
        theirs.close()
        _, warm_up, reading, _ = pipes[name].recv()
        rows[name] = {"targets": 0, "seconds": 0, "reading_seconds": reading}
        rows[name]["compile_seconds"] = warm_up if name.startswith((DEFAULT, TUNED)) else 0
    for _ in range(turns):
        for name, pipe in pipes.items():
            pipe.send(True)
            targets, seconds, _, rows[name]["peak_gigabytes"] = pipe.recv()
            rows[name]["targets"] += targets
            rows[name]["seconds"] += seconds
    for name, pipe in pipes.items():
        pipe.send(False)
        rows[name]["targets_per_second"] = rows[name].pop("targets") / rows[name].pop("seconds")
    for row in rows.values():
        row["speedup"] = row["targets_per_second"] / rows[BASELINE]["targets_per_second"]
        row["share_of_floor"] = row["targets_per_second"] / rows[FLOOR]["targets_per_second"]
    return rows


def time_ensemble(folder, epochs):
    started = time.perf_counter()
    jaxtrip.train(folder, jaxtrip.Config(epochs=epochs), fold="all", workdir=folder / "run")
    return time.perf_counter() - started


def hardware():
    import jax

    description = Path("/proc/cpuinfo")
    named = description.exists() and re.search(r"model name\s*: (.*)", description.read_text())
    processor = named[1] if named else platform.processor()
    device = jax.devices()[0].device_kind
    return f"{processor}, {os.cpu_count()} cores; JAX {jax.__version__} on {device}"


def plot(rows, path):
    import matplotlib.pyplot as plt

    colours = {"p": "#999999", "f": "#dddddd", "j": "#1f6fb2"}
    figure, axes = plt.subplots(figsize=(7.5, 3.2), layout="constrained")
    speeds = [row["targets_per_second"] for row in rows.values()]
    bars = axes.barh(list(rows), speeds, color=[colours[name[0]] for name in rows])
    axes.bar_label(bars, [f"{row['speedup']:.1f}x" for row in rows.values()], padding=3)
    axes.set(xlabel="training targets per second (generated data)", xlim=(0, 1.1 * max(speeds)))
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def main():
    has_gpu = shutil.which("nvidia-smi") is not None
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--plot", type=Path, help="where to save a chart")
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--tuned", action="store_true", default=has_gpu, help="default on a GPU")
    parser.add_argument(
        "--ensemble_epochs", type=int, default=50 * has_gpu, help="also time ten folds; 50 on a GPU"
    )
    arguments = parser.parse_args()
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # The processes share the device.
    names = [name for name in CONTENDERS if name != TUNED or arguments.tuned]
    with tempfile.TemporaryDirectory() as scratch:
        jaxtrip.generate(arguments.scale).write(Path(scratch))
        rows = race(names, Path(scratch), arguments.turns)
        result = {"speedup": rows[DEFAULT]["speedup"], "hardware": hardware(), "rows": rows}
        if arguments.ensemble_epochs:
            result["ensemble_seconds"] = time_ensemble(Path(scratch), arguments.ensemble_epochs)
    if arguments.plot:
        plot(rows, arguments.plot)
    if arguments.json:
        print(json.dumps(result, indent=2))
        return
    print(f"Generated data at scale {arguments.scale:g}. {result['hardware']}")
    print(f"Reading and features took {rows[DEFAULT]['reading_seconds']:.1f} s.")
    print(f"{'':22}targets/s  speedup  of floor  compile s  peak GB")
    for name, row in rows.items():
        form = "{targets_per_second:9,.0f} {speedup:7.1f}x {share_of_floor:9.0%} "
        print(f"{name:22}" + (form + "{compile_seconds:10.1f} {peak_gigabytes:8.1f}").format(**row))
    if arguments.ensemble_epochs:
        print(
            f"Ten folds of {arguments.ensemble_epochs} epochs: {result['ensemble_seconds']:.0f} s"
        )


if __name__ == "__main__":
    main()
