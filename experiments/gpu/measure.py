"""Does jaxtrip work on this GPU, and how fast? Generated data; needs the test and bench extras.

It runs the tests that matter on a GPU, the race with PyTorch and the paper's ten-fold ensemble, and
prints the table of docs/gpu.md. Run it from the repository's root.
"""

import json
import os
import subprocess
import sys
import time
from typing import Any

from absl import flags

from experiments import command_line

FLAGS = flags.FLAGS
_TESTS, _MOST_TEST_PROCESSES = ("tests/test_gpu.py", "tests/core", "tests/trips"), 12


def run_tests() -> tuple[bool, str]:
    """Whether they passed, and pytest's last line."""
    processes = min(os.cpu_count() or 1, _MOST_TEST_PROCESSES)
    options = "-q", "--tb=short", "-m", "gpu", f"--numprocesses={processes}"
    command = [sys.executable, "-m", "pytest", *options, *_TESTS]
    environment = os.environ | {"JAX_PLATFORMS": "cuda"}
    tests = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True)
    print(tests.stdout, file=sys.stderr)
    return tests.returncode == 0, tests.stdout.strip().splitlines()[-1]


def run_race(scale: float, epochs: int) -> dict[str, Any]:
    """What `speed.py --json` prints."""
    options = ["--json", "--turns=3", f"--scale={scale}", f"--ensemble_epochs={epochs}"]
    command = [sys.executable, "experiments/speed.py", *options]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def table(race: dict[str, Any], epochs: int) -> str:
    """In Markdown."""
    lines = [
        race["hardware"],
        "",
        "| Training | Targets/s | Against tuned PyTorch |",
        "|---|---|---|",
    ]
    for name, row in race["rows"].items():
        lines.append(
            f"| {name} | {row['targets_per_second']:,.0f} | {row['against_fastest']:.2f} |"
        )
    ensemble = f"{race['ensemble_seconds']:.0f} s, accuracy@4 {race['ensemble_accuracy']:.3f}"
    return "\n".join([*lines, "", f"Ten folds of {epochs} epochs, from the file on: {ensemble}"])


def main() -> int:
    """Fails if a test does, but only after the figures."""
    started = time.perf_counter()
    have_passed, outcome = run_tests()
    race = run_race(FLAGS.scale, FLAGS.epochs)
    seconds = time.perf_counter() - started
    if FLAGS.json:
        print(json.dumps(race | {"tests": outcome, "seconds": seconds}, indent=2))
    else:
        print(f"{table(race, FLAGS.epochs)}\nTests: {outcome}\nIn all: {seconds:.0f} s")
    return 0 if have_passed else 1


if __name__ == "__main__":
    flags.DEFINE_bool("json", False, "Print the figures as JSON.")
    flags.DEFINE_float("scale", 1.0, "The size of the data, where 1 is the challenge's.")
    flags.DEFINE_integer("epochs", 50, "Of the ensemble.", lower_bound=1)
    command_line.run(main)
