"""Does a run that is killed at random moments end with an undisturbed run's predictions?

One run is killed again and again until it ends, and then the next begins. Every other kill waits
for a save to be under way.
"""

import dataclasses
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from absl import flags

import jaxtrip
from experiments import command_line
from experiments.benchmarks.processes import jaxtrip_command

FLAGS = flags.FLAGS


@dataclasses.dataclass(frozen=True)
class Commands:
    """The arguments that train and predict with one kind of model, in the folder of its data."""

    train: str
    predict: str


KINDS = {
    "trips": Commands(
        train="--data=train_set.csv --preset=best --width=16 --epochs=12",
        predict="predict --data=test_set.csv --k=20",
    ),
    "hotels": Commands(
        train="hotels fit --events=clicks.csv --epochs=40 --checkpoint_seconds=0",
        predict="hotels recommend --events=clicks.csv",
    ),
}


def command(arguments: str, workdir: str) -> list[str]:
    """The command line for one workdir."""
    return jaxtrip_command(*arguments.split(), f"--workdir={workdir}")


def run_to_end(arguments: str, workdir: str) -> float:
    """Runs a command undisturbed, and returns its seconds."""
    started = time.perf_counter()
    subprocess.run(command(arguments, workdir), check=True, capture_output=True)
    return time.perf_counter() - started


def predictions(commands: Commands, workdir: str) -> bytes:
    """The file of predictions that a finished run gives."""
    run_to_end(f"{commands.predict} --output=out.csv", workdir)
    return Path("out.csv").read_bytes()


def unfinished_writes(workdir: str) -> set[str]:
    """The scratch folders of saves that are under way, or that a kill cut short."""
    folders = (name for _, names, _ in os.walk(workdir) for name in names)
    return {name for name in folders if name.startswith(".writing") or "-tmp" in name}


def kill_once(train: str, workdir: str, seconds: float, wait_for_save: bool) -> tuple[bool, bool]:
    """Returns whether the command was killed before it ended, and whether that was in a save."""
    stale = unfinished_writes(workdir)

    def is_saving() -> bool:
        return bool(unfinished_writes(workdir) - stale)

    arguments = command(train, workdir)
    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        time.sleep(seconds)
        while wait_for_save and process.poll() is None and not is_saving():
            time.sleep(0.002)
        process.kill()
        errors = process.stderr.read()
        if errors and process.wait() > 0:
            sys.exit(f"it failed to resume: {errors.decode()}")
    return process.returncode < 0, is_saving()


def survives_kills(kind: str, wanted_kills: int) -> bool:
    """Whether every run that was killed ends with the undisturbed run's predictions."""
    commands, rng = KINDS[kind], random.Random(0)
    run_to_end(commands.train, f"{kind}-cold")  # Fills the cache of compilations.
    seconds = run_to_end(commands.train, f"{kind}-whole")
    expected = predictions(commands, f"{kind}-whole")
    kills, kills_in_saves, is_same = 0, 0, []
    while kills < wanted_kills:
        workdir, was_killed = f"{kind}-{len(is_same)}", True
        while was_killed and kills < wanted_kills:
            delay, wait_for_save = rng.uniform(0, 0.7) * seconds, kills % 2 == 1
            was_killed, was_saving = kill_once(commands.train, workdir, delay, wait_for_save)
            kills += was_killed
            kills_in_saves += was_saving
        run_to_end(commands.train, workdir)
        is_same.append(predictions(commands, workdir) == expected)
    print(
        f"{kind}: {kills} kills, {kills_in_saves} in a save; "
        f"{sum(is_same)} of {len(is_same)} runs end alike"
    )
    return all(is_same)


def main() -> int:
    """Tries each kind of model, and fails if any run ends differently."""
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        jaxtrip.generate(0.002).write(Path())
        jaxtrip.hotels.HotelWorld(sessions=2000).clicks.to_csv("clicks.csv")
        survived = [survives_kills(kind, FLAGS.kills) for kind in FLAGS.only]
    return 0 if all(survived) else 1


if __name__ == "__main__":
    flags.DEFINE_integer("kills", 30, "How often to kill each kind of model.")
    command_line.define_only(KINDS, "kinds of model")
    command_line.run(main)
