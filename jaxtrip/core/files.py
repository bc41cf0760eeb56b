"""Outputs that appear whole or not at all."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from jaxtrip.core.errors import JaxtripError

PathLike = str | os.PathLike[str]


def require_plain_file(output: Path) -> None:
    """Refuses an output that would replace a folder or a device."""
    if output.exists() and not output.is_file():
        raise JaxtripError(f"cannot write {output}: it exists and is not a plain file")


@contextlib.contextmanager
def atomic_write(output: Path) -> Iterator[Path]:
    """Yields a scratch path of the same name, which becomes `output` if the block succeeds."""
    require_plain_file(output)
    destination = output.resolve()
    try:
        destination.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=destination.parent, prefix=".writing-") as folder:
            scratch = Path(folder, output.name)
            yield scratch
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
            if destination.exists():
                shutil.copymode(destination, scratch)
            scratch.replace(destination)
    except OSError as error:
        raise JaxtripError(f"cannot write {output}: {error.strerror or error}") from None
