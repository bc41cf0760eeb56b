"""Several processes, usually on several machines, that run one command."""

import collections
import contextlib
import dataclasses
import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np
from jax.experimental import multihost_utils

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.progress import log

_DEVICE_OPTIONS = ("jax_cuda_visible_devices", "jax_rocm_visible_devices")
_REPLY = "jaxtrip joined: "
_SECONDS_TO_DISCONNECT = 2
"""Process 0 must be the last to leave a connection, and the first to open the next."""


@dataclasses.dataclass(frozen=True)
class Cluster:
    """The processes that share a run. Each passes its own to `train`.

    They take different folds, or with fewer folds than processes, a part of every batch.

    Give the first three arguments, or none for JAX to read them from Slurm or Open MPI.

    Args:
        coordinator: HOST:PORT, where HOST is the address of process 0.
        processes: How many processes there are.
        process: This one's number, from 0.
        join_seconds: How long to wait for the others.

    Example:
        >>> cluster = jaxtrip.Cluster("127.0.0.1:8476", processes=2, process=0)
        >>> jaxtrip.train(world.train, fold="all", cluster=cluster)  # doctest: +SKIP
    """

    coordinator: str | None = None
    processes: int | None = None
    process: int | None = None
    join_seconds: int = 300

    def __post_init__(self) -> None:
        if self.join_seconds < 1:
            raise JaxtripError(f"join_seconds must be at least 1, not {self.join_seconds}")
        if (self.coordinator, self.processes, self.process) == (None, None, None):
            return
        if self.coordinator is None or self.processes is None or self.process is None:
            raise JaxtripError("coordinator, processes and process go together")
        if not re.fullmatch(r"\S+:\d{1,5}", self.coordinator):
            raise JaxtripError(f"coordinator must be HOST:PORT, not {self.coordinator!r}")
        if not 0 <= self.process < self.processes:
            raise JaxtripError(f"process must be from 0 to processes - 1, not {self.process}")


class ProcessRank(NamedTuple):
    """This process's place in its cluster."""

    number: int
    total: int


@contextlib.contextmanager
def distributed_init(cluster: Cluster | None) -> Iterator[ProcessRank]:
    """Waits for the other processes. None of them leaves the block before all reach its end.

    Different folds exchange nothing, so they need no connection afterwards. But JAX aborts a member
    when a peer dies or never comes, perhaps in the middle of a save. So a short-lived child process
    joins the cluster on this one's behalf.
    """
    if cluster is None:
        yield ProcessRank(0, 1)
        return
    log.info("waiting for the other processes, for up to %d s", cluster.join_seconds)
    deadline = time.monotonic() + cluster.join_seconds
    command = [sys.executable, "-m", __name__, json.dumps(dataclasses.asdict(cluster))]
    environment = os.environ | {"JAX_PLATFORMS": "cpu"}
    with (
        tempfile.TemporaryFile("w+") as errors,
        subprocess.Popen(
            command,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
        ) as child,
    ):
        try:
            reply = next((line for line in child.stdout or () if line.startswith(_REPLY)), None)
            if reply is None:
                errors.seek(0)
                lines = errors.read().splitlines()
                cause = next((line for line in reversed(lines) if "Error" in line), "no reply")
                if time.monotonic() > deadline:
                    cause = (
                        f"not all arrived within {cluster.join_seconds} s. Check that each was "
                        "started and can reach the coordinator, or raise --join_seconds"
                    )
                raise JaxtripError(f"cannot join the other processes: {cause[:300]}")
            number, total, device_options = json.loads(reply.removeprefix(_REPLY))
            for name, value in device_options.items():  # Slurm gives each task its own GPU.
                jax.config.update(name, value)
            yield ProcessRank(number, total)
            child.communicate()
        finally:
            child.kill()


@contextlib.contextmanager
def connected(cluster: Cluster, process: ProcessRank) -> Iterator[None]:
    """Makes JAX's devices those of the whole cluster. All processes must leave the block together.

    It follows `distributed_init`, which tells of an absent peer where JAX would abort. A peer that
    is lost later is a `JaxtripError`, but if that is process 0, JAX also aborts this one.
    """
    jax.config.update("jax_enable_preemption_service", False)  # It would swallow SIGTERM.
    jax.config.update("jax_enable_recoverability", True)  # So a failure waits for nobody.
    time.sleep(_SECONDS_TO_DISCONNECT if process.number else 0)
    try:
        _initialize(cluster)
    except RuntimeError as error:
        raise JaxtripError(
            "processes that share a fold must each call train once, before anything else uses JAX"
        ) from error
    stdout = os.dup(1)
    os.dup2(2, 1)  # Gloo greets on stdout, where --json goes.
    try:
        if len(set(collections.Counter(d.process_index for d in jax.devices()).values())) > 1:
            raise JaxtripError("processes that share a fold must each have as many devices")
        broadcast(0)  # The first exchange waits only 30 s for a peer, and later ones far longer.
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if not re.search("gloo|nccl|collective", str(error), re.IGNORECASE):
            raise
        raise JaxtripError(
            "another process has stopped, or cannot be reached. "
            "What was saved is kept: run the same command again to resume"
        ) from error
    finally:
        os.dup2(stdout, 1)
        os.close(stdout)
        time.sleep(0 if process.number else _SECONDS_TO_DISCONNECT)
        jax.distributed.shutdown()


def broadcast(*numbers: int) -> list[int]:
    """Process 0's numbers. Every process of a connected cluster must call it, with as many."""
    return multihost_utils.broadcast_one_to_all(np.array(numbers, np.int32)).tolist()


def holds_everywhere(is_true_here: bool) -> bool:
    """Every process of a connected cluster must call it."""
    return bool(multihost_utils.process_allgather(np.int32(is_true_here)).all())


def _initialize(cluster: Cluster) -> None:
    jax.distributed.initialize(
        cluster.coordinator,
        cluster.processes,
        cluster.process,
        initialization_timeout=cluster.join_seconds,
        coordinator_bind_address=cluster.coordinator,
    )


def _join_until_stdin_closes(cluster: Cluster) -> None:
    before = {name: jax.config.values[name] for name in _DEVICE_OPTIONS}
    has_joined, is_released = threading.Event(), threading.Event()

    def watch_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        if not has_joined.is_set():  # The parent was killed, and this would keep holding the port.
            os._exit(1)
        is_released.set()

    threading.Thread(target=watch_parent, daemon=True).start()
    _initialize(cluster)
    has_joined.set()
    after = {name: jax.config.values[name] for name in _DEVICE_OPTIONS}
    reply = jax.process_index(), jax.process_count(), {} if after == before else after
    print(f"\n{_REPLY}{json.dumps(reply)}", flush=True)
    is_released.wait()
    jax.distributed.shutdown()  # It waits for the other processes to call it too.


if __name__ == "__main__":
    _join_until_stdin_closes(Cluster(**json.loads(sys.argv[1])))
