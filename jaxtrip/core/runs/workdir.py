"""What the workdirs of trips and hotels share: run.json, and the handling of damage."""

import contextlib
import json
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

from jaxtrip.core.errors import DamageError, JaxtripError
from jaxtrip.core.files import atomic_write
from jaxtrip.core.progress import log
from jaxtrip.core.settings import Differences

FORMAT = 2
RUN, LOG, TENSORBOARD = "run.json", "train.log", "tensorboard"
_PARSE_ERRORS = (ValueError, KeyError, TypeError, EOFError, NotImplementedError, zipfile.BadZipFile)

RunKind = Literal["trips", "hotels"]
Description = Mapping[str, Any]
"""The parsed JSON of run.json. Each kind of workdir turns it into dataclasses of its own."""


def prepare(
    path: Path,
    kind: RunKind,
    description: Description,
    *,
    reserved_names: Iterable[str],
    compare: Callable[[Description], Differences],
) -> None:
    """Makes `path` the workdir of a run, or checks that it is already. The caller holds its lock.

    Args:
        path: The folder.
        kind: What it is a run of.
        description: Goes into run.json. Its "sources" are the `source_marks` of the data.
        reserved_names: What the run will write. A folder that has any of these but no run.json
            is someone else's, and is refused.
        compare: Given the stored description, says how the run there differs from this one. Any
            difference is refused. With none, `description` takes its place if it is not the same.
    """
    stored = None
    if (path / RUN).exists():
        stored = read_description(path, kind)
        if changed := compare(stored):
            reasons = [
                f"{name} is {old} there and {new} here" for name, (old, new) in changed.items()
            ]
            raise JaxtripError(
                f"{path} holds another run: {'; '.join(reasons)}. Choose another workdir"
            )
    elif taken := [name for name in (*reserved_names, LOG) if (path / name).exists()]:
        raise JaxtripError(f"{path} has {taken[0]} but no {RUN}: choose another workdir")
    # The same data may have come from another file before.
    sources = sorted({*description["sources"], *(stored["sources"] if stored else ())})
    whole = {"format": FORMAT, "kind": kind, **description, "sources": sources}
    text = json.dumps(whole, indent=2) + "\n"
    if json.loads(text) != stored:
        with atomic_write(path / RUN) as scratch:
            scratch.write_text(text)


def read_description(path: Path, kind: RunKind | None = None) -> Description:
    """The content of run.json, if it has this format and the `kind` asked for."""
    if not (path / RUN).is_file():
        problem = f"is not a workdir: it has no {RUN}" if path.exists() else "does not exist"
        raise JaxtripError(f"{path} {problem}")
    with reporting_damage(path / RUN) as file:
        description = json.loads(file.read_bytes())
        version = description["format"]
        found = description["kind"] if version in (1, FORMAT) else None
    if version not in (1, FORMAT):
        raise JaxtripError(
            f"{path} has format {version}, and this jaxtrip reads up to {FORMAT}: upgrade it"
        )
    if kind not in (None, found):
        raise JaxtripError(f"{path} holds a model of {found}, and this needs one of {kind}")
    with reporting_damage(path / RUN):
        return _from_format_1(description) if version == 1 else description


def _from_format_1(description: Description) -> Description:
    """Format 2 adds how the training data was read, its files, more roles and a setting."""
    reading = {"formats": {}, "roles": {}, "ignored": [], "as_format_1": True}
    if description["kind"] == "hotels":
        return {**description, "reading": reading, "catalog_reading": reading, "sources": []}
    config, features, schema = (
        dict(description[part]) for part in ("config", "features", "schema")
    )
    del config["earlier_trips"]  # Its fields stay among the features.
    if schema["order"] is None:  # Then it is the challenge's layout.
        (checkin, checkout), (region, *categories) = schema["dates"], schema["categories"]
        schema |= {"checkin": checkin, "checkout": checkout, "region": region}
        schema |= {"dates": [], "categories": categories}
    return {
        **description,
        "schema": schema,
        "config": config | {"missing_rate": 0.0},
        "features": features | {"implied": [features["region"]] if features["region"] else []},
        "reading": reading,
        "sources": [],
    }


def with_tuples(stored: Description) -> dict[str, Any]:
    """Turns JSON's lists into the tuples that frozen dataclasses hold."""
    return {
        key: tuple(value) if isinstance(value, list) else value for key, value in stored.items()
    }


@contextlib.contextmanager
def reporting_damage(file: Path, remedy: str = "") -> Iterator[Path]:
    """Turns an error in parsing `file` into a `DamageError`. One in reading it proves nothing."""
    try:
        yield file
    except (FileNotFoundError, *_PARSE_ERRORS) as error:
        cause = "it is missing" if isinstance(error, FileNotFoundError) else error
        raise DamageError(f"the workdir is damaged: cannot read {file}: {cause}{remedy}") from error
    except OSError as error:
        raise JaxtripError(f"cannot read {file}: {error.strerror or error}") from error


def is_damaged(read: Callable[[], object]) -> bool:
    """Whether `read` finds damage."""
    try:
        read()
    except DamageError:
        return True
    return False


def quarantine(path: Path, fault: DamageError) -> None:
    """Moves a damaged file or folder into a new damaged-* folder beside it, and says so."""
    destination = Path(tempfile.mkdtemp(prefix="damaged-", dir=path.parent))
    path.rename(destination / path.name)
    log.warning("%s. It has been moved to %s", fault, destination)
