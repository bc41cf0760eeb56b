"""Orbax checkpoints of NumPy trees, which therefore open on any number of devices.

This uses Orbax's `Checkpointer` and not its `CheckpointManager`, because of the stored format: a
workdir holds the arrays in epoch-N itself, and the manager reads and writes only epoch_N/default.
"""

import contextlib
import gc
import logging
import os
import re
import shutil
import sys
import time
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import jax
import numpy as np
from jaxtyping import PyTree

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.progress import log
from jaxtrip.core.runs.workdir import quarantine

if TYPE_CHECKING:
    import orbax.checkpoint

_KEPT = 2
"""The older one stands in for a damaged one, and a reader may still be opening it."""
_ORBAX_LOGGERS = ("absl", "asyncio")
_SECONDS_FOR_LATE_WRITES = 1


def saved_epochs(folder: Path) -> list[int]:
    """The epochs that have a checkpoint. Orbax renames one into place only once it is whole."""
    matches = (re.fullmatch(r"epoch-(\d+)", path.name) for path in folder.glob("epoch-*"))
    return sorted(int(match[1]) for match in matches if match)


def save(folder: Path, epoch: int, parts: Mapping[str, PyTree]) -> None:
    """Saves named trees of arrays, then deletes the checkpoints that are no longer needed."""
    checksums = {name: _checksum(part) for name, part in parts.items()}
    path = _path(folder, epoch)
    try:
        with _without_repeated_errors(path):
            _checkpointer().save(path, dict(parts), custom_metadata=checksums)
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
        except JaxtripError as fault:
            quarantine(_path(folder, epoch), fault)


def restore(folder: Path, epoch: int, names: Sequence[str] = ()) -> dict[str, PyTree]:
    """Reads the named parts, or all, and checks that they are what was saved."""
    import orbax.checkpoint as ocp

    path, checkpointer = _path(folder, epoch), _checkpointer()
    try:
        metadata = checkpointer.metadata(path)
        names = names or list(metadata.custom_metadata)
        wanted = {name: metadata.item_metadata.tree[name] for name in names}
        as_numpy = jax.tree.map(lambda _: ocp.RestoreArgs(restore_type=np.ndarray), wanted)
        request = ocp.args.PyTreeRestore(wanted, restore_args=as_numpy, partial_restore=True)
        parts = checkpointer.restore(path, args=request)
        if any(_checksum(parts[name]) != metadata.custom_metadata[name] for name in names):
            raise ValueError("its checksum is wrong")
    except Exception as error:  # Orbax raises bare Exceptions too.
        raise JaxtripError(f"the checkpoint {path} is damaged: {_cause(error)}") from error
    return parts


@contextlib.contextmanager
def _without_repeated_errors(path: Path) -> Iterator[None]:
    """While `path` is saved, keeps Orbax's threads from printing the error that `save` raises.

    When a write fails, each thread logs it, and each write still under way later calls back into
    a closed event loop. Only those are dropped, and only within the block.
    """

    def is_about_something_else(record: logging.LogRecord) -> bool:
        return not record.exc_info or str(path) not in str(record.exc_info[1])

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

    # Trained weights hardly compress, and trying triples the time to save.
    return ocp.Checkpointer(ocp.PyTreeCheckpointHandler(use_compression=False))


def _checksum(tree: PyTree) -> int:
    checksum = 0
    for leaf in jax.tree.leaves(tree):
        checksum = zlib.crc32(np.ascontiguousarray(leaf).data, checksum)
    return checksum


def _cause(error: Exception) -> str:
    if code := re.search(r"os_error_code='(\d+)'", str(error)):
        return os.strerror(int(code[1]))
    return f"{error}\n".splitlines()[0][:200]
