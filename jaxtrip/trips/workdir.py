"""A run on disk. docs/workdir.md describes the files."""

import contextlib
import dataclasses
import hashlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import pandas as pd
from jaxtyping import PyTree

from jaxtrip.core import checkpoints, workdir
from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.files import replacing
from jaxtrip.core.settings import differences
from jaxtrip.core.tensorboard import write_scalars
from jaxtrip.core.vocabulary import Vocabulary
from jaxtrip.core.workdir import LOG, RUN, reading, with_tuples
from jaxtrip.data.hashes import target_hashes
from jaxtrip.data.schema import Schema
from jaxtrip.data.writing import write_table
from jaxtrip.trips.config import FOLDS, Config
from jaxtrip.trips.counts import routes_of
from jaxtrip.trips.dataset import Dataset
from jaxtrip.trips.features import FeatureSet, Field, Vocabularies
from jaxtrip.trips.folds import Refit, name_folds
from jaxtrip.trips.model import TripModel

KIND = "trips"
_VOCABULARIES, _ROUTES, _TARGETS = "vocabularies.json", "routes.npz", "targets.npz"
_DATA_KEYS = ("fingerprint", "trips", "stays", "held_out", "init_from")
_FOLDS, _CURVE, _OUT_OF_FOLD = "folds", "curve.csv", "out_of_fold.csv"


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
        run = workdir.description(path, KIND)
        with reading(path / RUN):
            fields = tuple(Field(**with_tuples(field)) for field in run["features"]["fields"])
            features = FeatureSet(**with_tuples(run["features"] | {"fields": fields}))
            data = {name: run["data"][name] for name in _DATA_KEYS}
            return cls(
                path, Config(**run["config"]), Schema(**with_tuples(run["schema"])), features, data
            )

    @classmethod
    def prepare(cls, path: Path, dataset: Dataset, config: Config) -> "Workdir":
        """Creates the workdir, or opens it if it holds this very run."""
        stays = dataset.stays
        held_out = np.bincount(dataset.folds, minlength=FOLDS)[:FOLDS].tolist()
        origin = dataset.legacy and dataset.legacy.digest
        facts = dataset.fingerprint, len(stays.starts), len(stays), held_out, origin
        data = dict(zip(_DATA_KEYS, facts, strict=True))
        wanted = cls(path, config, stays.schema, dataset.features, data)
        path.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(path / ".lock"):
            if (path / RUN).exists():
                cls.open(path)._require_same(wanted)
            else:
                wanted._describe()
            wanted._write_tables(dataset)
        return wanted

    @property
    def log_file(self) -> Path:
        return self.path / LOG

    def files(self) -> list[Path]:
        """What no output may replace."""
        shared = [self.path / name for name in (RUN, _VOCABULARIES, _ROUTES, _TARGETS, LOG)]
        return [*shared, *(self.path / _FOLDS).rglob("*")]

    def vocabularies(self) -> Vocabularies:
        with reading(self.path / _VOCABULARIES) as file:
            stored = json.loads(file.read_bytes())
            return {field.name: Vocabulary.of(stored[field.name]) for field in self.features.fields}

    def model(self, vocabularies: Vocabularies) -> TripModel:
        return TripModel(self.config, self.features, tuple(map(len, vocabularies.values())))

    def routes(self) -> pd.DataFrame:
        return self._read_arrays(_ROUTES)

    def targets(self) -> pd.DataFrame:
        """Each training target's two hashes, and the fold that holds it out."""
        return self._read_arrays(_TARGETS)

    def epochs_done(self, fold: int | Refit) -> int:
        return max(checkpoints.saved_epochs(self.folder(fold)), default=0)

    def finished_folds(self) -> list[int]:
        return [fold for fold in range(FOLDS) if self.epochs_done(fold) == self.config.epochs]

    def refit(self) -> Refit:
        """The refit that the finished folds call for, whether it has been trained or not."""
        folds = self.finished_folds()
        if self.config.keeps_last_epoch:
            return Refit(tuple(folds), self.config.epochs)
        ranked = (self.curve(fold).sort_values(["accuracy", "mrr", "epoch"]) for fold in folds)
        return Refit(tuple(folds), round(np.mean([own["epoch"].iloc[-1] for own in ranked])))

    def restore(self, fold: int | Refit, *parts: str) -> dict[str, PyTree]:
        return checkpoints.restore_latest(self.folder(fold), parts)

    def save(
        self,
        fold: int | Refit,
        parts: dict[str, PyTree],
        curve: pd.DataFrame,
        out_of_fold: pd.DataFrame | None = None,
    ) -> None:
        """The checkpoint goes last: once it is there, so is everything else of its epoch."""
        folder = self.folder(fold)
        write_table(curve, folder / _CURVE)
        if out_of_fold is not None:
            write_table(out_of_fold, folder / _OUT_OF_FOLD)
        write_scalars(self.path / workdir.TENSORBOARD / folder.name, curve[-1:])
        checkpoints.save(folder, len(curve), parts)

    def curve(self, fold: int | Refit) -> pd.DataFrame:
        with reading(self.folder(fold) / _CURVE) as file:
            return pd.read_csv(file, dtype=float).astype({"epoch": int})

    def out_of_fold(self, fold: int) -> pd.DataFrame:
        with reading(self.folder(fold) / _OUT_OF_FOLD) as file:
            table = pd.read_csv(file, dtype=str, keep_default_na=False)
            if len(table) != self.data["held_out"][fold]:
                raise ValueError("rows are missing")
            return table.astype(dict.fromkeys(table.filter(regex="^(stays$|rank_)").columns, int))

    @contextlib.contextmanager
    def claiming(self, folds: Sequence[int | Refit]) -> Iterator[None]:
        """Keeps other commands off these folds."""
        with contextlib.ExitStack() as locks:
            for fold in folds:
                work = f"training {name_folds([fold])} in {self.path}"
                locks.enter_context(workdir.claiming(self.folder(fold), work))
            yield

    def is_claimed(self, fold: int) -> bool:
        try:
            with self.claiming([fold]):
                return False
        except JaxtripError:
            return True

    def folder(self, fold: int | Refit) -> Path:
        name = f"refit-{''.join(map(str, fold.folds))}" if isinstance(fold, Refit) else str(fold)
        return self.path / _FOLDS / name

    def _read_arrays(self, name: str) -> pd.DataFrame:
        with reading(self.path / name) as file, np.load(file, allow_pickle=False) as arrays:
            return pd.DataFrame(dict(arrays))

    def _describe(self) -> None:
        if taken := [file for file in [*self.files(), self.path / _FOLDS] if file.exists()]:
            raise JaxtripError(
                f"{self.path} has {taken[0].name} but no {RUN}: choose another workdir"
            )
        run = dataclasses.asdict(self)
        del run["path"]
        workdir.describe(self.path, KIND, run)

    def _write_tables(self, dataset: Dataset) -> None:
        """Writes those that are missing, as they may be after a kill."""
        if not (self.path / _VOCABULARIES).exists():
            values = {name: list(own.values) for name, own in dataset.vocabularies.items()}
            with replacing(self.path / _VOCABULARIES) as scratch:
                scratch.write_text(json.dumps(values))
        legacy = dataset.legacy
        for name, make, inherited in (
            (_ROUTES, routes_of, [legacy.routes] if legacy else []),
            (_TARGETS, hash_targets, [legacy.targets] if legacy else []),
        ):
            if not (self.path / name).exists():
                with replacing(self.path / name) as scratch:
                    arrays: dict[Any, Any] = dict(pd.concat([make(dataset), *inherited]).items())
                    np.savez(scratch, **arrays)

    def _require_same(self, wanted: "Workdir") -> None:
        changed = differences(self.config, wanted.config) | differences(self.schema, wanted.schema)
        if (origins := (self.data["init_from"], wanted.data["init_from"]))[0] != origins[1]:
            changed["the hash of init_from"] = origins
        if self.data != wanted.data and (not changed or self.data["stays"] != wanted.data["stays"]):
            there, here = (
                f"{data['trips']:,} trips, {data['stays']:,} stays, hash {data['fingerprint'][:8]}"
                for data in (self.data, wanted.data)
            )
            changed["the data"] = there, here
        workdir.require_same(self.path, changed)


def default_path(label: str, dataset: Dataset, config: Config) -> Path:
    """The same for the same data and settings, whichever folds are trained."""
    changed = {name: own for name, (own, _) in differences(config, Config()).items()}
    origin = dataset.legacy and dataset.legacy.digest
    identity = json.dumps(
        [dataset.fingerprint, vars(dataset.stays.schema), changed, origin], sort_keys=True
    )
    return Path(
        "runs", f"{label}-{config.cell}-{hashlib.sha256(identity.encode()).hexdigest()[:8]}"
    )


def hash_targets(dataset: Dataset) -> pd.DataFrame:
    rows = dataset.moves
    by_id, by_content = target_hashes(dataset.stays, rows, dataset.stays.items.iloc[rows + 1]).T
    return pd.DataFrame({"fold": dataset.fold_of_row[rows], "id": by_id, "content": by_content})
