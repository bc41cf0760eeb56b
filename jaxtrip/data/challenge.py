"""A folder of the Booking.com challenge's files, in either release."""

import os
import re
from pathlib import Path

from jaxtrip.core.errors import JaxtripError
from jaxtrip.data.io.compression import format_suffix
from jaxtrip.data.io.tables import Source
from jaxtrip.data.io.writing import TABLE_SUFFIXES

TRAIN, TEST, TRUTH = "train_set", "test_set", "ground_truth"


def find_part(source: Source, part: str) -> Path | None:
    """The file that holds `part`, if `source` is a folder that has one."""
    if not (folder := _as_folder(source)):
        return None
    named = (p for p in folder.iterdir() if re.match(rf"(booking_)?{part}\.", p.name.lower()))
    found = sorted(path for path in named if format_suffix(path) in TABLE_SUFFIXES)
    if len(found) > 1:
        names = " and ".join(path.name for path in found)
        raise JaxtripError(f"{folder} holds both {names}: keep one, or name the file itself")
    return found[0] if found else None


def file_or_part(source: Source, part: str) -> Source:
    """The file that holds `part` if `source` is the challenge's folder, and otherwise `source`."""
    if not (folder := _as_folder(source)):
        return source
    if found := find_part(source, part):
        return found
    if any(folder.glob("*=*")) or any(folder.glob("*.parquet")) or any(folder.glob("part*")):
        return source  # One table, in several Parquet files.
    raise JaxtripError(f"the folder {source} has no {part}.csv or booking_{part}.csv")


def tables_in(source: Source) -> list[Source]:
    """The challenge's files if `source` is its folder, and otherwise just `source`."""
    parts: list[Source] = [
        path for part in (TRAIN, TEST, TRUTH) if (path := find_part(source, part))
    ]
    return parts or [source]


def _as_folder(source: Source) -> Path | None:
    path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
    return path if path and path.is_dir() else None
