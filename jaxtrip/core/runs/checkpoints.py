"""Orbax checkpoints of NumPy trees, which therefore open on any number of devices.

This uses Orbax's `Checkpointer` and not its `CheckpointManager`, because of the stored format: a
workdir holds the arrays in epoch-N itself, and the manager reads and writes only epoch_N/default.
"""

import contextlib
import gc
import json
import logging
import os
import re
import shutil
import sys
import threading
import time
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import jax
import numpy as np
from jaxtyping import PyTree

from jaxtrip.core.errors import DamageError, JaxtripError
from jaxtrip.core.progress import log
from jaxtrip.core.runs.workdir import quarantine

if TYPE_CHECKING:
    import orbax.checkpoint

_KEPT = 2
"""The older one stands in for a damaged one, and a reader may still be opening it."""
_ORBAX_LOGGERS = ("absl", "asyncio")
_SECONDS_FOR_LATE_WRITES = 1
_one_at_a_time = threading.Lock()
_CONTENT_STATUSES = ("DATA_LOSS", "NOT_FOUND", "OUT_OF_RANGE", "FAILED_PRECONDITION")
"""How TensorStore's messages begin when a file is cut, changed or missing."""


def saved_epochs(folder: Path) -> list[int]:
    """The epochs that have a checkpoint. Orbax renames one into place only once it is whole."""
    matches = (re.fullmatch(r"epoch-(\d+)", path.name) for path in folder.glob("epoch-*"))
    return sorted(int(match[1]) for match in matches if match)


def save(folder: Path, epoch: int, parts: Mapping[str, PyTree]) -> None:
    """Saves named trees of arrays, then deletes the checkpoints that are no longer needed."""
    parts = jax.device_get(dict(parts))
    checksums = {name: _checksum(part) for name, part in parts.items()}
    path = _path(folder, epoch)
    try:
        with _one_at_a_time, _without_repeated_errors(path):
            _checkpointer().save(path, parts, custom_metadata=checksums)
    except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError.
        raise JaxtripError(f"cannot save {path}: {_cause(error)}") from error
    for old in saved_epochs(folder)[:-_KEPT]:
        _discard(_path(folder, old))


def restore_latest(folder: Path, names: Sequence[str]) -> dict[str, PyTree]:
    """Reads from the newest whole checkpoint, even while another command saves newer ones."""
    while True:
        epochs, faults = saved_epochs(folder), []
        for epoch in reversed(epochs):
            try:
                parts = restore(folder, epoch, names)
            except JaxtripError as fault:
                if not isinstance(fault, DamageError) and epoch in saved_epochs(folder):
                    raise
                faults.append(fault)
                continue
            if faults and saved_epochs(folder) == epochs:
                log.warning("%s. Using epoch %d instead: train again to mend it", faults[0], epoch)
            return parts
        if saved_epochs(folder) == epochs:
            raise faults[0] if faults else JaxtripError(f"{folder} holds no checkpoint")


def quarantine_damaged(folder: Path) -> None:
    """Moves damaged checkpoints aside, newest first, so that training resumes from a whole one."""
    for epoch in reversed(saved_epochs(folder)):
        try:
            restore(folder, epoch)
            return
        except DamageError as fault:
            quarantine(_path(folder, epoch), fault)


def discard_after(folder: Path, kept: int) -> None:
    """Deletes the checkpoints of later epochs, newest first."""
    for epoch in reversed(saved_epochs(folder)):
        if epoch > kept:
            _discard(_path(folder, epoch))


def restore(folder: Path, epoch: int, names: Sequence[str] = ()) -> dict[str, PyTree]:
    """Reads the named parts, or all, and checks that they are what was saved.

    It raises `DamageError` only if every file can be read, and Orbax twice finds fault with them.
    """
    path = _path(folder, epoch)
    with contextlib.suppress(Exception):  # Orbax raises bare Exceptions too.
        return _restore(path, names)
    try:
        _read_every_file(path)  # Orbax takes some files that it cannot read for absent.
        return _restore(path, names)
    except Exception as error:
        causes = list(_causes(error))
        if any(isinstance(cause, MemoryError) for cause in causes):
            raise MemoryError from error
        if _is_about_content(causes[-1]):
            raise DamageError(f"the checkpoint {path} is damaged: {_cause(causes[-1])}") from error
        raise JaxtripError(
            f"cannot read the checkpoint {path}: {_cause(causes[-1])}. It is left as it is"
        ) from error


