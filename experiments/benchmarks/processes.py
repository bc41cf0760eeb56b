"""Fresh processes to measure in, and their peak memory."""

import concurrent.futures
import multiprocessing
import resource
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

Result = TypeVar("Result")


def in_fresh_process(function: Callable[..., Result], *arguments: object) -> Result:
    """Calls `function` in a new process, which has compiled nothing and has no parsed flags."""
    context = multiprocessing.get_context("spawn")
    with concurrent.futures.ProcessPoolExecutor(1, context) as pool:
        return pool.submit(function, *arguments).result()


def peak_gigabytes(usage: resource.struct_rusage | None = None) -> float:
    """The peak resident memory so far, of this process or of the one whose `usage` is given."""
    status = Path("/proc/self/status")
    if usage is None and status.exists():  # On Linux, ru_maxrss begins at the parent's peak.
        return int(status.read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e9
    if usage is None:
        usage = resource.getrusage(resource.RUSAGE_SELF)
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return usage.ru_maxrss * bytes_per_unit / 1e9


def jaxtrip_command(*arguments: str) -> list[str]:
    """The command line that runs `jaxtrip` with this Python."""
    return [sys.executable, "-m", "jaxtrip.main", *arguments]
