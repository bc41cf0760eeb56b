"""Compressed files, by the ending of their name, for reading and for writing."""

import bz2
import contextlib
import gzip
import lzma
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, Literal

import pyarrow as pa

Mode = Literal["r", "w"]


@contextlib.contextmanager
def _open_zip(path: Path, mode: Mode) -> Iterator[IO[bytes]]:
    with zipfile.ZipFile(path, mode, zipfile.ZIP_DEFLATED) as archive:
        names = [path.stem] if mode == "w" else archive.namelist()
        # macOS adds hidden files of its own.
        names = [name for name in names if not (name.endswith("/") or Path(name).name[0] == ".")]
        if len(names) != 1:
            raise ValueError(f"it holds {len(names)} files, not one: {', '.join(names)[:200]}")
        with archive.open(names[0], mode, force_zip64=True) as member:
            yield member


_OPENERS: dict[str, Callable[[Path, Mode], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda path, mode: (pa.input_stream if mode == "r" else pa.output_stream)(path, "zstd"),
    ".zip": _open_zip,
}


def open_bytes(path: Path, mode: Mode = "r") -> contextlib.AbstractContextManager[IO[bytes]]:
    """The file's content, through any compression."""
    opener = _OPENERS.get(path.suffix.lower())
    return opener(path, mode) if opener else path.open(f"{mode}b")


def format_suffix(path: Path) -> str:
    """The ending before any compression's, in lower case: ".csv" for A.CSV.gz."""
    return (path.with_suffix("") if path.suffix.lower() in _OPENERS else path).suffix.lower()
