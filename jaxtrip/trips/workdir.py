"""A run of trips on disk. docs/workdir.md describes the files."""

import contextlib
import dataclasses
import hashlib
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import pandas as pd
from jaxtyping import PyTree

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.files import PathLike, atomic_write
from jaxtrip.core.runs import checkpoints, workdir
from jaxtrip.core.runs.tensorboard import write_scalars
from jaxtrip.core.runs.workdir import LOG, RUN, reporting_damage, with_tuples
from jaxtrip.core.settings import Differences, differences
from jaxtrip.core.vocabulary import Vocabulary
from jaxtrip.data.io.options import Conventions
from jaxtrip.data.io.writing import write_table
from jaxtrip.data.schema import Schema
from jaxtrip.trips.config import FOLDS, Config, keeps_last_epoch, training_sizes
from jaxtrip.trips.inputs.dataset import Dataset
from jaxtrip.trips.inputs.encoding import Vocabularies
from jaxtrip.trips.inputs.features import FeatureSet, Field
from jaxtrip.trips.inputs.folds import Refit, describe_folds
from jaxtrip.trips.model.weights import Weights

_VOCABULARIES, _STAY_TABLE, _TARGET_TABLE = "vocabularies.json", "routes.npz", "targets.npz"
_FOLDS, _CURVE, _OUT_OF_FOLD = "folds", "curve.csv", "out_of_fold.csv"


@dataclasses.dataclass(frozen=True)
class DataSummary:
    """What a run was trained on."""

    fingerprint: str
    trips: int
    stays: int
    held_out: tuple[int, ...]
    """The number of trips in each fold."""
    init_from: str | None
    """A hash of the weights that it started from, if it was a warm start."""

    def __str__(self) -> str:
        return f"{self.trips:,} trips, {self.stays:,} stays, hash {self.fingerprint[:8]}"


@dataclasses.dataclass(frozen=True, eq=False)
class InheritedData:
    """What a warm start keeps of the earlier run's trips that the new data lacks."""

    weights_hash: str
    stay_table: pd.DataFrame
    target_table: pd.DataFrame


