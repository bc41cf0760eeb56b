"""Arrays by name in .npz files, which hold no pickle and have a checksum for each."""

import errno
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jaxtrip.core.files import atomic_write


def write_arrays(file: Path, arrays: Mapping[str, Any]) -> None:
    """Writes them whole or not at all."""
    with atomic_write(file) as scratch:
        np.savez(scratch, **arrays)


def read_arrays(file: Path) -> dict[str, np.ndarray]:
    """Only a fault of the file system raises an `OSError`, and damage to the content never."""
    try:
        with file.open("rb") as stream, np.load(stream, allow_pickle=False) as archive:
            return dict(archive)
    except OSError as error:
        if error.errno not in (errno.EINVAL, None):
            raise
        raise ValueError("its index is wrong") from error
