"""Itineraries: the model is asked again after each planned stop, as if it had been made."""

import dataclasses
import numbers
from collections.abc import Callable, Sequence

import numpy as np

from jaxtrip.core.errors import FieldError
from jaxtrip.core.numerics.sparse import Runs, ragged_indices, row_blocks
from jaxtrip.core.numerics.topk import as_bits
from jaxtrip.core.ranked_lists import MAX_K
from jaxtrip.data.rules.allowed import Allowed
from jaxtrip.trips.config import MAX_CONTEXT, MAX_STEPS
from jaxtrip.trips.inference.answering import PRECOMPILED_K, Question, joined
from jaxtrip.trips.inference.beam import Paths, beam_search
from jaxtrip.trips.inference.ensemble import Ensemble
from jaxtrip.trips.inference.scoring import JOINT_SHAPES, Scorer, Shape
from jaxtrip.trips.inputs.dataset import EncodedStays
from jaxtrip.trips.inputs.encoding import BLANK, set_ends_trip
from jaxtrip.trips.inputs.histories import Histories
from jaxtrip.trips.inputs.prefixes import Prefixes

_BULK_SHAPES = Shape(32, 128, 256), Shape(MAX_CONTEXT, 16, 16)
"""Fixed, since shapes that follow the beam would compile again and again."""
_FEW_PATHS = 1000


@dataclasses.dataclass(frozen=True)
class Search:
    """The arguments of `Recommender.plan`, checked. `end` is an item's code."""

    steps: int
    k: int
    beam: int
    end: int | None
    repeats: bool
    exclude_current: bool

    def __post_init__(self) -> None:
        for name, most in {"steps": MAX_STEPS, "k": MAX_K, "beam": MAX_K}.items():
            value = getattr(self, name)
            if not isinstance(value, numbers.Integral) or not 1 <= int(value) <= most:
                raise FieldError(name, f"must be from 1 to {most:,}, not {value!r}")


class Planner:
    """Of some ensembles and their scorer."""

    def __init__(self, ensembles: Sequence[Ensemble], scorer: Scorer) -> None:
        self._by_features = {group.workdir.features: group for group in ensembles}
        self._scorer = scorer

    def plan(
        self,
        stays: EncodedStays,
        prefixes: Prefixes,
        allowed: Allowed,
        search: Search,
        advance: Callable[[int], None] = lambda trips: None,
    ) -> Paths:
        """Continues each prefix. `allowed` has all rules but `exclude_current`."""
        width, parts = max(search.beam, search.k), []
        sizes = np.full(len(prefixes), MAX_CONTEXT)
        if stays.histories:
            begin, end = stays.histories.bounds(prefixes)
            sizes = np.maximum(sizes, end - begin)
        is_few = (
            len(prefixes) * width <= _FEW_PATHS
        )  # Then it compiles nothing that `next` has not.
        for rows in row_blocks(sizes * (width if search.steps > 1 else 1)):

            def expand(
                paths: Paths, count: int, rows: slice = rows
            ) -> tuple[np.ndarray, np.ndarray]:
                trips = rows.start + paths.trips
                so_far = self._continued(stays, prefixes[trips].truncated(), paths.items, search)
                visited = Runs(_items_of(stays), prefixes.first[trips], prefixes.lengths[trips])
                return self._scorer.rank(
                    *so_far,
                    max(count, PRECOMPILED_K) if is_few else count,
                    shapes=JOINT_SHAPES if is_few else _BULK_SHAPES,
                    allowed=self._allowed_next(allowed[trips], visited, paths.items, search),
                )

            count = len(prefixes[rows])
            found = beam_search(expand, count, search.steps, search.k, width)
            parts.append(found._replace(trips=rows.start + found.trips))
            advance(count)
        return Paths(*map(np.concatenate, zip(*parts, strict=True)))

    def plan_one(self, question: Question, search: Search) -> Paths:
        """`plan` of a request."""
        everything = Allowed.of(as_bits(self._scorer.is_offered)[None])
        return self.plan(*joined([question]), question.allowed or everything, search)

    def _allowed_next(
        self, allowed: Allowed, visited: Runs, planned: np.ndarray, search: Search
    ) -> Allowed:
        """The end is exempt from all rules but `exclude_current`, so a trip can end at home."""
        count, depth = planned.shape
        if search.end is not None and depth == search.steps - 1:
            only_end = as_bits(np.arange(len(self._scorer.is_offered)) == search.end)
            allowed = Allowed(only_end[None], np.zeros(count, int))
        elif not search.repeats:
            allowed = allowed.without(visited).without(Runs.of_rows(planned))
            if search.end is not None:
                allowed = allowed.without(Runs.of_rows(np.full((count, 1), search.end)))
        if not search.exclude_current:
            return allowed
        return allowed.without((Runs.of_rows(planned) if depth else visited).last_ones())

    def _continued(
        self, stays: EncodedStays, prefixes: Prefixes, planned: np.ndarray, search: Search
    ) -> tuple[EncodedStays, Prefixes]:
        """A table in which each prefix is followed by its planned stops, and a stay to predict."""
        depth = planned.shape[1]
        sizes = prefixes.lengths + depth + 1
        path, position = ragged_indices(sizes)
        # What is known of the next stay belongs to the first stop, and nothing is of the others.
        step = position - prefixes.lengths[path]
        source = np.where(step == 0, prefixes.following[path], BLANK)
        source = np.append(np.where(step < 0, prefixes.first[path] + position, source), BLANK)
        stops, to_predict = np.flatnonzero((step >= 0) & (step < depth)), np.cumsum(sizes) - 1
        is_last = False if depth < search.steps - 1 else True if search.end is not None else None
        codes = {}
        for features, group in self._by_features.items():
            codes[features] = table = stays.codes[features][source]
            group.set_items(table, stops, planned.ravel())
            set_ends_trip(features, table, group.vocabularies, stops, False)
            if is_last is not None:
                set_ends_trip(features, table, group.vocabularies, to_predict, is_last)
        histories = stays.histories and _continued_histories(
            stays.histories, prefixes, planned, source, path, step
        )
        longer = Prefixes(to_predict + 1 - sizes, sizes - 1, to_predict)
        return EncodedStays(codes, histories), longer


def _items_of(stays: EncodedStays) -> np.ndarray:
    return next(iter(stays.codes.values()))[:, 0]


def _continued_histories(
    histories: Histories,
    prefixes: Prefixes,
    planned: np.ndarray,
    source: np.ndarray,
    path: np.ndarray,
    step: np.ndarray,
) -> Histories:
    """Each path gets a copy of its user's past. The last three arguments are by row."""
    begin, end = histories.bounds(prefixes)
    sizes = end - begin + planned.shape[1]
    owner, place = ragged_indices(sizes)
    step_of_stay = place - (end - begin)[owner]
    stay = np.append(np.where(step_of_stay < 0, begin[owner] + place, BLANK), BLANK)
    items, hours = histories.items[stay], histories.hours[stay]
    items[np.flatnonzero(step_of_stay >= 0)] = planned.ravel()
    first_stops = np.flatnonzero(step_of_stay == 0)
    hours[first_stops] = histories.next_hours[prefixes.following[owner[first_stops]]]

    first = (np.cumsum(sizes) - sizes)[path]
    index = np.where(step < 0, histories.index[source[:BLANK]], end[path] + step) - begin[path]
    by_row = np.append(first, 0), np.append(first + index, 0)
    return Histories(
        items, hours, *by_row, histories.next_hours[source], histories.is_timeless[source]
    )
