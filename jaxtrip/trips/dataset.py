"""The trips that a run trains on: read, encoded and dealt into folds."""

import dataclasses
import functools

import jax
import numpy as np
import pandas as pd
from jaxtyping import PyTree

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.progress import note
from jaxtrip.core.vocabulary import UNKNOWN
from jaxtrip.data import challenge
from jaxtrip.data.hashes import fingerprint
from jaxtrip.data.schema import BOOKINGS_WITH_USERS, Schema
from jaxtrip.data.stays import Stays, read_stays
from jaxtrip.data.tables import Source
from jaxtrip.trips.config import FOLDS, Config
from jaxtrip.trips.features import Coded, FeatureSet, Vocabularies, features_for
from jaxtrip.trips.folds import NEVER_HELD_OUT, deal_folds

_SECONDS_SINCE_1973 = 1e8


@dataclasses.dataclass(frozen=True, eq=False)
class Legacy:
    """What an earlier run leaves to one that goes on from it."""

    weights: list[PyTree]
    routes: pd.DataFrame
    targets: pd.DataFrame
    """Like `routes`, of the trips that the new data lacks."""
    digest: str

    def weights_for(self, fold: int) -> PyTree:
        return self.weights[fold % len(self.weights)]

    def start(self, fold: int, fresh: PyTree) -> PyTree:
        """The earlier params, with `fresh` ones for new rows and columns."""

        def grown(new: np.ndarray, old: np.ndarray) -> np.ndarray:
            new = np.array(new)
            new[tuple(map(slice, old.shape))] = old
            return new

        return jax.tree.map(grown, fresh, self.weights_for(fold)["params"])


@dataclasses.dataclass(frozen=True, eq=False)
class Dataset:
    stays: Stays
    """No stay is concealed, and every trip has at least two."""
    features: FeatureSet
    vocabularies: Vocabularies
    codes: np.ndarray
    folds: np.ndarray
    """The fold that holds each trip out."""
    legacy: Legacy | None = None

    @property
    def items(self) -> np.ndarray:
        return self.codes[:-1, 0]

    @property
    def coded(self) -> Coded:
        return {self.features: self.codes}

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(len(self.vocabularies[field.name]) for field in self.features.fields)

    @functools.cached_property
    def fold_of_row(self) -> np.ndarray:
        return self.folds[self.stays.trip_of_row]

    @functools.cached_property
    def moves(self) -> np.ndarray:
        """The rows that another stay of their trip follows."""
        return np.flatnonzero(self.stays.positions > 0) - 1

    @functools.cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.stays)

    def counts(self, fold: int) -> dict[str, np.ndarray]:
        """How often the fold's training trips hold each code of each field."""
        trained, counts = self.codes[:-1][self.fold_of_row != fold], {}
        for field, codes, size in zip(self.features.fields, trained.T, self.sizes, strict=True):
            counts[field.name] = np.bincount(codes, minlength=size).astype(np.int32)
            counts[field.name][UNKNOWN] = 0
            if self.legacy:
                old = self.legacy.weights_for(fold)["counts"][field.name]
                counts[field.name][: len(old)] = np.maximum(counts[field.name][: len(old)], old)
        return counts


def load_dataset(
    data: Source, config: Config, schema: Schema | None = None, known: Vocabularies | None = None
) -> Dataset:
    """From a folder, the visible part of each test trip joins the training trips of every fold.

    Values that are `known` keep their rows.
    """
    schema = schema or (BOOKINGS_WITH_USERS if config.earlier_trips else None)
    whole = read_stays(challenge.file_or_part(data, challenge.TRAIN), schema)
    own_rows = len(whole)
    # Only the challenge's test trips conceal their targets. Any other log's would leak, and under
    # a split by time so would these.
    joins_in = whole.schema.is_bookings and config.split == "folds"
    if joins_in and (test_file := challenge.find_part(data, challenge.TEST)):
        whole = whole.followed_by(read_stays(test_file, whole.schema))
    visible = np.bincount(whole.trip_of_row, ~whole.concealed)
    note(np.count_nonzero(visible < 2), "set aside %s trips with fewer than two stays")
    kept = ~whole.concealed & (visible >= 2)[whole.trip_of_row]
    stays = whole.select(kept)
    # A test trip's last visible stay does not end it, so it would distort validation.
    folds = deal(stays, (whole.starts < own_rows)[visible >= 2], config)
    features = features_for(stays.schema, config)
    vocabularies = features.fit(stays, known)
    codes = features.encode(whole, vocabularies)[np.append(kept, True)]
    return Dataset(stays, features, vocabularies, codes, folds)


def deal(stays: Stays, usable: np.ndarray, config: Config, which: str = "") -> np.ndarray:
    """Each trip's fold. Only the `usable` ones are ever held out."""
    if usable.sum() < FOLDS:
        raise JaxtripError(
            f"validation needs at least {FOLDS} {which}trips of two or more stays, "
            f"and the data has {usable.sum()}"
        )
    folds, trips = np.full(len(usable), NEVER_HELD_OUT, np.int8), np.flatnonzero(usable)
    if config.split == "folds":
        folds[trips] = deal_folds(stays.lengths[trips], config.seed)
    else:
        by_time = trips[np.argsort(_last_moments(stays)[trips], kind="stable")]
        folds[by_time[-(len(trips) // FOLDS) :]] = 0
    return folds


def _last_moments(stays: Stays) -> np.ndarray:
    for name in (*stays.order_columns, *stays.schema.dates):
        moments = stays.frame[name].groupby(stays.trip_of_row).max()
        is_time = moments.dtype.kind == "M" or moments.min() > _SECONDS_SINCE_1973
        if is_time and moments.notna().all():
            return moments.to_numpy()
    raise JaxtripError("a split by time needs times: name them with --order_column or --dates")
