"""Keeps two commands from writing to one folder."""

import contextlib
import errno
import functools
from collections.abc import Iterator
from pathlib import Path

import filelock

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.progress import log

LEASE_SECONDS = 20.0
"""Without `flock`, a holder renews its claim, and one that has not for this long is dead."""
_NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


@contextlib.contextmanager
def lock(folder: Path, work: str | None) -> Iterator[None]:
    """Keeps other commands out of `folder`. The lock ends with its process, however that ends.

    `work` completes the message that they get: "another command is ...". With None, they wait.
    """
    folder.mkdir(parents=True, exist_ok=True)
    held = _lock_of(folder)
    if not _acquire(held, timeout=-1 if work is None else 0):
        is_lease = isinstance(held, filelock.SoftFileLease)
        if is_lease:
            log.info("waiting to see whether another command is still %s", work)
        if not (is_lease and _acquire(held, timeout=1.2 * LEASE_SECONDS)):
            raise JaxtripError(f"another command is {work}")
    try:
        yield
    finally:
        held.release()


def is_locked(folder: Path) -> bool:
    """Whether a command holds the folder. A dead one's lease runs out over repeated calls."""
    if not folder.exists():
        return False
    watcher = _watcher_of(folder.resolve())
    is_free = _acquire(watcher, timeout=0)
    watcher.release()
    return not is_free


def _lock_of(folder: Path) -> filelock.BaseFileLock:
    native = filelock.FileLock(folder / ".lock", fallback_to_soft=False)
    try:
        _acquire(native, timeout=0)
    except OSError as error:
        if error.errno not in _NO_FLOCK:
            raise
        # filelock's own fallback is a marker that stays for good if its host is killed.
        return filelock.SoftFileLease(folder / ".lease", lease_duration=LEASE_SECONDS)
    native.release()
    return native


_watcher_of = functools.cache(_lock_of)


def _acquire(file_lock: filelock.BaseFileLock, timeout: float) -> bool:
    try:
        file_lock.acquire(timeout=timeout)
    except filelock.Timeout:
        return False
    return True