@dataclasses.dataclass(frozen=True, eq=False)
class Workdir:
    """The folder of one run, with what its run.json says."""

    path: Path
    config: Config
    schema: Schema
    features: FeatureSet
    data: DataSummary
    conventions: Conventions
    """How the training data was read. `reading_conventions` adds the known values."""

    @classmethod
    def open(cls, path: PathLike) -> "Workdir":
        """An existing workdir."""
        path = Path(path).expanduser()
        run = workdir.read_description(path, "trips")
        with reporting_damage(path / RUN):
            fields = tuple(Field(**with_tuples(field)) for field in run["features"]["fields"])
            return cls(
                path,
                Config(**run["config"]),
                Schema(**with_tuples(run["schema"])),
                FeatureSet(**with_tuples(run["features"] | {"fields": fields})),
                DataSummary(**with_tuples(run["data"])),
                Conventions.from_stored(run["reading"]),
            )

    @classmethod
    def prepare(
        cls,
        path: Path,
        dataset: Dataset,
        config: Config,
        inherited: InheritedData | None,
        marks: Sequence[str],
    ) -> "Workdir":
        """Creates the workdir, or opens it if it holds this very run."""
        data = DataSummary(
            fingerprint=dataset.fingerprint,
            trips=len(dataset.stays.starts),
            stays=len(dataset.stays),
            held_out=tuple(np.bincount(dataset.folds, minlength=FOLDS)[:FOLDS].tolist()),
            init_from=inherited.weights_hash if inherited else None,
        )
        schema, conventions = dataset.stays.schema, dataset.stays.conventions()
        run = cls(path, config, schema, dataset.features, data, conventions)
        description = {
            "config": dataclasses.asdict(config),
            "schema": dataclasses.asdict(schema),
            "features": dataclasses.asdict(dataset.features),
            "data": dataclasses.asdict(data),
            "reading": conventions.to_stored(),
            "sources": marks,
        }
        path.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(path / ".lock"):  # It waits: other folds' commands may start too.
            workdir.prepare(
                path,
                "trips",
                description,
                reserved_names=(_VOCABULARIES, _STAY_TABLE, _TARGET_TABLE, _FOLDS),
                compare=lambda _: cls.open(path)._differences(run),
            )
            run._write_missing_tables(dataset, inherited)
        return run

    @property
    def log_file(self) -> Path:
        """Where training's messages are kept."""
        return self.path / LOG

    def folder(self, fold: int | Refit) -> Path:
        """Where a fold's checkpoints and tables are."""
        name = f"refit-{''.join(map(str, fold.folds))}" if isinstance(fold, Refit) else str(fold)
        return self.path / _FOLDS / name

    def vocabularies(self) -> Vocabularies:
        """Each field's values."""
        with reporting_damage(self.path / _VOCABULARIES) as file:
            stored = json.loads(file.read_bytes())
            return {field.name: Vocabulary.of(stored[field.name]) for field in self.features.fields}

    def reading_conventions(self, vocabularies: Vocabularies) -> Conventions:
        """For reading a table as this run's training data was read."""
        text_fields = (field for field in self.features.fields if field.kind == "text")
        known = {field.columns[0]: vocabularies[field.name] for field in text_fields}
        return dataclasses.replace(self.conventions, vocabularies=known)

    def stay_table(self) -> pd.DataFrame:
        """The `Dataset.stay_table` of the training data."""
        return self._read_table(_STAY_TABLE)

    def target_table(self) -> pd.DataFrame:
        """The `Dataset.target_table` of the training data."""
        return self._read_table(_TARGET_TABLE)

    def epochs_done(self, fold: int | Refit) -> int:
        """The last epoch that was saved, or 0."""
        return max(checkpoints.saved_epochs(self.folder(fold)), default=0)

    def finished_folds(self) -> list[int]:
        """Those whose last epoch is saved."""
        return [fold for fold in range(FOLDS) if self.epochs_done(fold) == self.config.epochs]

    def refit(self) -> Refit:
        """The refit that the finished folds call for, whether it has been trained or not."""
        folds = self.finished_folds()
        if keeps_last_epoch(self.config):
            return Refit(tuple(folds), training_sizes(self.config).epochs)
        ranked = (self.curve(fold).sort_values(["accuracy", "mrr", "epoch"]) for fold in folds)
        best_epochs = [curve["epoch"].iloc[-1] for curve in ranked]
        return Refit(tuple(folds), round(np.mean(best_epochs)))

    def weights(self, fold: int | Refit) -> Weights:
        """The weights that a fold answers with."""
        return Weights.from_stored(self.restore(fold, "model")["model"])

    def restore(self, fold: int | Refit, *parts: str) -> dict[str, PyTree]:
        """The named parts of a fold's latest checkpoint."""
        return checkpoints.restore_latest(self.folder(fold), parts)

    def save(
        self,
        fold: int | Refit,
        parts: Mapping[str, PyTree],
        curve: pd.DataFrame,
        out_of_fold: pd.DataFrame | None = None,
    ) -> None:
        """Saves an epoch. The checkpoint goes last: once it is there, so is everything else."""
        folder = self.folder(fold)
        write_table(curve, folder / _CURVE)
        if out_of_fold is not None:
            write_table(out_of_fold, folder / _OUT_OF_FOLD)
        write_scalars(self.path / workdir.TENSORBOARD / folder.name, curve[-1:])
        checkpoints.save(folder, len(curve), parts)

    def curve(self, fold: int | Refit) -> pd.DataFrame:
        """A fold's loss and validation scores, by epoch."""
        with reporting_damage(self.folder(fold) / _CURVE) as file:
            return pd.read_csv(file, dtype=float).astype({"epoch": int})

    def out_of_fold(self, fold: int) -> pd.DataFrame:
        """The predictions and ranks for a finished fold's held-out trips."""
        with reporting_damage(self.folder(fold) / _OUT_OF_FOLD) as file:
            table = pd.read_csv(file, dtype=str, keep_default_na=False)
            if len(table) != self.data.held_out[fold]:
                raise ValueError("rows are missing")
            return table.astype(dict.fromkeys(table.filter(regex="^(stays$|rank_)").columns, int))

    @contextlib.contextmanager
    def lock(self, folds: Sequence[int | Refit]) -> Iterator[None]:
        """Keeps other commands off these folds."""
        with contextlib.ExitStack() as locks:
            for fold in folds:
                work = f"training {describe_folds([fold])} in {self.path}"
                locks.enter_context(workdir.lock(self.folder(fold), work))
            yield

    def is_locked(self, fold: int) -> bool:
        """Whether another command is training this fold."""
        try:
            with self.lock([fold]):
                return False
        except JaxtripError:
            return True

    def _read_table(self, name: str) -> pd.DataFrame:
        with (
            reporting_damage(self.path / name) as file,
            np.load(file, allow_pickle=False) as arrays,
        ):
            return pd.DataFrame(dict(arrays))

    def _write_missing_tables(self, dataset: Dataset, inherited: InheritedData | None) -> None:
        """Some may be there already, if an earlier command was killed between them."""
        if not (self.path / _VOCABULARIES).exists():
            values = {name: list(words.values) for name, words in dataset.vocabularies.items()}
            with atomic_write(self.path / _VOCABULARIES) as scratch:
                scratch.write_text(json.dumps(values))

        def write(name: str, make: Callable[[], pd.DataFrame], old: pd.DataFrame | None) -> None:
            if not (self.path / name).exists():
                columns: dict[Any, Any] = dict(pd.concat([make(), old]).items())
                with atomic_write(self.path / name) as scratch:
                    np.savez(scratch, **columns)

        write(_STAY_TABLE, dataset.stay_table, inherited.stay_table if inherited else None)
        write(_TARGET_TABLE, dataset.target_table, inherited.target_table if inherited else None)

    def _differences(self, wanted: "Workdir") -> Differences:
        changed = differences(vars(self.config), vars(wanted.config))
        changed |= differences(vars(self.schema), vars(wanted.schema))
        if self.data.init_from != wanted.data.init_from:
            changed["the hash of init_from"] = self.data.init_from, wanted.data.init_from
        # Other settings change the fingerprint and the folds too, so then only the size tells.
        if self.data != wanted.data and (not changed or self.data.stays != wanted.data.stays):
            changed["the data"] = self.data, wanted.data
        return changed


def default_path(
    label: str, dataset: Dataset, config: Config, inherited: InheritedData | None
) -> Path:
    """A name under runs/ that is the same for the same data and settings, whichever the folds."""
    changed = {name: pair[1] for name, pair in differences(vars(Config()), vars(config)).items()}
    init_from = inherited.weights_hash if inherited else None
    identity = [dataset.fingerprint, vars(dataset.stays.schema), changed, init_from]
    digest = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()
    return Path("runs", f"{label}-{config.cell}-{digest[:8]}")
