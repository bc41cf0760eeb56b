"""Answers for a whole table of trips, under the user's ids."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import pandas as pd

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.numerics.sparse import Runs
from jaxtrip.core.progress import Progress, log, report_count
from jaxtrip.core.unknown import (
    GivenColumn,
    count_sessions_without_item,
    count_unknown,
    require_known_item,
)
from jaxtrip.core.vocabulary import UNKNOWN
from jaxtrip.data import challenge
from jaxtrip.data.io.cells import as_in_frame
from jaxtrip.data.io.options import Conventions
from jaxtrip.data.io.tables import Source
from jaxtrip.data.rules.allowed import Allowed, Rules
from jaxtrip.data.rules.candidates import Ids, read_candidates, read_ids
from jaxtrip.data.stays import USER, Stays, read_stays
from jaxtrip.trips.inference.answering import Question
from jaxtrip.trips.inference.beam import Paths
from jaxtrip.trips.inference.catalogue import ItemCatalogue
from jaxtrip.trips.inference.ensemble import Ensemble
from jaxtrip.trips.inference.planning import Planner, Search
from jaxtrip.trips.inference.scoring import Scorer
from jaxtrip.trips.inputs.dataset import EncodedStays
from jaxtrip.trips.inputs.encoding import BLANK
from jaxtrip.trips.inputs.histories import Histories
from jaxtrip.trips.inputs.prefixes import Prefixes, is_users_latest, open_prefixes

MAX_PROBABILITIES = 500_000_000


@dataclasses.dataclass(frozen=True, eq=False)
class _OpenTrips:
    """The trips of a table that are to be answered."""

    stays: Stays
    encoded: EncodedStays
    prefixes: Prefixes
    ids: pd.Index
    """As the answer spells them, and likewise every item's but the unknown one's."""
    item_ids: pd.Index
    unknown: dict[str, int]


class TableScorer:
    """What is behind `recommend`, `probabilities` and `plan`. `evaluate` reads with it too."""

    def __init__(
        self,
        ensembles: Sequence[Ensemble],
        conventions: Conventions,
        scorer: Scorer,
        catalogue: ItemCatalogue,
    ) -> None:
        self.ensembles, self.scorer, self.planner = ensembles, scorer, Planner(ensembles, scorer)
        self._conventions, self._catalogue = conventions, catalogue
        self._run = ensembles[0].workdir

    def read(self, data: Source) -> Stays:
        """As the training data was read."""
        source = challenge.file_or_part(data, challenge.TEST)
        return read_stays(source, self._run.schema, self._conventions)

    def encode(self, stays: Stays, prefixes: Prefixes) -> EncodedStays:
        """For each of the ensembles."""
        distinct = {group.workdir.features: group for group in self.ensembles}
        codes = {features: group.encode(stays, prefixes) for features, group in distinct.items()}
        if not any(features.knows_traveller for features in codes):
            return EncodedStays(codes)
        return EncodedStays(codes, Histories.of(stays, codes[self._run.features][:BLANK, 0]))

    def count_unknown(self, stays: Stays, truth: pd.Series | None = None) -> dict[str, int]:
        """By column. It is an error if no item is known."""
        known, item = self._conventions.vocabularies, stays.schema.item
        columns = {name: GivenColumn(stays.frame[name], known[name]) for name in known}
        require_known_item(item, columns[item])
        if truth is not None:
            columns[f"{item} of the truth"] = GivenColumn(truth, known[item])
        counts = count_unknown(columns)
        return counts | count_sessions_without_item(columns[item], stays.trip_of_row)

    def recommend(self, data: Source, k: int, latest: bool, rules: Rules) -> pd.DataFrame:
        """`Recommender.recommend`"""
        trips = self._open(data, latest, rules)
        allowed = self._allowed(trips, rules) if rules else None
        with Progress("scoring", len(trips.ids)) as progress:
            top = self.scorer.rank(
                trips.encoded, trips.prefixes, k, progress.advance, None, allowed
            )
        rows, places = np.nonzero(top.items != UNKNOWN)
        items = {self._run.schema.headers[1]: top.items[rows, places]}
        return self._lists(trips, k, rows, places, items, top.probabilities[rows, places])

    def plan(self, data: Source, latest: bool, rules: Rules, search: Search) -> pd.DataFrame:
        """`Recommender.plan`. The `rules` are without `exclude_current`."""
        trips = self._open(data, latest, rules)
        allowed = self._allowed(trips, rules)
        with Progress("planning", len(trips.ids)) as progress:
            paths = self.planner.plan(
                trips.encoded, trips.prefixes, allowed, search, progress.advance
            )
        stops = self._stops(paths)
        return self._lists(trips, search.k, paths.trips, paths.ranks, stops, paths.probabilities)

    def plan_one(self, question: Question, search: Search) -> pd.DataFrame:
        """`plan` of a request."""
        paths, decode = self.planner.plan_one(question, search), self._catalogue.vocabulary.decode
        stops = {name: decode(items) for name, items in self._stops(paths).items()}
        table = pd.DataFrame({"rank": paths.ranks + 1, **stops, "probability": paths.probabilities})
        table.attrs = {"unknown": question.request.unknown, "ignored": question.request.ignored}
        for name, values in table.attrs.items():
            if values:
                log.info("%s: %s", name, values)
        return table

    def probabilities(self, data: Source, items: Ids | None, latest: bool) -> pd.DataFrame:
        """`Recommender.probabilities`"""
        trips, vocabulary = self._open(data, latest), self._catalogue.vocabulary
        if items is None:
            codes = np.flatnonzero(self.scorer.is_offered)
            columns = trips.item_ids[codes - 1]
        else:
            ids = pd.Series(read_ids(items, vocabulary, "items"), dtype=object)
            trips.unknown.update(self._count_unknown_ids("items", ids))
            codes = vocabulary.encode(ids)
            columns = pd.Index([*items] if len(items) == len(ids) else ids)
        if len(trips.ids) * len(codes) > MAX_PROBABILITIES:
            raise JaxtripError(
                f"{len(trips.ids):,} trips by {len(codes):,} items is past the limit of "
                f"{MAX_PROBABILITIES:,} probabilities: give fewer trips at a time, or some items"
            )
        with Progress("scoring", len(trips.ids)) as progress:
            found = self.scorer.probabilities(
                trips.encoded, trips.prefixes, codes, progress.advance
            )
        trip_header, item_header = self._run.schema.headers
        table = pd.DataFrame(
            found, trips.ids.rename(trip_header), columns.rename(item_header), copy=False
        )
        table.attrs["unknown"] = trips.unknown
        return table

    def _stops(self, paths: Paths) -> dict[str, np.ndarray]:
        item = self._run.schema.headers[1]
        return {f"{item}_{n}": items for n, items in enumerate(paths.items.T, 1)}

    def _open(self, data: Source, latest: bool, rules: Rules | None = None) -> _OpenTrips:
        for condition in rules.where if rules else ():  # A slip in one is found before any reading.
            self._catalogue.facts.passing(condition)
        stays, schema = self.read(data), self._run.schema
        prefixes, unknown = open_prefixes(stays), self.count_unknown(stays)
        chosen = is_users_latest(stays) if latest else np.s_[:]
        ids = stays.trip_ids[chosen]
        return _OpenTrips(
            stays,
            self.encode(stays, prefixes),
            prefixes[chosen],
            ids if schema.gap else as_in_frame(ids, data, schema.trip),
            as_in_frame(self._catalogue.vocabulary.values, data, schema.item),
            unknown,
        )

    def _allowed(self, trips: _OpenTrips, rules: Rules) -> Allowed:
        schema, prefixes, vocabulary = self._run.schema, trips.prefixes, self._catalogue.vocabulary
        listed: np.ndarray | Runs | None = None
        if rules.candidates is not None:
            first_stays = trips.stays.frame.iloc[prefixes.first]
            sessions = dict.fromkeys([schema.trip, "session_id"], first_stays[schema.trip])
            if schema.user and USER in first_stays:
                sessions[schema.user] = first_stays[USER]
            ids, listed = read_candidates(rules.candidates, schema.item, vocabulary, sessions)
            trips.unknown.update(self._count_unknown_ids("candidates", ids))
            listed = vocabulary.encode(ids) if listed is None else listed
        items = trips.encoded.codes[self._run.features][:, 0]
        return self._catalogue.allowed(rules, Runs(items, prefixes.first, prefixes.lengths), listed)

    def _count_unknown_ids(self, name: str, ids: pd.Series) -> dict[str, int]:
        column = GivenColumn(ids, self._catalogue.vocabulary)
        require_known_item(self._run.schema.item, column, f"the {name}")
        return count_unknown({name: column})

    def _lists(
        self,
        trips: _OpenTrips,
        k: int,
        rows: np.ndarray,
        places: np.ndarray,
        items: dict[str, np.ndarray],
        probabilities: np.ndarray,
    ) -> pd.DataFrame:
        """A row for each entry of each trip's list."""
        table = pd.DataFrame(
            {self._run.schema.headers[0]: trips.ids[rows], "rank": places + 1}
            | {name: trips.item_ids[codes - 1] for name, codes in items.items()}
            | {"probability": probabilities}
        )
        lengths = np.bincount(rows, minlength=len(trips.ids))
        report_count((lengths < k).sum(), f"the rules leave %s lists shorter than {k}")
        report_count((lengths == 0).sum(), "%s of those are empty")
        table.attrs = {"unknown": trips.unknown, "k": k, "trips": len(lengths)}
        table.attrs["short_lists"] = int((lengths < k).sum())
        table.attrs["empty_lists"] = trips.ids[lengths == 0].tolist()
        return table
