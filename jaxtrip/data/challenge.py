"""A folder of the Booking.com challenge's files, in either release."""

from pathlib import Path

from jaxtrip.core.errors import JaxtripError
from jaxtrip.data.tables import Source

TRAIN, TEST, TRUTH = "train_set", "test_set", "ground_truth"
_KINDS = ("csv", "tsv", "parquet", "xlsx")


def is_folder(source: Source) -> bool:
    return isinstance(source, str | Path) and Path(source).expanduser().is_dir()


def find_part(source: Source, part: str) -> Path | None:
    """The file that holds `part`, if `source` is a folder that has one."""
    if not is_folder(source):
        return None
    folder = Path(str(source)).expanduser()
    found = sorted(
        path
        for path in folder.iterdir()
        if path.name.lower()
        .removeprefix("booking_")
        .startswith(tuple(f"{part}.{own}" for own in _KINDS))
    )
    if len(found) > 1:
        names = " and ".join(path.name for path in found)
        raise JaxtripError(f"{folder} holds both {names}: keep one, or name the file itself")
    return found[0] if found else None


def file_or_part(source: Source, part: str) -> Source:
    """`source` itself, or the file that holds `part` if it is a folder."""
    if not is_folder(source):
        return source
    found = find_part(source, part)
    if found is None:
        raise JaxtripError(f"the folder {source} has no {part}.csv or booking_{part}.csv")
    return found


def files_in(source: Source) -> list[Path]:
    return [path for part in (TRAIN, TEST, TRUTH) if (path := find_part(source, part))]
