"""A fitted model of any method, and the scores that it gives. Hotels are rows here, not ids."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from jaxtrip.core.numerics.sparse import Runs, count_pairs
from jaxtrip.core.numerics.topk import query_chunk_size, top_k_padded
from jaxtrip.data.events import Events
from jaxtrip.hotels.config import Method
from jaxtrip.hotels.inference.blend import Blend, Blender, SeenHotels
from jaxtrip.hotels.methods.registry import RECIPES, Recipe
from jaxtrip.hotels.model.embedding import Embedding, Origin
from jaxtrip.hotels.model.inventory import EVERYWHERE, Inventory, Status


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
        had = Runs(sessions.had.indices, sessions.had.indptr[:-1], np.diff(sessions.had.indptr))
        for market, members in _indices_by_label(sessions.markets).items():
            hotels = self.market_hotels(market)
            if not len(hotels):
                continue
            keys, bias = self.embedding.keys(hotels).T, self.embedding.bias[hotels]
            size = query_chunk_size(len(hotels))
            for start in range(0, len(members), size):
                chunk = members[start : start + size]
                scores = np.asarray(sessions.profiles[chunk] @ keys, np.float32)
                scores += bias
                if self.blend:
                    self._blender.rerank(scores, hotels, sessions.hotels.select(chunk))
                if not keep_seen:
                    scores[self._cells(had[chunk], market)] = -np.inf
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
        for chunk in self.scored_chunks(given, keep_seen):
            if is_allowed is not None:
                chunk.scores[:] += np.where(is_allowed[chunk.hotels], np.float32(0), -np.inf)
            if only is not None:
                cells = self._cells(only[chunk.sessions], given.markets[chunk.sessions[0]])
                kept = chunk.scores[cells]
                chunk.scores[:] = -np.inf
                chunk.scores[cells] = kept
            scores[chunk.sessions], columns = top_k_padded(chunk.scores, k)
            # Columns beyond a small market are padding, and their scores drop them below.
            hotels[chunk.sessions] = chunk.hotels.take(columns, mode="clip")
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

    def _cells(self, lists: Runs, market: int) -> tuple[np.ndarray, np.ndarray]:
        """Where those of the lists' hotels that a market offers are in its scores."""
        rows, hotels = lists.cells()
        places = self.places_in(np.array(market), hotels)
        return rows[places >= 0], places[places >= 0]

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


def _indices_by_label(labels: np.ndarray) -> dict[int, np.ndarray]:
    order = np.argsort(labels, kind="stable")
    distinct, starts = np.unique(labels[order], return_index=True)
    return dict(zip(distinct.tolist(), np.split(order, starts[1:]), strict=False))
