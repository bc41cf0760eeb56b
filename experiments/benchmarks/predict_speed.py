"""How long does `predict` take for the challenge's 70,662 test trips and ten folds? Generated."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from experiments import command_line
from experiments.benchmarks.processes import jaxtrip_command, peak_gigabytes
from experiments.benchmarks.workdirs import copy_first_fold


def measure(*arguments: str) -> tuple[float, float]:
    """Runs a jaxtrip command, and returns its seconds and peak gigabytes."""
    started = time.perf_counter()
    process = subprocess.Popen(jaxtrip_command(*arguments), stdout=sys.stderr)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"jaxtrip {arguments[0]} failed")
    return time.perf_counter() - started, peak_gigabytes(usage)


def main() -> None:
    """Trains one fold briefly, copies it to make ten, and times `predict`."""
    with tempfile.TemporaryDirectory() as folder:
        workdir = Path(folder, "run")
        paths = f"--data={folder}", f"--workdir={workdir}"
        measure("synth", "--scale=1", f"--output={folder}")
        measure("train", *paths, "--softmax=sampled", "--epochs=1")
        copy_first_fold(workdir)
        seconds, gigabytes = measure("predict", *paths, f"--output={folder}/submission.csv")
    print(f"predict, ten folds: {seconds:.0f} s, {gigabytes:.1f} GB")


if __name__ == "__main__":
    command_line.run(main)
