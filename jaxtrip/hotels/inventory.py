"""The hotels that a model knows, and what can be counted of them. Row 0 is the unknown hotel."""

import dataclasses
import functools

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from jaxtrip.core.sparse import count_pairs, largest
from jaxtrip.core.vocabulary import UNKNOWN, Vocabulary
from jaxtrip.data.catalog import Catalog
from jaxtrip.data.events import Action, Events

FACTS = ["market", "type", "latitude", "longitude", "price"]
EVERYWHERE = UNKNOWN
"""The market of a hotel or a session that names none."""


@dataclasses.dataclass(frozen=True, eq=False)
class Inventory:
    hotels: Vocabulary
    facts: pd.DataFrame
    """The `FACTS` of each row."""
    sessions: csr_array
    """[training session, hotel], 1 where it showed interest."""

    @classmethod
    def of(cls, events: Events, catalog: Catalog) -> "Inventory":
        """A hotel's market is the commonest in its events or, failing that, the catalogue's."""
        items = events.frame["item"].where(events.actions != Action.TEXT)
        hotels = Vocabulary.fit(items)
        codes, facts = hotels.encode(items), catalog.frame.reindex([None, *hotels.values])[FACTS]
        if "market" in events.frame:
            markets = events.frame["market"].cat
            named = (markets.codes.to_numpy() >= 0) & (codes != UNKNOWN)
            shape = len(hotels), len(markets.categories)
            usual = largest(count_pairs(codes[named], markets.codes[named], shape), 1).tocoo()
            facts.iloc[usual.row, 0] = markets.categories[usual.col]
        inventory = cls(hotels, facts.reset_index(drop=True), csr_array((0, 0)))
        return dataclasses.replace(inventory, sessions=inventory.interests(events))

    def __len__(self) -> int:
        return len(self.hotels)

    def with_catalog(self, catalog: Catalog) -> "Inventory":
        """With its new hotels after the known ones. Its facts win, except over a clicked one's."""
        hotels = self.hotels.extended(catalog.frame.index)
        given = catalog.frame.reindex([None, *hotels.values])[FACTS].reset_index(drop=True)
        own, shape = self.sessions, (self.sessions.shape[0], len(hotels))
        sessions = csr_array((own.data, own.indices, own.indptr), shape=shape)
        old = self.facts.reindex(given.index)
        return Inventory(
            hotels,
            old.iloc[np.flatnonzero(self.counts)].reindex(given.index).fillna(given).fillna(old),
            sessions,
        )

    def placed_with(self, hotels: np.ndarray, neighbours: csr_array) -> "Inventory":
        """Those of `hotels` that have no market get a neighbour's, so that they are offered."""
        rows, others = neighbours.nonzero()
        theirs = self.facts["market"].iloc[others].groupby(hotels[rows]).first()
        return dataclasses.replace(self, facts=self.facts.fillna({"market": theirs}))

    def encode(self, events: Events) -> np.ndarray:
        return self.hotels.encode(events.frame["item"]) * (events.actions != Action.TEXT)

    def interests(self, events: Events, rows: np.ndarray | None = None) -> csr_array:
        """[session, hotel], 1 for the known hotels of the marked rows; by default, of interest."""
        codes = self.encode(events)
        rows = (events.is_interest if rows is None else rows) & (codes != UNKNOWN)
        shape = len(events.starts), len(self)
        return count_pairs(events.session_of_row[rows], codes[rows], shape).sign()

    @functools.cached_property
    def counts(self) -> np.ndarray:
        """In how many training sessions each hotel is."""
        return np.bincount(self.sessions.indices, minlength=len(self))

    @property
    def log_counts(self) -> np.ndarray:
        return np.log(np.maximum(self.counts, 0.5), dtype=np.float32)

    @functools.cached_property
    def markets(self) -> Vocabulary:
        return Vocabulary.fit(self.facts["market"])

    @functools.cached_property
    def market_of(self) -> np.ndarray:
        return self.markets.encode(self.facts["market"])
