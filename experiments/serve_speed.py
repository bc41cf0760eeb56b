"""How fast does the server answer at the challenge's 39,901 cities? Generated data, on loopback.

The clients are one process of this same machine, so they take some of its time.
"""

import argparse
import asyncio
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

import jaxtrip


def prepare(output, preset):
    """Workdirs of one fold and of ten. Time does not depend on the weights, so they are copies."""
    world, one, ten = jaxtrip.generate(1), output / f"{preset}-1", output / f"{preset}-10"
    config = jaxtrip.Config.preset(preset, epochs=1, softmax="sampled", negatives=1024)
    jaxtrip.train(world.train, config, refit=False, workdir=one)
    shutil.copytree(one, ten, dirs_exist_ok=True)
    for fold in range(1, 10):
        shutil.copytree(one / "folds/0", ten / f"folds/{fold}", dirs_exist_ok=True)
    trips = world.test[:10_000].astype("str").groupby("utrip_id")
    stays = (own.to_dict("records") for _, own in trips if len(own) > 1)
    return [one, ten], [json.dumps({"stays": own[:-1], "next": own[-1]}).encode() for own in stays]


async def client(port, bodies, until):
    """Each request's seconds, or NaN for an error, over one connection."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    head = b"POST /v1/next HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\n"
    times = []
    while (started := time.perf_counter()) < until:
        body = bodies[len(times) % len(bodies)]
        writer.write(head + b"Content-Length: %d\r\n\r\n" % len(body) + body)
        reply = await reader.readuntil(b"\r\n\r\n")
        await reader.readexactly(int(reply.split(b"content-length: ")[1].split()[0]))
        times.append(time.perf_counter() - started if b" 200 " in reply[:15] else np.nan)
    writer.close()
    return times


async def load(port, bodies, clients, seconds):
    until = time.perf_counter() + seconds
    runs = (client(port, bodies[own::clients], until) for own in range(clients))
    return 1e3 * np.concatenate(await asyncio.gather(*runs))


def measure(workdir, bodies, seconds):
    command = [sys.executable, "-m", "jaxtrip.main", "serve", f"--workdir={workdir}", "--port=0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            port = int(next(line for line in server.stderr if "serving on" in line).split(":")[-1])
            alone = asyncio.run(load(port, bodies, 1, 4))
            asyncio.run(load(port, bodies, 32, 3))  # Starts the threads.
            before = psutil.Process(server.pid).memory_info().rss
            busy = asyncio.run(load(port, bodies, 32, seconds))
            after = psutil.Process(server.pid).memory_info().rss
        finally:
            server.terminate()
    return {
        "median ms, 1 client": np.median(alone),
        "p99 ms, 1 client": np.percentile(alone, 99),
        "p99 ms, 32 clients": np.nanpercentile(busy, 99),
        "requests/s": len(busy) / seconds,
        "errors": np.isnan(busy).sum(),
        "MB before": before / 1e6,
        "MB after": after / 1e6,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--preset", default="paper")
    parser.add_argument("--seconds", type=float, default=60)
    arguments = parser.parse_args()
    workdirs, bodies = prepare(arguments.output, arguments.preset)
    rows = {own.name: measure(own, bodies, arguments.seconds) for own in workdirs}
    print(pd.DataFrame(rows).round(1).to_string())


if __name__ == "__main__":
    main()
