"""A fitted model of any method, and the scores that it gives. Hotels are rows here, not ids."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from jaxtrip.core.numerics.sparse import Runs, count_pairs
from jaxtrip.core.numerics.topk import largest_products, query_chunk_size, top_k_padded
from jaxtrip.data.events import Events
from jaxtrip.data.rules.allowed import Allowed
from jaxtrip.hotels.config import Method
from jaxtrip.hotels.inference.blend import Blend, Blender, SeenHotels
from jaxtrip.hotels.methods.registry import RECIPES, Recipe
from jaxtrip.hotels.model.embedding import Embedding, Origin
from jaxtrip.hotels.model.inventory import EVERYWHERE, Inventory, Status

_WORTH_COMPILING = 1 << 24
"""So many scores of one market."""


class Sessions(NamedTuple):
    """A row for each."""

    profiles: np.ndarray
    markets: np.ndarray
    hotels: SeenHotels
    had: csr_array
    """[session, hotel]: those seen, and any that it rated poorly."""


class ScoredChunk(NamedTuple):
    """Some sessions of one market, its hotels, and the [session, hotel] scores."""

    sessions: np.ndarray
    hotels: np.ndarray
    scores: np.ndarray


@dataclasses.dataclass(frozen=True, eq=False)
class HotelModel:
    """A method's config, the hotels that it knows, and their vectors."""

    config: Method
    inventory: Inventory
    embedding: Embedding
    blend: Blend | None = None

    @property
    def recipe(self) -> Recipe:
        """The functions of its method."""
        return RECIPES[self.config.name]

    def profiles(self, events: Events) -> np.ndarray:
        """A vector for each session, to multiply with the hotels' keys."""
        return self.recipe.profiles(self.config, self.embedding, self.inventory, events)

    def sessions(self, events: Events) -> Sessions:
        """What scoring needs of the events."""
        inventory = self.inventory
        hotels = SeenHotels(inventory.interests(events), inventory.last_clicked(events))
        had, markets = hotels.seen, inventory.session_markets(events)
        if events.is_poor.any():
            had = inventory.interests(events, events.is_interest | events.is_poor)
        return Sessions(self.profiles(events), markets, hotels, had)

    def market_hotels(self, market: int) -> np.ndarray:
        """The hotels on offer in a market, most popular first, which is how ties go."""
        return self._hotels_by_market.get(market, np.zeros(0, int))

    def places_in(self, markets: np.ndarray, hotels: np.ndarray) -> np.ndarray:
        """Each hotel's index among the `market_hotels` of the market beside it, or else -1."""
        everywhere, at_home = self._places
        is_at_home = self.inventory.market_of[hotels] == markets
        return np.select(
            [markets == EVERYWHERE, is_at_home], [everywhere[hotels], at_home[hotels]], -1
        )

    def scored_chunks(self, sessions: Sessions, keep_seen: bool) -> Iterator[ScoredChunk]:
        """Scores each session against the hotels of its market, in bounded memory.

        Unless told to `keep_seen`, a hotel that the session has had scores minus infinity.
        """
        for market, members in _indices_by_label(sessions.markets).items():
            if len(hotels := self.market_hotels(market)):
                for chunk, scores in self._scores(sessions, members, hotels):
                    if not keep_seen:
                        scores[
                            self._places_of(_runs(sessions.had[chunk]), market).cells()
                        ] = -np.inf
                    yield ScoredChunk(chunk, hotels, scores)

    def top_k(
        self,
        given: Sessions,
        k: int,
        keep_seen: bool,
        is_allowed: np.ndarray | None = None,
        only: Runs | None = None,
    ) -> pd.DataFrame:
        """Up to k rows for each session, in order, with session, rank, hotel and score.

        A hotel must pass `is_allowed`, and be in the session's own list among `only`.
        """
        hotels = np.zeros((len(given.markets), k), np.int32)
        scores = np.full(hotels.shape, -np.inf, np.float32)
        had = _runs(given.had)
        for market, members in _indices_by_label(given.markets).items():
            if not len(offered := self.market_hotels(market)):
                continue
            mask = np.ones(len(offered), bool) if is_allowed is None else is_allowed[offered]
            listed = None if only is None else self._places_of(only[members], market)
            allowed = Allowed.of_all(mask, len(members), listed)
            if not keep_seen:
                allowed = allowed.without(self._places_of(had[members], market))
            scores[members], columns = self._largest(given, members, offered, k, allowed)
            # Columns beyond a small market are padding, and their scores drop them below.
            hotels[members] = offered.take(columns, mode="clip")
        sessions, positions = np.nonzero(scores > -np.inf)
        return pd.DataFrame(
            {
                "session": sessions,
                "rank": positions + 1,
                "hotel": hotels[sessions, positions],
                "score": scores[sessions, positions],
            }
        )

    def warm_up(self) -> None:
        """Counts and compiles what the reranker needs for one session."""
        hotels = self.market_hotels(EVERYWHERE)[:1]
        if self.blend and len(hotels):
            seen = SeenHotels(count_pairs(0 * hotels, hotels, (1, len(self.inventory))), hotels)
            self._blender.rerank(np.zeros((1, 1), np.float32), hotels, seen)

    @functools.cached_property
    def is_offered(self) -> np.ndarray:
        """Whether each hotel is among the `market_hotels`."""
        is_known = (self.inventory.counts > 0) | (self.embedding.origin != Origin.NONE)
        return is_known & (self.inventory.statuses == Status.OFFERED)

    def _scores(
        self, sessions: Sessions, members: np.ndarray, hotels: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Chunks of the `members`, each with its scores."""
        keys, bias = self.embedding.keys(hotels).T, self.embedding.bias[hotels]
        size = query_chunk_size(len(hotels))
        for start in range(0, len(members), size):
            chunk = members[start : start + size]
            scores = np.asarray(sessions.profiles[chunk] @ keys, np.float32)
            scores += bias
            if self.blend:
                self._blender.rerank(scores, hotels, sessions.hotels.select(chunk))
            yield chunk, scores

    def _largest(
        self, sessions: Sessions, members: np.ndarray, hotels: np.ndarray, k: int, allowed: Allowed
    ) -> tuple[np.ndarray, np.ndarray]:
        if not self.blend and len(members) > 1 and len(members) * len(hotels) > _WORTH_COMPILING:
            keys, bias = self.embedding.keys(hotels), self.embedding.bias[hotels]
            return largest_products(sessions.profiles[members], keys, bias, k, allowed.bits_of)
        parts, start = [], 0
        for chunk, scores in self._scores(sessions, members, hotels):
            is_allowed = allowed[start : (start := start + len(chunk))].dense(len(hotels))
            parts.append(top_k_padded(np.where(is_allowed, scores, -np.inf), k))
        values, columns = map(np.concatenate, zip(*parts, strict=True))
        return values, columns

    def _places_of(self, lists: Runs, market: int) -> Runs:
        """Of those of the lists' hotels that a market offers."""
        rows, hotels = lists.cells()
        places = self.places_in(np.array(market), hotels)
        lengths = np.bincount(rows[places >= 0], minlength=len(lists))
        return Runs(places[places >= 0], np.cumsum(lengths) - lengths, lengths)

    @functools.cached_property
    def _blender(self) -> Blender:
        assert self.blend is not None
        return Blender(self.blend, self.inventory, self.embedding)

    @functools.cached_property
    def _places(self) -> tuple[np.ndarray, np.ndarray]:
        everywhere, at_home = np.full((2, len(self.inventory)), -1)
        for market, hotels in self._hotels_by_market.items():
            (everywhere if market == EVERYWHERE else at_home)[hotels] = np.arange(len(hotels))
        return everywhere, at_home

    @functools.cached_property
    def _hotels_by_market(self) -> dict[int, np.ndarray]:
        hotels = np.argsort(-self.inventory.counts, kind="stable")
        offered = hotels[self.is_offered[hotels]]
        indices = _indices_by_label(self.inventory.market_of[offered])
        by_market = {market: offered[members] for market, members in indices.items()}
        by_market[EVERYWHERE] = offered
        return by_market


def _runs(matrix: csr_array) -> Runs:
    return Runs(matrix.indices, matrix.indptr[:-1], np.diff(matrix.indptr))


def _indices_by_label(labels: np.ndarray) -> dict[int, np.ndarray]:
    order = np.argsort(labels, kind="stable")
    distinct, starts = np.unique(labels[order], return_index=True)
    return dict(zip(distinct.tolist(), np.split(order, starts[1:]), strict=False))
