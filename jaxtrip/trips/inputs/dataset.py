"""The trips that a run trains on: read, encoded and assigned to folds."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxtrip.core.progress import log, report_count
from jaxtrip.core.vocabulary import UNKNOWN
from jaxtrip.data import challenge
from jaxtrip.data.io.options import Conventions
from jaxtrip.data.io.tables import Source
from jaxtrip.data.places import Places
from jaxtrip.data.schema import Columns, Schema
from jaxtrip.data.stays import Stays, read_stays
from jaxtrip.trips.config import Config
from jaxtrip.trips.inputs.encoding import BLANK, Vocabularies, encode, fit_vocabularies
from jaxtrip.trips.inputs.features import ITEM, FeatureSet, features_for
from jaxtrip.trips.inputs.folds import assign_folds
from jaxtrip.trips.inputs.histories import Histories
from jaxtrip.trips.inputs.implied import column_of, with_implied_fields
from jaxtrip.trips.inputs.places import PlaceTable


class EncodedStays(NamedTuple):
    """One table of stays, as a `Scorer` takes it."""

    codes: Mapping[FeatureSet, np.ndarray]
    """As each of an ensemble's feature sets encodes it."""
    histories: Histories | None = None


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
    histories: Histories | None = None
    places: Places | None = None
    place_table: PlaceTable | None = None

    @property
    def items(self) -> np.ndarray:
        """The code of each stay's item."""
        return self.codes[:BLANK, 0]

    @property
    def encoded(self) -> EncodedStays:
        """The codes, as a `Scorer` takes them."""
        return EncodedStays({self.features: self.codes}, self.histories)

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


def load_dataset(data: Source, config: Config, columns: Columns | None = None) -> Dataset:
    """Reads the training trips, and makes them a dataset."""
    return make_dataset(read_training(data, columns), data, config)


def read_training(
    data: Source, columns: Columns | Schema | None, conventions: Conventions | None = None
) -> Stays:
    """The table, or the training file of the challenge's folder."""
    return read_stays(challenge.file_or_part(data, challenge.TRAIN), columns, conventions)


def make_dataset(
    whole: Stays,
    data: Source,
    config: Config,
    places: Places | None = None,
    features: FeatureSet | None = None,
    known: Vocabularies | None = None,
) -> Dataset:
    """From the stays of `data`. A stored run's `features` are kept, and so are `known` codes.

    From a challenge folder, the visible part of each test trip joins every fold's training trips.
    """
    log.info("%s", whole.reading)
    report_count(whole.concealed.sum(), "set aside %s concealed stays")
    train_rows = len(whole)
    # Only the challenge's test trips conceal their targets. Any other log's would leak, and under
    # a split by time so would these.
    may_add_test = whole.schema.is_challenge and config.split != "time"
    if may_add_test and (test_file := challenge.find_part(data, challenge.TEST)):
        whole = whole.followed_by(read_stays(test_file, whole.schema, whole.conventions()))
    has_target = np.add.reduceat(~whole.concealed, whole.starts, dtype=np.int32) >= 2
    use = ", except as their users' history" if whole.schema.user and config.count_prior else ""
    report_count(
        np.count_nonzero(~has_target), f"set aside %s trips with fewer than two stays{use}"
    )
    kept = ~whole.concealed & np.repeat(has_target, whole.lengths)
    stays = whole.select(kept)
    # A test trip's last visible stay does not end it, so it would distort validation.
    is_train_trip = whole.starts < train_rows
    folds = assign_folds(stays, is_train_trip[has_target], config)
    is_new = features is None
    features = features or features_for(stays.schema, config, whole.instants is not None, places)
    vocabularies = fit_vocabularies(features, stays, known, places)
    table = PlaceTable.of(places, features, vocabularies) if places else None
    # The whole table is encoded, because a stay's features may depend on one that is not kept.
    codes = encode(features, whole, vocabularies, kept, table.categories if table else None)
    if is_new and not stays.schema.is_challenge:
        features = with_implied_fields(features, codes[:BLANK])
    histories = None
    if features.knows_traveller:
        histories = Histories.of(whole, vocabularies[ITEM].encode(whole.items)).select(kept)
    return Dataset(stays, features, vocabularies, codes, folds, histories, places, table)
