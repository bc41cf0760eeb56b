"""How soon does jaxtrip reach the best hit rate of SASRec and GRU4Rec? On real session logs.

Each contender has the machine to itself, in a fresh process. jaxtrip's times are of whole runs,
with nothing compiled before. `--validation` tries each contender's settings, without the test set.
"""

import json
import subprocess
import tempfile
import time
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from absl import flags
from matplotlib.figure import Figure

import jaxtrip
from experiments import command_line, results
from experiments.benchmarks.peers import K
from experiments.benchmarks.processes import in_fresh_process

FLAGS = flags.FLAGS
SETTINGS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
OURS = "jaxtrip"
COLOURS = {OURS: "#1f6fb2", "SASRec": "#d9822b", "GRU4Rec": "#777777"}
Point = dict[str, float]
"""The seconds of training, the hit rate at `K` in percent, and the number of targets."""


def run_ours(train: Path, test: Path, settings: Mapping[str, Any]) -> Point:
    """One run of `best` with these settings changed."""
    train_model, log, config = (
        jaxtrip.train,
        pd.read_parquet(train),
        jaxtrip.Config.preset("best", **settings),
    )
    import orbax.checkpoint  # noqa: F401  No contender's imports are timed.

    with tempfile.TemporaryDirectory() as workdir:
        started = time.perf_counter()
        model = train_model(log, config, workdir=workdir)
        seconds = time.perf_counter() - started
        scores = model.evaluate(test, k=K, targets="all").scores["model"]
    return {"seconds": seconds, "hit_rate": 100 * scores.accuracy, "targets": scores.targets}


def run_peer(python: str, **orders: object) -> list[Point]:
    """A point for each epoch. `peers.main` reads the `orders`."""
    command = [python, "-c", "from experiments.benchmarks.peers import main; main()"]
    text = json.dumps(orders, default=str)
    output = subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True)
    return [json.loads(line) for line in output.stdout.splitlines() if line.startswith("{")]


def validation_files(train: Path, folder: Path) -> tuple[Path, Path]:
    """A twentieth of the training sessions stand in for the test set."""
    log = pd.read_parquet(train)
    sessions = log["session_id"].unique()
    is_held = log["session_id"].isin(
        np.random.default_rng(0).choice(sessions, len(sessions) // 20, replace=False)
    )
    log[~is_held].to_parquet(folder / "train.parquet")
    log[is_held].to_parquet(folder / "test.parquet")
    return folder / "train.parquet", folder / "test.parquet"


def race(name: str, train: Path, test: Path, python: str, is_validation: bool) -> pd.DataFrame:
    """Every point of every contender on one log."""
    rows, of_log = [], SETTINGS[name]
    for contender in COLOURS:
        usual, tried = SETTINGS[contender], of_log[contender]
        for changes in tried if is_validation or contender == OURS else tried[:1]:
            if contender == OURS:
                points = [in_fresh_process(run_ours, train, test, usual | changes)]
            else:
                limits = {"seconds": of_log["seconds"], "patience": of_log["patience"]}
                points = run_peer(
                    python,
                    peer=contender,
                    settings=usual | changes,
                    train=train,
                    test=test,
                    **limits,
                )
            rows += [
                {"log": name, "contender": contender, "settings": str(changes)} | point
                for point in points
            ]
            print(max(rows[-len(points) :], key=lambda row: row["hit_rate"]), flush=True)
    return pd.DataFrame(rows)


def summarise(points: pd.DataFrame) -> pd.Series:
    """Of one log: the best peer at its best, and our first run that is at least as good."""
    is_ours = points["contender"] == OURS
    peer, ours = points.loc[points[~is_ours]["hit_rate"].idxmax()], points[is_ours]
    seconds = ours[ours["hit_rate"] >= peer["hit_rate"]]["seconds"].min()
    return pd.Series(
        {
            "best peer": peer["contender"],
            "its hit rate": peer["hit_rate"],
            "its seconds": peer["seconds"],
            "our seconds": seconds,
            "times less": peer["seconds"] / seconds,
            "our best hit rate": ours["hit_rate"].max(),
        }
    )


def plot(points: pd.DataFrame) -> Figure:
    """Hit rate against time, with a panel for each log."""
    logs = points.groupby("log")
    figure, panels = plt.subplots(
        1, len(logs), figsize=(9, 3.3), layout="constrained", squeeze=False
    )
    for axes, (name, of_log) in zip(panels[0], logs, strict=True):
        for contender, colour in COLOURS.items():
            line = of_log[of_log["contender"] == contender].sort_values("seconds")
            axes.plot(
                line["seconds"],
                line["hit_rate"],
                "o-",
                color=colour,
                label=contender,
                markersize=3.5,
            )
        best = of_log["hit_rate"].max()
        axes.set(
            title=str(name).capitalize(),
            xlabel="seconds of training",
            xlim=(0, None),
            ylim=(best - 20, best + 1),
        )
        axes.spines[["top", "right"]].set_visible(False)
    panels[0, 0].set_ylabel(f"hit rate@{K}, %")
    panels[0, -1].legend(frameon=False, loc="lower right")
    return figure


def main() -> None:
    """Races on each log, and writes every point, a summary and the plot."""
    tables, output = [], Path(FLAGS.output)
    for name in FLAGS.only:
        files = Path(FLAGS.data, name, "train.parquet"), Path(FLAGS.data, name, "test.parquet")
        with tempfile.TemporaryDirectory() as folder:
            files = validation_files(files[0], Path(folder)) if FLAGS.validation else files
            tables.append(race(name, *files, FLAGS.peers_python, FLAGS.validation))
    points = pd.concat(tables, ignore_index=True)
    results.publish(output, "race_points", points)
    results.publish(output, "race", points.groupby("log").apply(summarise), plot(points))


if __name__ == "__main__":
    command_line.define_hotel_flags()
    command_line.define_only(["diginetica", "foursquare"], "logs")
    flags.DEFINE_string("peers_python", None, "A Python with rectools and cornac.", required=True)
    command_line.run(main)
