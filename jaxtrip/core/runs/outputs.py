"""Keeps an output from replacing an input, a workdir's file, or a run's training data."""

import hashlib
import json
import os
from collections.abc import Iterable
from pathlib import Path

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.files import require_plain_file
from jaxtrip.core.runs.workdir import RUN, read_description

_WORKDIR_ENTRIES = (
    *("run.json", "train.log", "vocabularies.json", "routes.npz", "targets.npz", "model.npz"),
    *("trace.npz", "places.parquet", "facts.parquet", "plan.json"),
    *("folds", "progress", "tensorboard", "demo", ".lock", ".lease"),
)
_MARKED_BYTES = 1 << 20


def check_output(output: Path, inputs: Iterable[object] = (), marks: Iterable[str] = ()) -> None:
    """Refuses, before any work, an output that would cost the user data.

    Args:
        output: The file to write.
        inputs: What the command reads. Those that are paths, or in such folders, are protected.
        marks: The `source_marks` that the runs in use have of their training data.
    """
    require_plain_file(output)
    target = output.resolve()
    for folder in target.parents:
        entry = target.relative_to(folder).parts[0]
        if (entry in _WORKDIR_ENTRIES or entry.startswith("damaged-")) and _is_workdir(folder):
            raise JaxtripError(f"cannot write {output}: it belongs to the workdir {folder.name}")
    if not output.exists():
        return
    if any(output.samefile(file) for file in _files_of(inputs)):
        raise JaxtripError(f"cannot write {output}: it is one of the inputs")
    if set(marks) & set(source_marks([output])):
        raise JaxtripError(f"cannot write {output}: the run was trained on that file")


def source_marks(sources: Iterable[object]) -> list[str]:
    """Hashes that recognise these files by their path or their content, and give neither away."""
    marks = []
    for file in _files_of(sources):
        with file.open("rb") as stream:
            content = b"%d " % file.stat().st_size + stream.read(_MARKED_BYTES)
        marks += [hashlib.sha256(b).hexdigest()[:16] for b in (bytes(file.resolve()), content)]
    return sorted(set(marks))


def stored_marks(workdirs: Iterable[Path]) -> list[str]:
    """The `source_marks` of the files that these runs were trained on."""
    return [mark for path in workdirs for mark in read_description(path).get("sources", ())]


def _files_of(sources: Iterable[object]) -> list[Path]:
    """Of a folder, which is one table in several parts, all its files."""
    files = []
    for path in (Path(s).expanduser() for s in sources if isinstance(s, str | os.PathLike)):
        files += [file for file in (path.rglob("*") if path.is_dir() else [path]) if file.is_file()]
    return files


def _is_workdir(folder: Path) -> bool:
    try:
        return {"format", "kind"} <= json.loads((folder / RUN).read_bytes()).keys()
    except (OSError, ValueError, AttributeError):
        return (folder / RUN).exists() and (folder / "train.log").exists()  # A damaged one.
