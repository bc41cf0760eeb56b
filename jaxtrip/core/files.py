"""Outputs that appear whole or not at all."""

import contextlib
import os
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from jaxtrip.core.errors import JaxtripError

PathLike = str | os.PathLike[str]


def check_output(output: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuses an output that would replace an input, a folder or a device."""
    if not output.exists():
        return
    if not output.is_file():
        raise JaxtripError(f"cannot write {output}: it exists and is not a plain file")
    if any(source.exists() and output.samefile(source) for source in inputs):
        raise JaxtripError(f"cannot write {output}: it is one of the inputs")


@contextlib.contextmanager
def replacing(output: Path) -> Iterator[Path]:
    """Yields a scratch path of the same name, which becomes `output` if the block succeeds."""
    check_output(output)
    destination = output.resolve()
    try:
        destination.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=destination.parent, prefix=".writing-") as folder:
            scratch = Path(folder, output.name)
            yield scratch
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
            scratch.replace(destination)
    except OSError as error:
        raise JaxtripError(f"cannot write {output}: {error.strerror or error}") from None
