"""The trips that a run trains on: read, encoded and dealt into folds."""

import dataclasses
import functools

import numpy as np

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.progress import log
from jaxtrip.core.vocabulary import UNKNOWN
from jaxtrip.data import challenge
from jaxtrip.data.hashes import fingerprint
from jaxtrip.data.schema import BOOKINGS_WITH_USERS, Schema
from jaxtrip.data.stays import Stays, read_stays
from jaxtrip.data.tables import Source
from jaxtrip.trips.config import FOLDS, Config
from jaxtrip.trips.features import Coded, FeatureSet, Vocabularies, features_for
from jaxtrip.trips.folds import NEVER_HELD_OUT, deal_folds


@dataclasses.dataclass(frozen=True, eq=False)
class Dataset:
    stays: Stays
    """No stay is concealed, and every trip has at least two."""
    features: FeatureSet
    vocabularies: Vocabularies
    codes: np.ndarray
    folds: np.ndarray
    """The fold that holds each trip out."""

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
        return fingerprint(self.stays, self.folds == NEVER_HELD_OUT)

    def counts(self, fold: int) -> dict[str, np.ndarray]:
        """How often the fold's training trips hold each code of each field."""
        trained, counts = self.codes[:-1][self.fold_of_row != fold], {}
        for field, codes, size in zip(self.features.fields, trained.T, self.sizes, strict=True):
            counts[field.name] = np.bincount(codes, minlength=size).astype(np.int32)
            counts[field.name][UNKNOWN] = 0
        return counts


def load_dataset(data: Source, config: Config, schema: Schema | None = None) -> Dataset:
    """From a folder, the visible part of each test trip joins the training trips of every fold."""
    schema = schema or (BOOKINGS_WITH_USERS if config.earlier_trips else None)
    whole = read_stays(challenge.file_or_part(data, challenge.TRAIN), schema)
    own_rows = len(whole)
    # Only the challenge's test trips conceal their targets. Any other log's would leak.
    if whole.schema.is_bookings and (test_file := challenge.find_part(data, challenge.TEST)):
        whole = whole.followed_by(read_stays(test_file, whole.schema))
    visible = np.bincount(whole.trip_of_row, ~whole.concealed)
    if lone := np.count_nonzero(visible < 2):
        log.info("set aside %s trips with fewer than two stays", f"{lone:,}")
    kept = ~whole.concealed & (visible >= 2)[whole.trip_of_row]
    stays = whole.select(kept)
    # A test trip's last visible stay does not end it, so it would distort validation.
    validated = np.count_nonzero(visible[whole.starts < own_rows] >= 2)
    if validated < FOLDS:
        raise JaxtripError(
            f"{FOLDS} folds need at least {FOLDS} trips of two or more stays, "
            f"and the data has {validated}"
        )
    folds = np.full(len(stays.starts), NEVER_HELD_OUT, np.int8)
    folds[:validated] = deal_folds(stays.lengths[:validated], config.seed)
    features = features_for(stays.schema, config)
    vocabularies = features.fit(stays)
    codes = features.encode(whole, vocabularies)[np.append(kept, True)]
    return Dataset(stays, features, vocabularies, codes, folds)
