"""A fitted model of any method, and the scores that it gives."""

import dataclasses
import functools
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from jaxtrip.core.topk import best_of, queries_at_once
from jaxtrip.core.vocabulary import UNKNOWN
from jaxtrip.data.catalog import Catalog
from jaxtrip.data.events import Events
from jaxtrip.hotels.coldstart import nearest_alike
from jaxtrip.hotels.config import Method
from jaxtrip.hotels.embedding import LEARNED, NONE, Embedding
from jaxtrip.hotels.inventory import EVERYWHERE, Inventory
from jaxtrip.hotels.methods import RECIPES

NOWHERE = -1
"""A market that is named but unknown. Hotels elsewhere would be no answer to it."""

Scorer = Callable[[np.ndarray], Callable[[np.ndarray], np.ndarray]]
"""Given some hotels, a function from sessions to scores, [session, hotel]."""


@dataclasses.dataclass(frozen=True, eq=False)
class Model:
    config: Method
    inventory: Inventory
    embedding: Embedding

    def profiles(self, events: Events) -> np.ndarray:
        recipe = RECIPES[self.config.name]
        return recipe.profiles(self.config, self.embedding, self.inventory, events)

    def markets(self, events: Events) -> np.ndarray:
        """Each session's latest market: the one named, or else that of the hotel."""
        of_rows = self.inventory.market_of[self.inventory.encode(events)]
        if "market" in events.frame and len(self.inventory.markets) > 1:
            named = self.inventory.markets.encode(events.frame["market"])
            unknown = (named == UNKNOWN) & (of_rows == EVERYWHERE) & events.frame["market"].notna()
            of_rows = np.select([unknown, named != UNKNOWN], [NOWHERE, named], of_rows)
        latest, rows = np.full(len(events.starts), EVERYWHERE), np.flatnonzero(of_rows)
        latest[events.session_of_row[rows]] = of_rows[rows]
        return latest

    def shelf(self, market: int) -> np.ndarray:
        """The hotels on offer there, most popular first, which is how ties go."""
        return self._shelves.get(market, np.zeros(0, int))

    def scorer(self, profiles: np.ndarray) -> Scorer:
        def among(hotels: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
            keys, bias = self.embedding.keys(hotels).T, self.embedding.bias[hotels]
            return lambda sessions: profiles[sessions] @ keys + bias

        return among

    def scores(
        self, scorer: Scorer, markets: np.ndarray, left_out: csr_array
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Some sessions of one market at a time, its hotels, and their scores."""
        for market, rows in _grouped(markets).items():
            if not len(hotels := self.shelf(market)):
                continue
            score, size = scorer(hotels), queries_at_once(len(hotels))
            excluded = left_out[rows][:, hotels] if left_out.nnz else None
            for start in range(0, len(rows), size):
                scores = np.array(score(rows[start : start + size]), np.float32)
                if excluded is not None:
                    scores[excluded[start : start + size].nonzero()] = -np.inf
                yield rows[start : start + size], hotels, scores

    def best(
        self, scorer: Scorer, markets: np.ndarray, left_out: csr_array, k: int
    ) -> pd.DataFrame:
        """Up to k rows for each session, in order: session, rank, hotel and score."""
        items, values = (
            np.zeros((len(markets), k), np.int32),
            np.full((len(markets), k), -np.inf, "f"),
        )
        for rows, hotels, scores in self.scores(scorer, markets, left_out):
            values[rows], places = best_of(scores, k)
            items[rows] = hotels.take(places, mode="clip")
        cells = np.nonzero(values > -np.inf)
        columns = {"session": cells[0], "rank": cells[1] + 1, "hotel": items[cells]}
        return pd.DataFrame(columns | {"score": values[cells]})

    def with_hotels(self, catalog: Catalog, are_new: bool = False) -> "Model":
        """With the catalogue's new hotels, and a vector for each of its own that learned none.

        Hotels that nobody clicked rank as unpopular, unless they `are_new` and had no chance.
        """
        old, inventory = self.embedding, self.inventory.with_catalog(catalog)
        added = len(inventory) - len(self.inventory)
        vectors, contexts, origin = (
            np.pad(own, [(0, added)] + [(0, 0)] * (own.ndim - 1))
            for own in (old.vectors, old.contexts, old.origin)
        )
        listed = inventory.hotels.encode(catalog.frame.index.to_series())
        cold = listed[
            (origin[listed] != LEARNED) & (catalog.is_described | (origin[listed] == NONE))
        ]
        if len(cold):
            neighbours = nearest_alike(inventory.facts, origin == LEARNED, cold)[:, : len(old.bias)]
            inventory = inventory.placed_with(cold, neighbours)
            described = catalog.of(inventory.hotels.values[cold - 1])
            markets = inventory.facts["market"].iloc[cold]
            imputed = RECIPES[self.config.name].impute(old, neighbours, described, markets)
            done = imputed.origin != NONE
            for table, own in zip((vectors, contexts, origin), imputed, strict=True):
                table[cold[done]] = own[done]
        bias = np.pad(old.bias, (0, added), constant_values=old.bias[UNKNOWN])
        if are_new:
            clicked = pd.Series(bias).where(inventory.counts > 0)
            typical = clicked.groupby(inventory.market_of).transform("median")
            bias[len(old.bias) :] = typical.fillna(clicked.median())[len(old.bias) :]
        grown = dataclasses.replace(
            old, vectors=vectors, contexts=contexts, bias=bias, origin=origin
        )
        return Model(self.config, inventory, grown)

    @functools.cached_property
    def _shelves(self) -> dict[int, np.ndarray]:
        counts = self.inventory.counts
        hotels = np.argsort(-counts, kind="stable")
        hotels = hotels[((counts > 0) | (self.embedding.origin != NONE))[hotels]]
        by_market = _grouped(self.inventory.market_of[hotels])
        return {market: hotels[own] for market, own in by_market.items()} | {EVERYWHERE: hotels}


def _grouped(labels: np.ndarray) -> dict[int, np.ndarray]:
    order = np.argsort(labels, kind="stable")
    distinct, firsts = np.unique(labels[order], return_index=True)
    return dict(zip(distinct.tolist(), np.split(order, firsts[1:]), strict=False))
