"""How long does `predict` take for the challenge's 70,662 test trips and ten folds? Generated."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def run(*arguments):
    """Seconds and peak gigabytes of one command."""
    started = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "jaxtrip.main", *arguments], stdout=sys.stderr
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"jaxtrip {arguments[0]} failed")
    return time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e9


def main():
    with tempfile.TemporaryDirectory() as folder:
        given = f"--data={folder}", f"--workdir={folder}/run"
        run("synth", "--scale=1", f"--output={folder}")
        run("train", *given, "--softmax=sampled", "--epochs=1")
        # The cost does not depend on the weights, so one fold stands for all.
        for fold in range(1, 10):
            shutil.copytree(Path(folder, "run/folds/0"), Path(folder, f"run/folds/{fold}"))
        seconds, gigabytes = run("predict", *given, f"--output={folder}/submission.csv")
    print(f"predict, ten folds: {seconds:.0f} s, {gigabytes:.1f} GB")


if __name__ == "__main__":
    main()
