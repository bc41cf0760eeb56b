"""Work in a few threads. NumPy, SciPy and XLA let go of the interpreter while they compute."""

import concurrent.futures
import os
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

_MAX_THREADS = 4
"""More would wait for the interpreter, and each holds its own arrays."""

TaskT = TypeVar("TaskT")
ResultT = TypeVar("ResultT")


def in_threads(work: Callable[[TaskT], ResultT], tasks: Sequence[TaskT]) -> Iterator[ResultT]:
    """`map(work, tasks)`. An error or Ctrl-C cancels the tasks that have not begun."""
    if len(tasks) < 2:
        yield from map(work, tasks)
        return
    with concurrent.futures.ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS)) as pool:
        yield from pool.map(work, tasks)
