"""A run of trips on disk. docs/workdir.md describes the files."""

import contextlib
import dataclasses
import hashlib
import io
import json
import re
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import PyTree

from jaxtrip.core.errors import DamageError
from jaxtrip.core.files import PathLike, atomic_write
from jaxtrip.core.numerics.plan import Plan
from jaxtrip.core.progress import log
from jaxtrip.core.runs import checkpoints, locks, workdir
from jaxtrip.core.runs.arrays import read_arrays, write_arrays
from jaxtrip.core.runs.tensorboard import write_scalars
from jaxtrip.core.runs.workdir import LOG, RUN, is_damaged, reporting_damage, with_tuples
from jaxtrip.core.settings import Differences, differences
from jaxtrip.core.vocabulary import UNKNOWN, Vocabulary
from jaxtrip.data.io.options import Conventions
from jaxtrip.data.io.writing import write_table
from jaxtrip.data.places import Places
from jaxtrip.data.recognition.trace import Trace
from jaxtrip.data.schema import Schema
from jaxtrip.data.synthetic.signatures import are_generated_bookings
from jaxtrip.trips.config import FOLDS, Config, keeps_last_epoch, training_sizes
from jaxtrip.trips.inputs.dataset import Dataset
from jaxtrip.trips.inputs.encoding import Vocabularies
from jaxtrip.trips.inputs.features import ITEM, FeatureSet, Field
from jaxtrip.trips.inputs.folds import Refit, describe_folds
from jaxtrip.trips.inputs.implied import column_of
from jaxtrip.trips.model.weights import Weights
from jaxtrip.trips.reranking.counts import CountTables
from jaxtrip.trips.reranking.pruned import PrunedCounts

_VOCABULARIES, _STAY_TABLE, _TRACE = "vocabularies.json", "routes.npz", "trace.npz"
_PLACES, _FORMAT_1_HASHES = "places.parquet", "targets.npz"
_FOLDS, _CURVE, _OUT_OF_FOLD, _COUNTS = "folds", "curve.csv", "out_of_fold.csv", "counts.npz"
_PLANS, _FACTS = "plan.json", "facts.parquet"
_MAY_CHANGE = ("epochs", "patience")
"""The settings that a later command may give another value."""
_REMEDY = ". Run the same training command again to mend it"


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
    places: str | None = None
    """The fingerprint of its places, if it has any."""

    def __str__(self) -> str:
        return f"{self.trips:,} trips, {self.stays:,} stays, hash {self.fingerprint[:8]}"


@dataclasses.dataclass(frozen=True, eq=False)
class TrainingRows:
    """By which the stays that a run has seen are recognised."""

    trace: Trace
    """A row for each of the stay table. It is blank for those that came from a run of format 1."""
    folds: np.ndarray
    format_1_hashes: pd.DataFrame | None = None
    """In their place: each such target's fold and two hashes."""


