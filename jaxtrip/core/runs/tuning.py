"""Chooses among ways to compute one thing, by timing them on the device at hand."""

import contextlib
import hashlib
import os
import platform
import time
from collections.abc import Callable, Sequence

import jax
import platformdirs

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.files import atomic_write
from jaxtrip.core.threads import in_threads

_ROUNDS = 5
_MARGIN = 0.95
"""A later candidate must take less than this share of the time, so that noise seldom decides."""


def fastest(
    question: str,
    candidates: Sequence[str],
    prepare: Callable[[int], Callable[[], object] | None],
    device: jax.Device,
) -> int:
    """The index of the fastest candidate. It is timed once for each machine and version of JAX.

    Args:
        question: Names what is computed, and at what size.
        candidates: Their names, the plainest first.
        prepare: Compiles the candidate of an index, and returns a function that runs it. Any but
            the first may give None, if it cannot run here.
        device: Where they run.
    """
    machine = platform.node(), platform.machine(), os.cpu_count(), device.device_kind
    key = hashlib.sha256(repr((question, candidates, machine, jax.__version__)).encode())
    file = platformdirs.user_cache_path("jaxtrip") / "timed" / key.hexdigest()[:32]
    with contextlib.suppress(OSError, ValueError):
        return candidates.index(file.read_text())

    prepared = enumerate(in_threads(prepare, range(len(candidates))))
    runs = {index: run for index, run in prepared if run}
    seconds, winner = dict(zip(runs, least_seconds(list(runs.values())), strict=True)), 0
    for index in runs:
        if seconds[index] < _MARGIN * seconds[winner]:
            winner = index
    with contextlib.suppress(JaxtripError, OSError), atomic_write(file) as scratch:
        scratch.write_text(candidates[winner])
    return winner


def least_seconds(runs: Sequence[Callable[[], object]]) -> list[float]:
    """The best time of each. They take turns, so that a busy machine slows them alike."""
    seconds = [float("inf")] * len(runs)
    for _ in range(_ROUNDS):
        for index, run in enumerate(runs):
            started = time.perf_counter()
            jax.block_until_ready(run())
            seconds[index] = min(seconds[index], time.perf_counter() - started)
    return seconds
