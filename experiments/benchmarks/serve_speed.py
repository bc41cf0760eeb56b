"""How fast does the server answer at the challenge's 39,901 cities? Generated data, on loopback.

The clients are one process of this same machine, so they take some of its time.
"""

import asyncio
import http.client
import itertools
import json
import shutil
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from absl import flags

import jaxtrip
from experiments import command_line
from experiments.benchmarks.processes import jaxtrip_command
from experiments.benchmarks.workdirs import copy_first_fold
from jaxtrip.trips.config import PRESETS, Preset

FLAGS = flags.FLAGS
HOST = "127.0.0.1"
REQUEST_HEAD = f"POST /v1/next HTTP/1.1\r\nHost: {HOST}\r\nContent-Type: application/json\r\n"
BUSY_CLIENTS, TURNS, SWAP_SECONDS = 32, 5, 300


def prepare_workdirs(train: pd.DataFrame, output: Path, preset: Preset) -> list[Path]:
    """A workdir of one briefly trained fold, and one with ten copies of it."""
    one, ten = output / f"{preset}-1", output / f"{preset}-10"
    config = jaxtrip.Config.preset(preset, epochs=1, softmax="sampled", negatives=1024)
    jaxtrip.train(train, config, refit=False, workdir=one)
    shutil.copytree(one, ten, dirs_exist_ok=True)
    copy_first_fold(ten)
    return [one, ten]


def request_bodies(test: pd.DataFrame, **rules: object) -> list[bytes]:
    """For each trip, a request for the city of its last stay."""
    bodies = []
    for _, trip in test.astype("str").groupby("utrip_id"):
        *stays, following = trip.to_dict("records")
        if stays:
            bodies.append(json.dumps({"stays": stays, "next": following} | rules).encode())
    return bodies


async def run_client(port: int, bodies: Sequence[bytes], until: float) -> list[float]:
    """Sends requests over one connection, and returns each one's seconds, or NaN for an error."""
    reader, writer = await asyncio.open_connection(HOST, port)
    head, times = REQUEST_HEAD.encode(), []
    while (started := time.perf_counter()) < until:
        body = bodies[len(times) % len(bodies)]
        writer.write(head + b"Content-Length: %d\r\n\r\n" % len(body) + body)
        reply_head = await reader.readuntil(b"\r\n\r\n")
        _, _, from_length = reply_head.partition(b"content-length: ")
        await reader.readexactly(int(from_length.split()[0]))
        is_success = reply_head.startswith(b"HTTP/1.1 200 ")
        times.append(time.perf_counter() - started if is_success else np.nan)
    writer.close()
    return times


async def run_clients(port: int, bodies: Sequence[bytes], count: int, seconds: float) -> np.ndarray:
    """The milliseconds of every request that `count` clients at once make in `seconds`."""
    until = time.perf_counter() + seconds
    clients = [run_client(port, bodies[client::count], until) for client in range(count)]
    return 1e3 * np.concatenate(await asyncio.gather(*clients))


def link(path: Path, workdir: Path) -> None:
    """Points the link at the workdir, in one step."""
    (new := path.with_name("new-link")).symlink_to(workdir.resolve())
    new.replace(path)


def served_version(port: int) -> str:
    """As /healthz gives it."""
    client = http.client.HTTPConnection(HOST, port)
    client.request("GET", "/healthz")
    return json.load(client.getresponse())["models"][0]["version"]


def measure_swap(port: int, bodies: Sequence[bytes], path: Path, other: Path) -> dict[str, float]:
    """Keeps the server busy from when the link changes until the other model has answered."""
    before, started, times = served_version(port), time.perf_counter(), []
    link(path, other)
    while served_version(port) == before:
        if time.perf_counter() - started > SWAP_SECONDS:
            raise TimeoutError("the model was not swapped in")
        times.append(asyncio.run(run_clients(port, bodies, BUSY_CLIENTS, seconds=2)))
    seconds = time.perf_counter() - started
    busy = np.concatenate([*times, asyncio.run(run_clients(port, bodies, BUSY_CLIENTS, seconds=3))])
    return {
        "swap: seconds": seconds,
        "swap: requests": len(busy),
        "swap: errors": np.isnan(busy).sum(),
        "swap: p99 ms": np.nanpercentile(busy, 99),
        "swap: longest ms": np.nanmax(busy),
    }


def measure(workdir: Path, other: Path, test: pd.DataFrame, seconds: float) -> dict[str, float]:
    """Measures a server with one client, with many, and while it swaps in the `other` workdir."""
    country = test["hotel_country"].mode()[0]
    bodies = request_bodies(test)
    with_rules = request_bodies(test, exclude_visited=True, where=f"country={country}")
    link(current := workdir.with_name("current"), workdir)
    command = jaxtrip_command("serve", f"--workdir={current}", "--port=0", "--watch")
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            announcement = next(line for line in server.stderr if "serving on" in line)
            port = int(announcement.split(":")[-1])
            alone = asyncio.run(run_clients(port, bodies, 1, seconds=4))
            asyncio.run(run_clients(port, bodies, BUSY_CLIENTS, seconds=3))  # Starts the threads.
            bytes_before = psutil.Process(server.pid).memory_info().rss
            turns = [  # In turn, since the machine's speed drifts.
                asyncio.run(run_clients(port, kind, BUSY_CLIENTS, seconds / TURNS))
                for kind in [bodies, with_rules] * TURNS
            ]
            busy, ruled = np.concatenate(turns[::2]), np.concatenate(turns[1::2])
            bytes_after = psutil.Process(server.pid).memory_info().rss
            swap = measure_swap(port, bodies, current, other)
        finally:
            server.terminate()
    return {
        "median ms, 1 client": np.median(alone),
        "p99 ms, 1 client": np.percentile(alone, 99),
        f"p99 ms, {BUSY_CLIENTS} clients": np.nanpercentile(busy, 99),
        "requests/s, 1 client": 1e3 / alone.mean(),
        f"requests/s, {BUSY_CLIENTS} clients": len(busy) / seconds,
        "the same with rules": len(ruled) / seconds,
        "errors": np.isnan(busy).sum() + np.isnan(ruled).sum(),
        "MB before": bytes_before / 1e6,
        "MB after": bytes_after / 1e6,
        **swap,
    }


def main() -> None:
    """Measures a server of one fold and one of ten."""
    world = jaxtrip.generate(1)
    workdirs = prepare_workdirs(world.train, Path(FLAGS.output), FLAGS.preset)
    columns = {
        workdir.name: measure(workdir, other, world.test[:10_000], FLAGS.seconds)
        for workdir, other in itertools.permutations(workdirs)
    }
    print(pd.DataFrame(columns).round(1).to_string())


if __name__ == "__main__":
    command_line.define_output()
    flags.DEFINE_enum("preset", "best", list(PRESETS), "The model to serve.")
    flags.DEFINE_float("seconds", 60, "How long each server is kept busy.")
    command_line.run(main)