@dataclasses.dataclass(frozen=True, eq=False)
class InheritedData:
    """What a warm start keeps of the earlier run's trips that the new data lacks."""

    weights_hash: str
    stay_table: pd.DataFrame
    rows: TrainingRows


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
            fingerprint=dataset.stays.fingerprint,
            trips=len(dataset.stays.starts),
            stays=len(dataset.stays),
            held_out=tuple(np.bincount(dataset.folds, minlength=FOLDS)[:FOLDS].tolist()),
            init_from=inherited.weights_hash if inherited else None,
            places=dataset.places.fingerprint if dataset.places else None,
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
        with locks.lock(path, None):  # It waits: other folds' commands may start too.
            earlier = cls.open(path) if (path / RUN).exists() else None
            if earlier and earlier.config != config and not earlier._differences(run):
                for fold in earlier.finished_folds():  # They stay so, until they are trained on.
                    earlier._mark_finished(fold, earlier._ending(fold))
            workdir.prepare(
                path,
                "trips",
                description,
                reserved_names=(
                    _VOCABULARIES,
                    _STAY_TABLE,
                    _TRACE,
                    _PLACES,
                    _FACTS,
                    _FORMAT_1_HASHES,
                    _PLANS,
                    _FOLDS,
                ),
                compare=lambda _: cls.open(path)._differences(run),
            )
            run._mend_tables(dataset, inherited)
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
        with reporting_damage(self.path / _VOCABULARIES, _REMEDY) as file:
            stored = json.loads(file.read_bytes())
            return {field.name: Vocabulary.of(stored[field.name]) for field in self.features.fields}

    def reading_conventions(self, vocabularies: Vocabularies) -> Conventions:
        """For reading a table as this run's training data was read."""
        text_fields = (field for field in self.features.fields if field.kind == "text")
        known = {field.columns[0]: vocabularies[field.name] for field in text_fields}
        return dataclasses.replace(self.conventions, vocabularies=known)

    def is_generated(self) -> bool:
        """Whether it was trained on bookings that jaxtrip made up."""
        known = {name: list(words.values) for name, words in self.vocabularies().items()}
        countries = known.get("hotel_country", []) + known.get("booker_country", [])
        return are_generated_bookings(countries, known.get("year", []))

    def stay_table(self) -> pd.DataFrame:
        """The `Dataset.stay_table` of the training data."""
        implied = (column_of(self.features, name) for name in self.features.implied)
        columns = dict.fromkeys(["fold", "position", "item", "region", *implied])
        with reporting_damage(self.path / _STAY_TABLE, _REMEDY) as file:
            return pd.DataFrame(read_arrays(file))[list(columns)]

    def count_tables(self, folds: Sequence[int]) -> CountTables:
        """Over the trips that any of `folds` trained on."""
        return CountTables(self.stay_table(), folds, len(self.vocabularies()[ITEM]))

    def places(self) -> Places | None:
        """Those that it was trained with, if any."""
        if self.data.places is None:
            return None
        with reporting_damage(self.path / _FACTS, _REMEDY) as file:
            facts = pd.read_parquet(io.BytesIO(file.read_bytes()))
        with reporting_damage(self.path / _PLACES, _REMEDY) as file:
            places = Places(pd.read_parquet(io.BytesIO(file.read_bytes())), facts)
            if places.fingerprint != self.data.places:
                raise ValueError("it has changed")
            return places

    def training_rows(self) -> TrainingRows:
        """Those of the training data, and of any run that this one started from."""
        folds, hashes = self.stay_table()["fold"].to_numpy(), None
        has_trace = (self.path / _TRACE).exists() or not (self.path / _FORMAT_1_HASHES).exists()
        trace = self._trace() if has_trace else Trace.blank(len(folds))
        if not trace.item.all():
            hashes = self._format_1_hashes()
        return TrainingRows(trace, folds, hashes)

    def pruned_counts(self, fold: int | Refit) -> PrunedCounts:
        """What a fold's reranker reads."""
        with reporting_damage(self.folder(fold) / _COUNTS, _REMEDY) as file:
            return PrunedCounts.from_stored(read_arrays(file))

    def save_pruned_counts(self, fold: int | Refit, counts: PrunedCounts) -> None:
        """Keeps them, so that no load has to count again."""
        write_arrays(self.folder(fold) / _COUNTS, counts.to_stored())

    def keep_plan(self, hardware: str, choose: Callable[[], Plan]) -> Plan:
        """The one that the run began with on such hardware, so that it resumes as the same run."""
        with locks.lock(self.path, None):
            plans = {}
            with contextlib.suppress(DamageError), reporting_damage(self.path / _PLANS) as file:
                plans = {name: Plan(**plan) for name, plan in json.loads(file.read_bytes()).items()}
            if hardware not in plans:
                plans[hardware] = choose()
                with atomic_write(self.path / _PLANS) as scratch:
                    scratch.write_text(json.dumps(plans, default=dataclasses.asdict) + "\n")
            return plans[hardware]

    def epochs_done(self, fold: int | Refit) -> int:
        """The last epoch that was saved, or 0."""
        return max(checkpoints.saved_epochs(self.folder(fold)), default=0)

    def finished_folds(self) -> list[int]:
        """Those whose last epoch is saved."""
        return [fold for fold in range(FOLDS) if self.is_finished(fold)]

    def is_finished(self, fold: int) -> bool:
        """Whether its latest checkpoint ended its training, which may have been early."""
        done = self.epochs_done(fold)
        return done == self.config.epochs or self._marked_ending(fold).last == done > 0

    def refit(self) -> Refit:
        """The refit that the finished folds call for, whether it has been trained or not."""
        folds = self.finished_folds()
        chosen = [self.config.refit_epochs or self._ending(fold).kept for fold in folds]
        return Refit(tuple(folds), round(np.mean(chosen)))

    def weights(self, fold: int | Refit) -> Weights:
        """The weights that a fold answers with."""
        return Weights.from_stored(self.restore(fold, "model")["model"])

    def restore(self, fold: int | Refit, *parts: str) -> dict[str, PyTree]:
        """The named parts of a fold's latest checkpoint."""
        return checkpoints.restore_latest(self.folder(fold), parts)

    def save(self, fold: int | Refit, parts: Mapping[str, PyTree], curve: pd.DataFrame) -> None:
        """Saves an epoch. The checkpoint goes last: once it is there, so is the curve."""
        self.save_curve(fold, curve, new_epochs=len(curve) - self.epochs_done(fold))
        checkpoints.save(self.folder(fold), len(curve), parts)

    def save_fold(
        self, fold: int, parts: Mapping[str, PyTree], curve: pd.DataFrame, is_last: bool
    ) -> None:
        """`save` of a fold's epoch. What followed from an earlier end of the fold is dropped."""
        if self.is_finished(fold):
            self.reopen(fold)
        self._mark_finished(fold, _Ending.of(curve, self.config) if is_last else None)
        self.save(fold, parts, curve)

    def reopen(self, fold: int) -> None:
        """Deletes a finished fold's out-of-fold scores and its refits, before it goes on."""
        for refit in (self.path / _FOLDS).glob(f"refit-*{fold}*"):
            log.info("fold %d goes on, so %s is outdated and is deleted", fold, refit.name)
            with locks.lock(refit, f"training the refit in {self.path}"):
                checkpoints.discard_after(refit, 0)
            for folder in (refit, self.path / workdir.TENSORBOARD / refit.name):
                shutil.rmtree(folder, ignore_errors=True)
        (self.folder(fold) / _OUT_OF_FOLD).unlink(missing_ok=True)

    def save_curve(self, fold: int | Refit, curve: pd.DataFrame, new_epochs: int) -> None:
        """Writes the whole curve as a table, and its `new_epochs` for TensorBoard."""
        write_table(curve, self.folder(fold) / _CURVE)
        write_scalars(self.tensorboard_folder(fold), curve.tail(new_epochs))

    def tensorboard_folder(self, fold: int | Refit) -> Path:
        """Where a fold's event files are."""
        return self.path / workdir.TENSORBOARD / self.folder(fold).name

    def curve(self, fold: int | Refit) -> pd.DataFrame:
        """A fold's loss and validation scores, by epoch."""
        epochs = self.epochs_done(fold)
        with reporting_damage(self.folder(fold) / _CURVE, _REMEDY) as file:
            return _read_csv(file, epochs).astype(float).astype({"epoch": int})

    def has_out_of_fold(self, fold: int) -> bool:
        """It is written after a fold's last checkpoint, so that a failure in it loses no epoch."""
        return (self.folder(fold) / _OUT_OF_FOLD).exists()

    def out_of_fold(self, fold: int) -> pd.DataFrame:
        """The predictions and ranks for a finished fold's held-out trips."""
        with reporting_damage(self.folder(fold) / _OUT_OF_FOLD, _REMEDY) as file:
            table = _read_csv(file, self.data.held_out[fold])
            return table.astype(dict.fromkeys(table.filter(regex="^(stays$|rank_)").columns, int))

    def save_out_of_fold(self, fold: int, table: pd.DataFrame) -> None:
        """Writes what `out_of_fold` reads."""
        write_table(table, self.folder(fold) / _OUT_OF_FOLD)

    @contextlib.contextmanager
    def lock(self, folds: Sequence[int | Refit]) -> Iterator[None]:
        """Keeps other commands off these folds."""
        with contextlib.ExitStack() as held:
            for fold in folds:
                work = f"training {describe_folds([fold])} in {self.path}"
                held.enter_context(locks.lock(self.folder(fold), work))
            yield

    def is_locked(self, fold: int) -> bool:
        """Whether a command is training this fold."""
        return locks.is_locked(self.folder(fold))

    def _ending(self, fold: int) -> "_Ending":
        """Of a finished fold. One of format 1 has no mark."""
        marked, done = self._marked_ending(fold), self.epochs_done(fold)
        if marked.last == done:
            return marked
        if keeps_last_epoch(self.config):
            return _Ending(done, done)
        return _Ending.of(self.curve(fold), self.config)

    def _marked_ending(self, fold: int) -> "_Ending":
        names = " ".join(path.name for path in self.folder(fold).glob("finished-*"))
        mark = re.search(r"finished-(\d+)-kept-(\d+)", names)
        return _Ending(*map(int, mark.groups())) if mark else _Ending(0, 0)

    def _mark_finished(self, fold: int, ending: "_Ending | None") -> None:
        if ending == self._marked_ending(fold):
            return
        for mark in self.folder(fold).glob("finished-*"):
            mark.unlink()
        if ending:
            (self.folder(fold) / f"finished-{ending.last}-kept-{ending.kept}").touch()

    def _trace(self) -> Trace:
        with reporting_damage(self.path / _TRACE, _REMEDY) as file:
            return Trace.from_stored(read_arrays(file))

    def _format_1_hashes(self) -> pd.DataFrame:
        with reporting_damage(self.path / _FORMAT_1_HASHES, _REMEDY) as file:
            return pd.DataFrame(read_arrays(file))

    def _mend_tables(self, dataset: Dataset, inherited: InheritedData | None) -> None:
        """Writes each file that follows from the data, unless it is there and whole."""
        lacking = []
        if is_damaged(self.vocabularies):
            lacking.append(_VOCABULARIES)
            values = {name: list(words.values) for name, words in dataset.vocabularies.items()}
            with atomic_write(self.path / _VOCABULARIES) as scratch:
                scratch.write_text(json.dumps(values))
        if dataset.places and is_damaged(self.places):
            lacking += [_PLACES, _FACTS]
            with atomic_write(self.path / _PLACES) as scratch:
                dataset.places.frame.to_parquet(scratch)
        if dataset.places:  # They may have changed, since the fingerprint covers only the model's.
            with atomic_write(self.path / _FACTS) as scratch:
                dataset.places.facts.to_parquet(scratch)
        # The trace has a row for each of the stay table, so they are written together.
        if is_damaged(self.stay_table) or is_damaged(self._trace):
            lacking += [_STAY_TABLE, _TRACE]
            stays, trace = dataset.stay_table(), Trace.of_stays(dataset.stays)
            if inherited:
                earlier = inherited.stay_table.reindex(columns=stays.columns, fill_value=UNKNOWN)
                stays = pd.concat([stays, earlier.astype(stays.dtypes)])
                trace = trace.followed_by(inherited.rows.trace)
            write_arrays(self.path / _STAY_TABLE, {str(n): stays[n] for n in stays})
            write_arrays(self.path / _TRACE, trace.to_stored())
        hashes = inherited.rows.format_1_hashes if inherited else None
        if hashes is not None and is_damaged(self._format_1_hashes):
            lacking.append(_FORMAT_1_HASHES)
            write_arrays(self.path / _FORMAT_1_HASHES, {str(n): hashes[n] for n in hashes})
        if lacking and any(self.epochs_done(fold) for fold in range(FOLDS)):
            log.info("wrote %s again from the data", " and ".join(lacking))

    def _differences(self, wanted: "Workdir") -> Differences:
        changed = differences(dataclasses.asdict(self.config), dataclasses.asdict(wanted.config))
        changed = {name: pair for name, pair in changed.items() if name not in _MAY_CHANGE}
        # An unfinished fold needs one more epoch, to end with.
        least = max(self.epochs_done(fold) + (not self.is_finished(fold)) for fold in range(FOLDS))
        if training_sizes(wanted.config).epochs < least:
            changed["epochs"] = self.config.epochs, wanted.config.epochs
        changed |= differences(vars(self.schema), vars(wanted.schema))
        if self.data.init_from != wanted.data.init_from:
            changed["the hash of init_from"] = self.data.init_from, wanted.data.init_from
        if self.data.places != wanted.data.places:
            changed["the hash of the places"] = self.data.places, wanted.data.places
        # Other settings change the fingerprint and the folds too, so then only the size tells.
        if self.data != wanted.data and (not changed or self.data.stays != wanted.data.stays):
            changed["the data"] = self.data, wanted.data
        return changed


