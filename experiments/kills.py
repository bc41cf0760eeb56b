"""Does a run that is killed at random moments end with an undisturbed run's predictions?

One run is killed again and again until it ends, and then the next begins. Every other kill waits
for a save to be under way.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jaxtrip

KINDS = {
    "trips": (
        "--data=train_set.csv --preset=best --width=16 --epochs=12",
        "predict --data=test_set.csv --k=20",
    ),
    "hotels": (
        "hotels fit --events=clicks.csv --epochs=40 --checkpoint_seconds=0",
        "hotels recommend --events=clicks.csv",
    ),
}


def command(words, workdir, *more):
    return [sys.executable, "-m", "jaxtrip.main", *words.split(), f"--workdir={workdir}", *more]


def predictions(predict, workdir):
    subprocess.run(command(predict, workdir, "--output=out.csv"), check=True, capture_output=True)
    return Path("out.csv").read_bytes()


def unfinished_writes(workdir):
    folders = (name for _, names, _ in os.walk(workdir) for name in names)
    return {name for name in folders if name.startswith(".writing") or "-tmp" in name}


def kill_once(train, workdir, seconds, in_a_save):
    """Whether the command was killed, and whether a save was then under way."""
    stale = unfinished_writes(workdir)
    with subprocess.Popen(
        command(train, workdir), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as own:
        time.sleep(seconds)
        while in_a_save and own.poll() is None and not unfinished_writes(workdir) - stale:
            time.sleep(0.002)
        own.kill()
        if (errors := own.stderr.read()) and own.wait() > 0:
            sys.exit(f"it failed to resume: {errors.decode()}")
    return own.returncode < 0, bool(unfinished_writes(workdir) - stale)


def trial(kind, wanted, rng):
    train, predict = KINDS[kind]
    for workdir in (f"{kind}-cold", f"{kind}-whole"):  # The second has its compilations cached.
        started = time.perf_counter()
        subprocess.run(command(train, workdir), check=True, capture_output=True)
        seconds = time.perf_counter() - started
    expected, kills, in_saves, same = predictions(predict, workdir), 0, 0, []
    while kills < wanted:
        workdir, was_killed = f"{kind}-{len(same)}", True
        while was_killed and kills < wanted:
            was_killed, in_a_save = kill_once(
                train, workdir, rng.uniform(0, 0.7) * seconds, kills % 2
            )
            kills, in_saves = kills + was_killed, in_saves + in_a_save
        subprocess.run(command(train, workdir), check=True, capture_output=True)
        same.append(predictions(predict, workdir) == expected)
    print(f"{kind}: {kills} kills, {in_saves} in a save; {sum(same)} of {len(same)} runs end alike")
    return all(same)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=30)
    parser.add_argument("--only", nargs="+", choices=KINDS, default=list(KINDS))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        jaxtrip.generate(0.002).write(Path())
        jaxtrip.hotels.HotelWorld(sessions=2000).clicks.to_csv("clicks.csv")
        results = [trial(kind, arguments.kills, random.Random(0)) for kind in arguments.only]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
