"""How long does each feature take, through each interface? Generated data.

Cold is with an empty cache of compiled programs. Warm is the same again: in a new process for a
command, and in the same one for Python. For HTTP, cold is the server's start and its first reply,
and warm is the median reply. `jobs.py` lists the features, and `inputs.py` the inputs.
"""

import contextlib
import http.client
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.parse
from pathlib import Path

import numpy as np
import pandas as pd
from absl import flags

from experiments import command_line, results
from experiments.benchmarks import inputs, jobs
from experiments.benchmarks.jobs import Job
from experiments.benchmarks.processes import in_fresh_process, jaxtrip_command, peak_gigabytes

FLAGS = flags.FLAGS
REQUESTS = 100
Figures = dict[str, float]


def start(command: str, folder: Path, cache: str) -> subprocess.Popen[str]:
    """Starts a command whose messages can be read from its `stderr`."""
    environment = os.environ | {
        "JAX_COMPILATION_CACHE_DIR": cache,
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0.1",
    }
    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(
        jaxtrip_command(*shlex.split(command)), cwd=folder, env=environment, **streams
    )


def clear(job: Job, folder: Path) -> None:
    """Removes the job's workdir, or it would find its work done."""
    if job.makes:
        shutil.rmtree(folder / job.makes, ignore_errors=True)


def time_command(job: Job, folder: Path, states: list[str]) -> Figures:
    """Also the longest time in which it said nothing."""
    figures: Figures = {}
    with tempfile.TemporaryDirectory() as cache:
        for state in states:
            clear(job, folder)
            moments, process = [time.perf_counter()], start(job.command, folder, cache)
            lines = [(line, moments.append(time.perf_counter()))[0] for line in process.stderr]
            _, status, usage = os.wait4(process.pid, 0)
            if status:
                sys.exit(f"jaxtrip {job.command} failed:\n{''.join(lines[-5:])}")
            moments.append(time.perf_counter())
            figures[f"{state}, s"] = moments[-1] - moments[0]
            figures.setdefault("peak, GB", peak_gigabytes(usage))
            figures.setdefault("silence, s", np.diff(moments).max())
    return figures


def time_call(job: Job, folder: Path, states: list[str]) -> Figures:
    """In this process, which should be fresh. The first call has the imports and the loading."""
    os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)
    figures: Figures = {}
    with contextlib.chdir(folder), contextlib.redirect_stderr(Path(os.devnull).open("w")):
        for state in states:
            clear(job, folder)
            started = time.perf_counter()
            job.call()
            figures[f"{state}, s"] = time.perf_counter() - started
    return figures | {"peak, GB": peak_gigabytes()}


def time_request(job: Job, folder: Path, _: list[str]) -> Figures:
    """One client, on loopback."""
    served, path, body = job.request
    verb, text = ("GET", None) if body is None else ("POST", json.dumps(body))
    with tempfile.TemporaryDirectory() as cache:
        moments, server = [time.perf_counter()], start(f"serve {served} --port=0", folder, cache)
        try:
            port = int(next(line for line in server.stderr if "serving on" in line).split(":")[-1])
            client = http.client.HTTPConnection("127.0.0.1", port)
            for _request in range(REQUESTS):
                client.request(
                    verb,
                    urllib.parse.quote(path, "/?="),
                    text,
                    {"Content-Type": "application/json"},
                )
                reply = client.getresponse()
                if (content := reply.read()) and reply.status != http.HTTPStatus.OK:
                    sys.exit(f"{path} failed: {content!r}")
                moments.append(time.perf_counter())
        finally:
            server.terminate()
            *_rest, usage = os.wait4(server.pid, 0)
    first, *later = np.diff(moments)
    return {"cold, s": first, "warm, s": float(np.median(later)), "peak, GB": peak_gigabytes(usage)}


def main() -> None:
    """Prints each figure as soon as it is measured, and the table at the end."""
    rows, states = {}, ["cold", "warm"] if FLAGS.warm else ["cold"]
    for name in FLAGS.only:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            # Apart, since on Linux a command's peak memory begins at that of this process.
            for job in in_fresh_process(jobs.prepare, name, folder):
                if FLAGS.features and job.name not in FLAGS.features and not job.makes:
                    continue
                for interface in FLAGS.interfaces:
                    if interface == "command":
                        figures = time_command(job, folder, states)
                    elif interface == "python":
                        figures = in_fresh_process(time_call, job, folder, states)
                    elif job.request:
                        figures = time_request(job, folder, states)
                    else:
                        continue
                    rows[name, job.name, interface] = figures
                    print(
                        name, job.name, interface, pd.Series(figures).round(3).to_dict(), flush=True
                    )
    table = pd.DataFrame(rows).T.rename_axis(["input", "feature", "interface"])
    results.publish(Path(FLAGS.output), "everything", table, decimals=3)


if __name__ == "__main__":
    command_line.define_output()
    command_line.define_only([*inputs.TRIPS, *inputs.HOTELS], "inputs")
    flags.DEFINE_list(
        "interfaces", "command,python,http", "Those to time. HTTP needs one of the others."
    )
    flags.register_validator("interfaces", {"command", "python", "http"}.issuperset, "is unknown")
    flags.DEFINE_list("features", [], "Only these jobs, such as predict, and those that train.")
    flags.DEFINE_bool("warm", True, "Also run each command and call a second time.")
    command_line.run(main)
