"""Messages and progress: a bar on a terminal, and plain lines anywhere else.

Users must see what was guessed or set aside, so messages are printed to stderr by default. Nothing
here configures `logging`. A program that gives the "jaxtrip" logger a handler gets the messages
there instead, and `logging.getLogger("jaxtrip").setLevel("WARNING")` silences all but warnings.
"""

import contextlib
import logging
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar, SupportsInt

from tqdm import tqdm

_SILENT_SECONDS = 3


class _Messages:
    """The `info` and `warning` of a logger, which need no handler to be seen."""

    def __init__(self) -> None:
        self.logger = logging.getLogger("jaxtrip")
        self.files: list[Path] = []
        self.held: list[tuple[int, str]] | None = None
        self.last_shown = time.monotonic()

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
        if level >= self.logger.level:
            self.show(level, text, self.prints(level))

    def show(self, level: int, text: str, prints: bool) -> None:
        """Shows a message at once, on stderr or else by `logging`, and keeps it out of any file."""
        self.last_shown = time.monotonic()
        if prints:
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
    """Tracks `total` units of work and estimates the time left. With none, it only names the work.

    Of those under way, the latest is shown: as a bar on a terminal, and elsewhere as a line
    whenever nothing has been said for a few seconds.
    """

    _under_way: ClassVar[list["Progress"]] = []

    def __init__(self, task: str, total: int = 0) -> None:
        self._task, self._total, self._done = task, total, 0
        self._started, self._ended = time.monotonic(), threading.Event()
        self._history: list[tuple[float, int]] = []
        self._watcher: threading.Thread | None = None
        # As it is now, so that a part of the work that is `warnings_only` is not silent for long.
        self._prints = log.prints(logging.INFO)

    def __enter__(self) -> "Progress":
        if not self._under_way and log.logger.level <= logging.INFO:
            self._watcher = threading.Thread(target=self._watch, daemon=True)
            self._watcher.start()
        self._under_way.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        self._under_way.remove(self)
        self._ended.set()
        if self._watcher:
            self._watcher.join()

    def advance(self, units: int) -> None:
        """Counts finished work."""
        if units:
            self._done += units
            self._history.append((time.monotonic(), self._done))

    def say(self, message: str) -> None:
        """Logs `message`, followed by the time left."""
        log.info("%s", message + self._time_left())

    def _time_left(self) -> str:
        # The pace is that of the later half of the work so far, and never of its first part,
        # which has the compilation.
        if len(self._history) < 2:
            return ""
        since, done_then = self._history[(len(self._history) - 1) // 2]
        pace = (time.monotonic() - since) / (self._done - done_then)
        return f", {tqdm.format_interval(pace * (self._total - self._done))} left"

    def _status(self, since: float, bar_width: int) -> str:
        if not self._done:
            return f"{self._task}, {tqdm.format_interval(time.monotonic() - since)} from the start"
        share = self._done / self._total
        bar = " " + ("#" * round(share * bar_width)).ljust(bar_width, "-") if bar_width else ""
        return f"{self._task}: {share:.0%}{bar}{self._time_left()}"

    def _watch(self) -> None:
        has_bar, bar = sys.stderr.isatty() and self._prints, None
        while not self._ended.wait(0.5):
            latest = [self, *self._under_way][-1]
            if has_bar:
                bar = tqdm(bar_format="{desc}", leave=False) if bar is None else bar
                bar.set_description_str(latest._status(self._started, bar_width=30))
            elif time.monotonic() - max(log.last_shown, self._started) > _SILENT_SECONDS:
                log.show(logging.INFO, latest._status(self._started, bar_width=0), self._prints)
        if bar is not None:
            bar.close()


@contextlib.contextmanager
def phase(task: str) -> Iterator[None]:
    """Names work whose length is unknown, so that it is not silent. It can decorate a function."""
    with Progress(task):
        yield
