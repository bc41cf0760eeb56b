"""Messages and progress: a bar on a terminal, and plain lines anywhere else.

Users must see what was guessed or set aside, so messages are printed to stderr by default. Nothing
here configures `logging`. A program that gives the "jaxtrip" logger a handler gets the messages
there instead, and `logging.getLogger("jaxtrip").setLevel("WARNING")` silences all but warnings.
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


class _Messages:
    """The `info` and `warning` of a logger, which need no handler to be seen."""

    def __init__(self) -> None:
        self.logger = logging.getLogger("jaxtrip")
        self.files: list[Path] = []
        self.held: list[tuple[int, str]] | None = None

    def info(self, message: str, *arguments: object) -> None:
        self._emit(logging.INFO, message % arguments if arguments else message)

    def warning(self, message: str, *arguments: object) -> None:
        self._emit(logging.WARNING, message % arguments if arguments else message)

    def prints(self, level: int) -> bool:
        """Whether a message goes to stderr, being neither silenced nor left to `logging`."""
        # Orbax gives the root logger a handler, so that alone does not show that anyone asked.
        root_wants_progress = self.logger.hasHandlers() and self.logger.isEnabledFor(logging.INFO)
        return level >= self.logger.level and not (self.logger.handlers or root_wants_progress)

    @contextlib.contextmanager
    def holding_back(self) -> Iterator[None]:
        """Delays the block's messages until its end, so that one can be put `first`."""
        self.held = held = list[tuple[int, str]]()
        try:
            yield
        finally:
            self.held = None
            for message in held:
                self._emit(*message)

    def first(self, message: str) -> None:
        """Like `info`, ahead of any messages that are held back."""
        held, self.held = self.held, None
        self.info(message)
        self.held = held

    def _emit(self, level: int, text: str) -> None:
        if self.held is not None:
            self.held.append((level, text))
            return
        for path in tuple(self.files):
            # On a full disk, the save that fails next gives the better message.
            with contextlib.suppress(OSError), path.open("a", encoding="utf-8") as file:
                file.write(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {text}\n")
        if self.prints(level):
            tqdm.write(text, file=sys.stderr)
        else:
            self.logger.log(level, "%s", text)


log = _Messages()


def report_count(count: SupportsInt, message: str) -> None:
    """Logs `message` with the count in place of its %s, unless the count is 0."""
    if int(count):
        log.info(message, f"{int(count):,}")


@contextlib.contextmanager
def log_to_file(path: Path) -> Iterator[None]:
    """Within the block, every message is also appended to `path`, with its time."""
    log.files.append(path)
    try:
        yield
    finally:
        log.files.remove(path)


@contextlib.contextmanager
def warnings_only() -> Iterator[None]:
    """Within the block, jaxtrip shows no progress and no counts."""
    level = log.logger.level
    log.logger.setLevel(max(level, logging.WARNING))
    try:
        yield
    finally:
        log.logger.setLevel(level)


class Progress(contextlib.AbstractContextManager["Progress"]):
    """Tracks `total` units of work and estimates the time left."""

    def __init__(self, task: str, total: int) -> None:
        self._task, self._total, self._done = task, total, 0
        self._last_line = time.monotonic()
        self._history = [(self._last_line, 0)]
        self._bar = tqdm(
            desc=task,
            total=total,
            leave=False,
            bar_format="{desc} {percentage:3.0f}% {bar:30} {elapsed}{postfix}",
            disable=not (sys.stderr.isatty() and log.prints(logging.INFO)),
        )

    def advance(self, units: int) -> None:
        """Counts finished work. Without a bar, it logs a line now and then."""
        if not units:
            return
        now = time.monotonic()
        self._done += units
        self._history.append((now, self._done))
        self._bar.set_postfix_str(self._time_left(), refresh=False)
        self._bar.update(units)
        is_due = now - self._last_line > _SECONDS_BETWEEN_LINES and self._done < self._total
        if self._bar.disable and is_due:
            self.say(f"{self._task}: {self._done / self._total:.1%}")

    def say(self, message: str) -> None:
        """Logs `message`, followed by the time left."""
        self._last_line = time.monotonic()
        log.info("%s, %s", message, self._time_left())

    def _time_left(self) -> str:
        # The pace is that of the later half of the work so far, since the start has compilation.
        since, done_then = self._history[(len(self._history) - 1) // 2]
        pace = (time.monotonic() - since) / max(self._done - done_then, 1)
        return f"{tqdm.format_interval(pace * (self._total - self._done))} left"

    def __exit__(self, *_: object) -> None:
        self._bar.close()
