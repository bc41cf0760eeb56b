"""Messages and progress on stderr: a bar on a terminal, plain lines anywhere else.

Silence both with `logging.getLogger("jaxtrip").setLevel(logging.WARNING)`.
"""

import contextlib
import logging
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import SupportsInt

from tqdm import tqdm

_SECONDS_BETWEEN_LINES = 20


class _AboveTheBar(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write(self.format(record), file=sys.stderr)


log = logging.getLogger("jaxtrip")
log.addHandler(_AboveTheBar())
log.setLevel(log.level or logging.INFO)
log.propagate = False


def note(count: SupportsInt, message: str) -> None:
    """Says how many things `message` is about, unless there are none."""
    if int(count):
        log.info(message, f"{int(count):,}")


class _LogFile(logging.FileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """On a full disk, the save that fails next says so better."""


@contextlib.contextmanager
def also_logging_to(path: Path) -> Iterator[None]:
    handler = _LogFile(path, encoding="utf-8")
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)
        with contextlib.suppress(OSError):
            handler.close()


class Progress(contextlib.AbstractContextManager["Progress"]):
    """Tracks `total` units of work and estimates the time left."""

    def __init__(self, task: str, total: int) -> None:
        self._task, self._total, self._done = task, total, 0
        self._last_line = time.monotonic()
        self._marks = [(self._last_line, 0)]
        self._bar = tqdm(
            desc=task,
            total=total,
            leave=False,
            bar_format="{desc} {percentage:3.0f}% {bar:30} {elapsed}{postfix}",
            disable=not (sys.stderr.isatty() and log.isEnabledFor(logging.INFO)),
        )

    def advance(self, units: int) -> None:
        if not units:
            return
        now = time.monotonic()
        self._done += units
        self._marks.append((now, self._done))
        self._bar.set_postfix_str(self.time_left(), refresh=False)
        self._bar.update(units)
        is_due = now - self._last_line > _SECONDS_BETWEEN_LINES and self._done < self._total
        if self._bar.disable and is_due:
            self.say(f"{self._task}: {self._done / self._total:.1%}")

    def say(self, message: str) -> None:
        self._last_line = time.monotonic()
        log.info("%s, %s", message, self.time_left())

    def time_left(self) -> str:
        # By the later half of the work so far, since the start includes compilation.
        since, done_then = self._marks[max(min(len(self._marks) // 2, len(self._marks) - 2), 0)]
        pace = (time.monotonic() - since) / max(self._done - done_then, 1)
        return f"{tqdm.format_interval(pace * (self._total - self._done))} left"

    def __exit__(self, *_: object) -> None:
        self._bar.close()
