"""Orbax checkpoints of NumPy trees, which therefore open on any number of devices."""

import re
import shutil
import zlib
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np
import orbax.checkpoint as ocp
from jaxtyping import PyTree

from jaxtrip.core.errors import JaxtripError


def saved_epochs(folder: Path) -> list[int]:
    """Orbax renames a checkpoint into place, so those found under their own name are whole."""
    matches = (re.fullmatch(r"epoch-(\d+)", path.name) for path in folder.glob("epoch-*"))
    return sorted(int(match[1]) for match in matches if match)


def save(folder: Path, epoch: int, parts: dict[str, PyTree], keep: int) -> None:
    """Saves dicts of arrays, then deletes all but the newest `keep` checkpoints."""
    checksums = {name: _checksum(part) for name, part in parts.items()}
    path = _path(folder, epoch)
    try:
        _checkpointer().save(path, parts, custom_metadata=checksums)
    except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError.
        raise JaxtripError(f"cannot save {path}: {_first_line(error)}") from error
    for old in saved_epochs(folder)[:-keep]:
        shutil.rmtree(_path(folder, old))


def restore(folder: Path, epoch: int, names: Sequence[str]) -> dict[str, PyTree]:
    """Reads the named parts only, and checks that they are what was saved."""
    path, checkpointer = _path(folder, epoch), _checkpointer()
    try:
        metadata = checkpointer.metadata(path)
        wanted = {name: metadata.item_metadata.tree[name] for name in names}
        as_numpy = jax.tree.map(lambda _: ocp.RestoreArgs(restore_type=np.ndarray), wanted)
        request = ocp.args.PyTreeRestore(wanted, restore_args=as_numpy, partial_restore=True)
        parts = checkpointer.restore(path, args=request)
        if any(_checksum(parts[name]) != metadata.custom_metadata[name] for name in names):
            raise ValueError("its checksum is wrong")
    except Exception as error:  # Orbax raises bare Exceptions too.
        raise JaxtripError(f"the checkpoint {path} is damaged: {_first_line(error)}") from error
    return parts


def _path(folder: Path, epoch: int) -> Path:
    return folder.resolve() / f"epoch-{epoch}"


def _checkpointer() -> ocp.Checkpointer:
    # Trained weights hardly compress, and trying triples the time to save.
    return ocp.Checkpointer(ocp.PyTreeCheckpointHandler(use_compression=False))


def _checksum(tree: PyTree) -> int:
    checksum = 0
    for leaf in jax.tree.leaves(tree):
        checksum = zlib.crc32(np.ascontiguousarray(leaf).data, checksum)
    return checksum


def _first_line(error: Exception) -> str:
    return f"{error}\n".splitlines()[0][:200]
