"""The trips that a run trains on: read, encoded and dealt into folds."""

import dataclasses
import functools

import numpy as np

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.progress import log
from jaxtrip.core.vocabulary import UNKNOWN
from jaxtrip.data import challenge
from jaxtrip.data.hashes import fingerprint
from jaxtrip.data.schema import BOOKINGS, Schema
from jaxtrip.data.stays import Stays, read_stays
from jaxtrip.data.tables import Source
from jaxtrip.trips.config import FOLDS
from jaxtrip.trips.features import FeatureSet, Vocabularies, features_for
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


def load_dataset(data: Source, seed: int, schema: Schema | None = None) -> Dataset:
    """From a folder, the visible part of each test trip joins the training trips of every fold."""
    stays = _with_targets(read_stays(challenge.file_or_part(data, challenge.TRAIN), schema))
    if len(stays.starts) < FOLDS:
        raise JaxtripError(
            f"{FOLDS} folds need at least {FOLDS} trips of two or more stays, "
            f"and the data has {len(stays.starts)}"
        )
    folds = deal_folds(stays.lengths, seed)
    # Only the challenge's test trips conceal their targets. Any other log's would leak.
    if stays.schema == BOOKINGS and (test_file := challenge.find_part(data, challenge.TEST)):
        # Their last visible stay does not end the trip, so they would distort validation.
        visible = _with_targets(read_stays(test_file, stays.schema))
        stays = stays.followed_by(visible)
        folds = np.pad(folds, (0, len(visible.starts)), constant_values=NEVER_HELD_OUT)
    features = features_for(stays.schema)
    vocabularies = features.fit(stays)
    codes = features.encode(stays, vocabularies)
    return Dataset(stays, features, vocabularies, codes, folds)


def _with_targets(stays: Stays) -> Stays:
    visible = stays.select(~stays.concealed)
    kept = visible.select(visible.lengths[visible.trip_of_row] > 1)
    if lone := len(stays.starts) - len(kept.starts):
        log.info("set aside %s trips with fewer than two stays", f"{lone:,}")
    return kept