def _restore(path: Path, names: Sequence[str]) -> dict[str, PyTree]:
    with _one_at_a_time, _without_repeated_errors(path):
        return _checked_parts(path, names)


def _checked_parts(path: Path, names: Sequence[str]) -> dict[str, PyTree]:
    import orbax.checkpoint as ocp

    checkpointer = _checkpointer()
    metadata = checkpointer.metadata(path)
    if not metadata.custom_metadata or not metadata.item_metadata:
        raise DamageError("its metadata is missing")
    names = names or list(metadata.custom_metadata)
    wanted = {name: metadata.item_metadata.tree[name] for name in names}
    as_numpy = jax.tree.map(lambda _: ocp.RestoreArgs(restore_type=np.ndarray), wanted)
    request = ocp.args.PyTreeRestore(wanted, restore_args=as_numpy, partial_restore=True)
    parts = checkpointer.restore(path, args=request)
    if any(_checksum(parts[name]) != metadata.custom_metadata[name] for name in names):
        raise DamageError("its checksum is wrong")
    return parts


def _read_every_file(path: Path) -> None:
    for entry in path.iterdir():
        if entry.is_dir():
            _read_every_file(entry)
            continue
        with entry.open("rb") as file:
            while file.read(1 << 20):
                pass


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def _is_about_content(error: BaseException) -> bool:
    if isinstance(error, DamageError | json.JSONDecodeError | UnicodeError | KeyError):
        return True
    return isinstance(error, ValueError) and str(error).startswith(_CONTENT_STATUSES)


@contextlib.contextmanager
def _without_repeated_errors(path: Path) -> Iterator[None]:
    """While `path` is saved or read, keeps Orbax's threads from printing the error that is raised.

    When a write or a read fails, each thread logs it, and each that is still under way later calls
    back into a closed event loop. Only those are dropped, and only within the block.
    """

    def is_about_something_else(record: logging.LogRecord) -> bool:
        text = str(record.exc_info[1]) if record.exc_info else record.getMessage()
        return record.levelno < logging.WARNING or str(path) not in text

    def report_unless_late_write(unraisable: "sys.UnraisableHookArgs") -> None:
        if "Event loop is closed" not in str(unraisable.exc_value):
            usual_hook(unraisable)

    loggers, usual_hook = [logging.getLogger(name) for name in _ORBAX_LOGGERS], sys.unraisablehook
    for logger in loggers:
        logger.addFilter(is_about_something_else)
    sys.unraisablehook = report_unless_late_write
    try:
        yield
    except Exception:
        time.sleep(_SECONDS_FOR_LATE_WRITES)
        gc.collect()  # A failed write that nobody awaited is logged when it is collected.
        raise
    finally:
        sys.unraisablehook = usual_hook
        for logger in loggers:
            logger.removeFilter(is_about_something_else)


def _path(folder: Path, epoch: int) -> Path:
    return folder.resolve() / f"epoch-{epoch}"


def _discard(path: Path) -> None:
    """Renames it first, so that a kill leaves no half of it under a checkpoint's name."""
    discarded = path.with_name("discarded")
    shutil.rmtree(discarded, ignore_errors=True)
    shutil.rmtree(path.rename(discarded))


def _checkpointer() -> "orbax.checkpoint.Checkpointer":
    import orbax.checkpoint as ocp  # It takes a second, and a short fit saves no checkpoint.

    # In a connected cluster, Orbax would otherwise wait for the other processes.
    this_one = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=this_one, active_processes={this_one})
    # Trained weights hardly compress, and trying triples the time to save.
    handler = ocp.PyTreeCheckpointHandler(use_compression=False, multiprocessing_options=alone)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)


def _checksum(tree: PyTree) -> int:
    checksum = 0
    for leaf in jax.tree.leaves(tree):
        checksum = zlib.crc32(np.ascontiguousarray(leaf).data, checksum)
    return checksum


def _cause(error: BaseException) -> str:
    if code := re.search(r"os_error_code='(\d+)'", str(error)):
        return os.strerror(int(code[1]))
    return f"{error}\n".splitlines()[0][:200]
