"""The hotels that a model knows, and what can be counted of them. Row 0 is the unknown hotel."""

import dataclasses
import enum
import functools

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from jaxtrip.core.numerics.sparse import count_pairs, top_per_row
from jaxtrip.core.text import normalize_text
from jaxtrip.core.vocabulary import UNKNOWN, Vocabulary
from jaxtrip.data.actions import Action
from jaxtrip.data.catalog import Catalog
from jaxtrip.data.events import Events
from jaxtrip.data.io.cells import read_category
from jaxtrip.hotels.model.attributes import Likeness
from jaxtrip.hotels.model.graph import Graph

FACTS = ["market", "type", "latitude", "longitude", "price"]
EVERYWHERE = UNKNOWN
"""The market of a hotel or a session that names none."""
NOWHERE = -1
"""A market that is named but unknown. Hotels elsewhere would be no answer to it."""


class Status(enum.IntEnum):
    """Whether a hotel may be offered, or why not. Workdirs store these numbers."""

    OFFERED = 0
    REMOVED = 1
    NOT_IN_CATALOGUE = 2
    POORLY_RATED = 3


@dataclasses.dataclass(frozen=True, eq=False)
class Inventory:
    """The ids of a model's hotels, the facts of each, and the sessions that it was fitted to."""

    hotels: Vocabulary
    facts: pd.DataFrame
    """The `FACTS` of each row."""
    sessions: csr_array
    """[training session, hotel], 1 where the session showed interest."""
    likeness: Likeness | None = None
    """It is there once a catalogue has described any hotel."""
    first_statuses: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0, np.int8))
    """The `Status` of the first rows. Any after them are offered."""

    @classmethod
    def of(cls, events: Events, catalog: Catalog) -> "Inventory":
        """The events' hotels. Each one's market is its events' commonest, or the catalogue's."""
        items = events.frame["item"].where(events.actions != Action.TEXT)
        hotels = Vocabulary.fit(items)
        facts = _listed_facts(catalog, hotels)
        if "market" in events.frame:
            codes, markets = hotels.encode(items), events.frame["market"].cat
            has_both = (markets.codes.to_numpy() >= 0) & (codes != UNKNOWN)
            shape = len(hotels), len(markets.categories)
            counts = count_pairs(codes[has_both], markets.codes[has_both], shape)
            commonest = top_per_row(counts, 1).tocoo()
            facts.iloc[commonest.row, FACTS.index("market")] = markets.categories[commonest.col]
        without_sessions = cls(hotels, facts, csr_array((0, 0)))
        return cls(hotels, facts, without_sessions.interests(events))

    def __len__(self) -> int:
        return len(self.hotels)

    def with_catalog(self, catalog: Catalog) -> "Inventory":
        """A copy with the catalogue's new hotels after the known ones.

        The catalogue's facts replace the known ones, except for the market of a hotel with clicks.
        """
        hotels = self.hotels.extended(catalog.frame.index)
        listed = _listed_facts(catalog, hotels)
        known = self.facts.reindex(listed.index)
        of_clicked = known["market"].iloc[np.flatnonzero(self.counts)].reindex(listed.index)
        facts = listed.assign(market=of_clicked.fillna(listed["market"])).fillna(known)
        old = self.sessions
        sessions = csr_array((old.data, old.indices, old.indptr), shape=(old.shape[0], len(hotels)))
        likeness = self.likeness or (Likeness.fit(catalog) if catalog.is_described.any() else None)
        rows = hotels.encode(catalog.frame.index.to_series())
        likeness = likeness and likeness.with_hotels(catalog, rows, len(hotels))
        return Inventory(hotels, facts, sessions, likeness, self.first_statuses)

    def with_status(self, hotels: np.ndarray, status: Status) -> "Inventory":
        """A copy in which these hotels have it."""
        statuses = self.statuses.copy()
        statuses[hotels] = status
        return dataclasses.replace(self, first_statuses=statuses)

    def with_markets(self, markets: pd.Series) -> "Inventory":
        """A copy in which any known hotels among the index are in these markets."""
        by_row = markets.reindex([None, *self.hotels.values]).set_axis(self.facts.index)
        facts = self.facts.assign(market=by_row.fillna(self.facts["market"]))
        return dataclasses.replace(self, facts=facts)

    def with_markets_of(self, neighbours: csr_array, hotels: np.ndarray) -> "Inventory":
        """A copy in which those `hotels` that have no market get a neighbour's, to be offered."""
        rows, columns = neighbours.nonzero()
        markets = self.facts["market"].iloc[columns].groupby(hotels[rows]).first()
        return dataclasses.replace(self, facts=self.facts.fillna({"market": markets}))

    def find_market(self, name: str) -> str | None:
        """The market that a name means, whatever its letter case, accents and punctuation."""
        spelled = read_category(name, self.markets)
        if spelled is None or spelled in self.markets:
            return spelled
        return self._markets_by_words.get(normalize_text(spelled))

    def session_markets(self, events: Events) -> np.ndarray:
        """Each session's latest market: the one that a row names, or else that of its hotel."""
        markets = self.market_of[self.encode(events)]
        if "market" in events.frame and len(self.markets.values):
            named = self.markets.encode(events.frame["market"])
            is_unknown = (named == UNKNOWN) & events.frame["market"].notna()
            is_nowhere = is_unknown & (markets == EVERYWHERE)
            markets = np.select([is_nowhere, named != UNKNOWN], [NOWHERE, named], markets)
        latest = np.full(len(events.starts), EVERYWHERE)
        rows = np.flatnonzero(markets != EVERYWHERE)
        latest[events.session_of_row[rows]] = markets[rows]
        return latest

    def last_clicked(self, events: Events) -> np.ndarray:
        """The hotel of each session's latest interest, or `UNKNOWN`."""
        latest, rows = np.full(len(events.starts), UNKNOWN), np.flatnonzero(events.is_interest)
        latest[events.session_of_row[rows]] = self.encode(events)[rows]
        return latest

    def typical(self, values: np.ndarray) -> np.ndarray:
        """Gives each hotel without clicks the median of its market's others, or else of all."""
        of_clicked = pd.Series(values).where(self.counts > 0)
        medians = of_clicked.groupby(self.market_of).transform("median")
        return of_clicked.fillna(medians).fillna(of_clicked.median()).to_numpy(values.dtype)

    def encode(self, events: Events) -> np.ndarray:
        """The hotel of each event. Free text is `UNKNOWN`, even if it spells a known id."""
        codes = self.hotels.encode(events.frame["item"])
        return np.where(events.actions == Action.TEXT, UNKNOWN, codes)

    def interests(self, events: Events, is_counted: np.ndarray | None = None) -> csr_array:
        """[session, hotel], 1 for the known hotels of the counted rows: those of interest."""
        codes = self.encode(events)
        rows = (events.is_interest if is_counted is None else is_counted) & (codes != UNKNOWN)
        shape = len(events.starts), len(self)
        return count_pairs(events.session_of_row[rows], codes[rows], shape).sign()

    @functools.cached_property
    def statuses(self) -> np.ndarray:
        """Each hotel's `Status`."""
        return np.pad(self.first_statuses, (0, len(self) - len(self.first_statuses)))

    @functools.cached_property
    def counts(self) -> np.ndarray:
        """In how many training sessions each hotel is."""
        return np.bincount(self.sessions.indices, minlength=len(self))

    @functools.cached_property
    def graph(self) -> Graph:
        """Of the training sessions."""
        return Graph(self.sessions)

    @property
    def log_counts(self) -> np.ndarray:
        """The log of `counts`, with half a session for a hotel that is in none."""
        return np.log(np.maximum(self.counts, 0.5), dtype=np.float32)

    @functools.cached_property
    def markets(self) -> Vocabulary:
        """The names of the hotels' markets."""
        return Vocabulary.fit(self.facts["market"])

    @functools.cached_property
    def _markets_by_words(self) -> dict[str, str]:
        """Without those that only an accent or a mark tells apart."""
        words = pd.Series(self.markets.values, self.markets.values.map(normalize_text))
        return dict(words[~words.index.duplicated(keep=False) & (words.index != "")])

    @functools.cached_property
    def market_of(self) -> np.ndarray:
        """Each hotel's market, as a code of `markets`."""
        return self.markets.encode(self.facts["market"])


def _listed_facts(catalog: Catalog, hotels: Vocabulary) -> pd.DataFrame:
    listed = catalog.frame[FACTS].set_axis(hotels.encode(catalog.frame.index.to_series()))
    return listed.drop(index=UNKNOWN, errors="ignore").reindex(pd.RangeIndex(len(hotels)))
