"""The trips that a run trains on: read, encoded and assigned to folds."""

import dataclasses
import functools

import numpy as np
import pandas as pd

from jaxtrip.core.progress import log, report_count
from jaxtrip.core.vocabulary import UNKNOWN
from jaxtrip.data import challenge
from jaxtrip.data.io.options import Conventions
from jaxtrip.data.io.tables import Source
from jaxtrip.data.schema import BOOKINGS, BOOKINGS_WITH_USERS, SESSIONS, Schema
from jaxtrip.data.stays import Stays, read_stays
from jaxtrip.trips.config import Config
from jaxtrip.trips.inputs.encoding import (
    BLANK,
    EncodedStays,
    Vocabularies,
    encode,
    fit_vocabularies,
)
from jaxtrip.trips.inputs.features import FeatureSet, features_for
from jaxtrip.trips.inputs.folds import assign_folds
from jaxtrip.trips.inputs.implied import column_of, with_implied_fields


@dataclasses.dataclass(frozen=True, eq=False)
class Dataset:
    """Stays with their codes and folds. None is concealed, and every trip has at least two."""

    stays: Stays
    features: FeatureSet
    vocabularies: Vocabularies
    codes: np.ndarray
    """[stay + 1, field], as `encode` gives them."""
    folds: np.ndarray
    """The fold that holds each trip out."""

    @property
    def items(self) -> np.ndarray:
        """The code of each stay's item."""
        return self.codes[:BLANK, 0]

    @property
    def encoded(self) -> EncodedStays:
        """The codes, as a `Scorer` takes them."""
        return {self.features: self.codes}

    @property
    def sizes(self) -> tuple[int, ...]:
        """The number of codes of each field."""
        return tuple(len(self.vocabularies[field.name]) for field in self.features.fields)

    @functools.cached_property
    def fold_of_row(self) -> np.ndarray:
        """The fold that holds each stay out."""
        return self.folds[self.stays.trip_of_row]

    @functools.cached_property
    def moves(self) -> np.ndarray:
        """The rows that another stay of their trip follows. Each has one target."""
        return np.flatnonzero(self.stays.positions > 0) - 1

    def counts(self, fold: int) -> dict[str, np.ndarray]:
        """How often the fold's training trips hold each code of each field."""
        trained, counts = self.codes[:BLANK][self.fold_of_row != fold], {}
        for field, codes, size in zip(self.features.fields, trained.T, self.sizes, strict=True):
            counts[field.name] = np.bincount(codes, minlength=size).astype(np.int32)
            counts[field.name][UNKNOWN] = 0
        return counts

    def stay_table(self) -> pd.DataFrame:
        """Each stay's fold, position, item, region and implied fields. Counts follow from it."""
        features, codes = self.features, self.codes[:BLANK]
        return pd.DataFrame(
            {
                "fold": self.fold_of_row,
                "position": self.stays.positions.astype(np.int32),
                "item": self.items,
                "region": features.regions(codes),
                **{column_of(features, n): codes[:, features.index(n)] for n in features.implied},
            }
        )


def load_dataset(
    data: Source,
    config: Config,
    schema: Schema | None = None,
    conventions: Conventions | None = None,
    known: Vocabularies | None = None,
) -> Dataset:
    """Reads the training trips. Values that are `known` keep their codes.

    From a challenge folder, the visible part of each test trip joins every fold's training trips.
    """
    usual = [BOOKINGS_WITH_USERS if config.earlier_trips else BOOKINGS, SESSIONS]
    whole = read_stays(challenge.file_or_part(data, challenge.TRAIN), schema or usual, conventions)
    log.info("%s", whole.reading)
    report_count(whole.concealed.sum(), "set aside %s concealed stays")
    train_rows = len(whole)
    # Only the challenge's test trips conceal their targets. Any other log's would leak, and under
    # a split by time so would these.
    may_add_test = whole.schema.is_bookings and config.split == "folds"
    if may_add_test and (test_file := challenge.find_part(data, challenge.TEST)):
        whole = whole.followed_by(read_stays(test_file, whole.schema, whole.conventions()))
    has_target = np.add.reduceat(~whole.concealed, whole.starts, dtype=np.int32) >= 2
    report_count(np.count_nonzero(~has_target), "set aside %s trips with fewer than two stays")
    kept = ~whole.concealed & np.repeat(has_target, whole.lengths)
    stays = whole.select(kept)
    # A test trip's last visible stay does not end it, so it would distort validation.
    is_train_trip = whole.starts < train_rows
    folds = assign_folds(stays, is_train_trip[has_target], config)
    features = features_for(stays.schema, config)
    vocabularies = fit_vocabularies(features, stays, known)
    # The whole table is encoded, because a stay's features may depend on one that is not kept.
    codes = encode(features, whole, vocabularies, kept)
    if not stays.schema.is_bookings:
        features = with_implied_fields(features, codes[:BLANK])
    return Dataset(stays, features, vocabularies, codes, folds)
