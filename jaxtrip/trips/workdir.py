"""A run on disk. docs/workdir.md describes the files."""

import contextlib
import dataclasses
import hashlib
import json
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import pandas as pd
from jaxtyping import PyTree

from jaxtrip.core import checkpoints
from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.files import replacing
from jaxtrip.core.settings import differences
from jaxtrip.core.vocabulary import Vocabulary
from jaxtrip.data.hashes import target_hashes
from jaxtrip.data.schema import Schema
from jaxtrip.data.tables import write_table
from jaxtrip.trips.config import FOLDS, Config
from jaxtrip.trips.counts import routes_of
from jaxtrip.trips.dataset import Dataset
from jaxtrip.trips.features import FeatureSet, Field, Vocabularies
from jaxtrip.trips.model import TripModel

FORMAT = 1
_RUN, _VOCABULARIES, _ROUTES, _TARGETS = (
    "run.json",
    "vocabularies.json",
    "routes.npz",
    "targets.npz",
)
_DATA_KEYS = ("fingerprint", "trips", "validated_trips", "stays")
_FOLDS, _CURVE, _OUT_OF_FOLD, _LOG = "folds", "curve.csv", "out_of_fold.csv", "train.log"


@dataclasses.dataclass(frozen=True, eq=False)
class Workdir:
    path: Path
    config: Config
    schema: Schema
    features: FeatureSet
    data: dict[str, Any]
    """The training data's fingerprint and size."""

    @classmethod
    def open(cls, path: Path) -> "Workdir":
        if not (path / _RUN).is_file():
            problem = f"is not a workdir: it has no {_RUN}" if path.exists() else "does not exist"
            raise JaxtripError(f"{path} {problem}")
        with _reading(path / _RUN) as file:
            run = json.loads(file.read_bytes())
            version = run["format"]
        if version != FORMAT:
            raise JaxtripError(f"{path} has format {version}; this jaxtrip reads format {FORMAT}")
        with _reading(path / _RUN):
            fields = tuple(Field(**_tuples(field)) for field in run["features"]["fields"])
            features = FeatureSet(**_tuples(run["features"] | {"fields": fields}))
            data = {name: run["data"][name] for name in _DATA_KEYS}
            return cls(
                path, Config(**run["config"]), Schema(**_tuples(run["schema"])), features, data
            )

    @classmethod
    def prepare(cls, path: Path, dataset: Dataset, config: Config) -> "Workdir":
        """Creates the workdir, or opens it if it holds this very run."""
        stays = dataset.stays
        validated = int(np.count_nonzero(dataset.folds < FOLDS))
        facts = dataset.fingerprint, len(stays.starts), validated, len(stays)
        data = dict(zip(_DATA_KEYS, facts, strict=True))
        workdir = cls(path, config, stays.schema, dataset.features, data)
        path.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(path / ".lock"):
            if (path / _RUN).exists():
                cls.open(path)._require_same(workdir)
            else:
                workdir._describe()
            workdir._write_tables(dataset)
        return workdir

    @property
    def log_file(self) -> Path:
        return self.path / _LOG

    def files(self) -> list[Path]:
        """What no output may replace."""
        shared = [self.path / name for name in (_RUN, _VOCABULARIES, _ROUTES, _TARGETS, _LOG)]
        return [*shared, *(self.path / _FOLDS).rglob("*")]

    def vocabularies(self) -> Vocabularies:
        with _reading(self.path / _VOCABULARIES) as file:
            stored = json.loads(file.read_bytes())
            return {field.name: Vocabulary.of(stored[field.name]) for field in self.features.fields}

    def model(self, vocabularies: Vocabularies) -> TripModel:
        return TripModel(self.config, self.features, tuple(map(len, vocabularies.values())))

    def routes(self) -> pd.DataFrame:
        return self._read_arrays(_ROUTES)

    def targets(self) -> pd.DataFrame:
        """Each training target's two hashes, and the fold that holds it out."""
        return self._read_arrays(_TARGETS)

    def epochs_done(self, fold: int) -> int:
        return max(checkpoints.saved_epochs(self._folder(fold)), default=0)

    def finished_folds(self) -> list[int]:
        return [fold for fold in range(FOLDS) if self.epochs_done(fold) == self.config.epochs]

    def restore(self, fold: int, *parts: str) -> dict[str, PyTree]:
        return checkpoints.restore(self._folder(fold), self.epochs_done(fold), parts)

    def save(
        self,
        fold: int,
        parts: dict[str, PyTree],
        curve: pd.DataFrame,
        out_of_fold: pd.DataFrame | None,
    ) -> None:
        """The checkpoint goes last: once it is there, so is everything else of its epoch."""
        folder = self._folder(fold)
        write_table(curve, folder / _CURVE)
        if out_of_fold is not None:
            write_table(out_of_fold, folder / _OUT_OF_FOLD)
        # While training goes on, a reader may still be opening the checkpoint before.
        checkpoints.save(folder, len(curve), parts, keep=2 if out_of_fold is None else 1)

    def out_of_fold_ranks(self, fold: int) -> pd.DataFrame:
        with _reading(self._folder(fold) / _OUT_OF_FOLD) as file:
            ranks = pd.read_csv(file, usecols=lambda name: name.startswith(("stays", "rank_")))
            if len(ranks) != len(range(fold, self.data["validated_trips"], FOLDS)):
                raise ValueError("rows are missing")
            return ranks.astype(int)

    @contextlib.contextmanager
    def claiming(self, folds: Sequence[int]) -> Iterator[None]:
        """Keeps other commands off these folds."""
        with contextlib.ExitStack() as locks:
            for fold in folds:
                self._folder(fold).mkdir(parents=True, exist_ok=True)
                try:
                    locks.enter_context(filelock.FileLock(self._folder(fold) / ".lock", timeout=0))
                except filelock.Timeout:
                    raise JaxtripError(
                        f"another command is training fold {fold} in {self.path}"
                    ) from None
            yield

    def is_claimed(self, fold: int) -> bool:
        try:
            with self.claiming([fold]):
                return False
        except JaxtripError:
            return True

    def _folder(self, fold: int) -> Path:
        return self.path / _FOLDS / str(fold)

    def _read_arrays(self, name: str) -> pd.DataFrame:
        with _reading(self.path / name) as file, np.load(file, allow_pickle=False) as arrays:
            return pd.DataFrame(dict(arrays))

    def _describe(self) -> None:
        if taken := [file for file in [*self.files(), self.path / _FOLDS] if file.exists()]:
            raise JaxtripError(
                f"{self.path} has {taken[0].name} but no {_RUN}: choose another workdir"
            )
        run = {"format": FORMAT, **dataclasses.asdict(self)}
        del run["path"]
        with replacing(self.path / _RUN) as scratch:
            scratch.write_text(json.dumps(run, indent=2) + "\n")

    def _write_tables(self, dataset: Dataset) -> None:
        """Writes those that are missing, as they may be after a kill."""
        if not (self.path / _VOCABULARIES).exists():
            values = {name: list(own.values) for name, own in dataset.vocabularies.items()}
            with replacing(self.path / _VOCABULARIES) as scratch:
                scratch.write_text(json.dumps(values))
        for name, make in ((_ROUTES, routes_of), (_TARGETS, _hash_targets)):
            if not (self.path / name).exists():
                with replacing(self.path / name) as scratch:
                    arrays: dict[Any, Any] = dict(make(dataset).items())
                    np.savez(scratch, **arrays)

    def _require_same(self, wanted: "Workdir") -> None:
        changed = differences(self.config, wanted.config) | differences(self.schema, wanted.schema)
        found = [
            f"{name} is {there} there and {here} here" for name, (there, here) in changed.items()
        ]
        if self.data != wanted.data:
            there, here = (
                f"{data['trips']:,} trips, {data['stays']:,} stays, hash {data['fingerprint'][:8]}"
                for data in (self.data, wanted.data)
            )
            found.append(f"the data differs ({there} there; {here} here)")
        if found:
            raise JaxtripError(
                f"{self.path} holds another run: {'; '.join(found)}. Choose another workdir"
            )


def default_path(label: str, dataset: Dataset, config: Config) -> Path:
    """The same for the same data and settings, whichever folds are trained."""
    changed = {name: own for name, (own, _) in differences(config, Config()).items()}
    identity = json.dumps(
        [dataset.fingerprint, vars(dataset.stays.schema), changed], sort_keys=True
    )
    return Path(
        "runs", f"{label}-{config.cell}-{hashlib.sha256(identity.encode()).hexdigest()[:8]}"
    )


def _hash_targets(dataset: Dataset) -> pd.DataFrame:
    rows = dataset.moves
    by_id, by_content = target_hashes(dataset.stays, rows, dataset.stays.items.iloc[rows + 1]).T
    return pd.DataFrame({"fold": dataset.fold_of_row[rows], "id": by_id, "content": by_content})


def _tuples(stored: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(own) if isinstance(own, list) else own for key, own in stored.items()}


@contextlib.contextmanager
def _reading(file: Path) -> Iterator[Path]:
    try:
        yield file
    except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise JaxtripError(f"the workdir is damaged: cannot read {file}: {error}") from error