class _Ending(NamedTuple):
    """A fold's last epoch, and the one whose weights it answers with."""

    last: int
    kept: int

    @classmethod
    def of(cls, curve: pd.DataFrame, config: Config) -> "_Ending":
        best = curve.sort_values(["accuracy", "mrr", "epoch"])["epoch"].iloc[-1]
        return cls(len(curve), len(curve) if keeps_last_epoch(config) else int(best))


def _read_csv(file: Path, rows: int) -> pd.DataFrame:
    """As text. A file that was cut lacks rows, or the end of its last."""
    content = file.read_bytes()
    table = pd.read_csv(io.BytesIO(content), dtype=str, keep_default_na=False)
    if len(table) < rows or not content.endswith(b"\n"):
        raise ValueError("it is cut short")
    return table


def default_path(
    label: str, dataset: Dataset, config: Config, inherited: InheritedData | None
) -> Path:
    """A name under runs/ that is the same for the same data and settings, whichever the folds."""
    pairs = differences(dataclasses.asdict(Config()), dataclasses.asdict(config))
    changed = {name: value for name, (_, value) in pairs.items()}
    init_from = inherited.weights_hash if inherited else None
    identity = [dataset.stays.fingerprint, vars(dataset.stays.schema), changed, init_from]
    identity += [dataset.places.fingerprint] if dataset.places else []
    digest = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()
    return Path("runs", f"{label}-{config.cell}-{digest[:8]}")
