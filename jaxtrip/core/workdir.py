"""What every kind of workdir shares: its description, its locks and its account of damage."""

import contextlib
import json
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.files import replacing

FORMAT = 1
RUN, LOG, TENSORBOARD = "run.json", "train.log", "tensorboard"


def describe(path: Path, kind: str, run: Mapping[str, Any]) -> None:
    with replacing(path / RUN) as scratch:
        scratch.write_text(json.dumps({"format": FORMAT, "kind": kind, **run}, indent=2) + "\n")


def description(path: Path, kind: str | None = None) -> dict[str, Any]:
    """The content of run.json, if it is of this format and of the `kind` asked for."""
    if not (path / RUN).is_file():
        problem = f"is not a workdir: it has no {RUN}" if path.exists() else "does not exist"
        raise JaxtripError(f"{path} {problem}")
    with reading(path / RUN) as file:
        run = json.loads(file.read_bytes())
        version = run["format"]
        found = run["kind"] if version == FORMAT else None
    if version != FORMAT:
        raise JaxtripError(
            f"{path} has format {version}, and this jaxtrip reads format {FORMAT}: upgrade it"
        )
    if kind not in (None, found):
        raise JaxtripError(f"{path} holds a model of {found}, and this needs one of {kind}")
    return run


def require_same(path: Path, changed: Mapping[str, tuple[Any, Any]]) -> None:
    """Refuses to go on in `path` if anything has `changed` from there to here."""
    found = [f"{name} is {there} there and {here} here" for name, (there, here) in changed.items()]
    if found:
        raise JaxtripError(f"{path} holds another run: {'; '.join(found)}. Choose another workdir")


@contextlib.contextmanager
def claiming(folder: Path, work: str) -> Iterator[None]:
    """Keeps other commands out of `folder`. The lock ends with its process, however that ends."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / ".lock", timeout=0)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise JaxtripError(f"another command is {work}") from None
    try:
        yield
    finally:
        lock.release()


@contextlib.contextmanager
def reading(file: Path) -> Iterator[Path]:
    try:
        yield file
    except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise JaxtripError(f"the workdir is damaged: cannot read {file}: {error}") from error


def with_tuples(stored: Mapping[str, Any]) -> dict[str, Any]:
    """JSON's lists as the tuples that frozen dataclasses hold."""
    return {key: tuple(own) if isinstance(own, list) else own for key, own in stored.items()}
