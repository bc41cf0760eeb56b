"""Orbax checkpoints of NumPy trees, which therefore open on any number of devices."""

import os
import re
import shutil
import tempfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import PyTree

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.progress import log

_KEPT = 2
"""The older one stands in for a damaged one, and a reader may still be opening it."""


def saved_epochs(folder: Path) -> list[int]:
    """Orbax renames a checkpoint into place, so those found under their own name are whole."""
    matches = (re.fullmatch(r"epoch-(\d+)", path.name) for path in folder.glob("epoch-*"))
    return sorted(int(match[1]) for match in matches if match)


def save(folder: Path, epoch: int, parts: dict[str, PyTree]) -> None:
    """Saves dicts of arrays, then deletes the checkpoints that are no longer needed."""
    checksums = {name: _checksum(part) for name, part in parts.items()}
    path = _path(folder, epoch)
    try:
        _checkpointer().save(path, parts, custom_metadata=checksums)
    except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError.
        raise JaxtripError(f"cannot save {path}: {_cause(error)}") from error
    for old in saved_epochs(folder)[:-_KEPT]:
        _discard(_path(folder, old))


def restore_latest(folder: Path, names: Sequence[str]) -> dict[str, PyTree]:
    """From the newest checkpoint that is whole, even while another command saves newer ones."""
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


def set_aside_damaged(folder: Path) -> None:
    """Renames damaged checkpoints, newest first, so that training goes on from a whole one."""
    for epoch in reversed(saved_epochs(folder)):
        try:
            restore(folder, epoch)
            return
        except JaxtripError as fault:
            aside = tempfile.mkdtemp(prefix="damaged-", dir=folder)
            _path(folder, epoch).rename(Path(aside, f"epoch-{epoch}"))
            log.warning("%s. It has been moved to %s", fault, aside)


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


def _path(folder: Path, epoch: int) -> Path:
    return folder.resolve() / f"epoch-{epoch}"


def _discard(path: Path) -> None:
    """Renames it first, so that a kill leaves no half of it under its own name."""
    discarded = path.with_name("discarded")
    shutil.rmtree(discarded, ignore_errors=True)
    shutil.rmtree(path.rename(discarded))


def _checkpointer() -> Any:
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
