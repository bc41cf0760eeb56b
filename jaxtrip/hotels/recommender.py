"""A fitted hotel model of any method, ready to answer in the user's own ids."""

import dataclasses
import functools
import itertools
import numbers
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.files import PathLike
from jaxtrip.core.names import find_name
from jaxtrip.core.progress import note
from jaxtrip.core.sparse import spread
from jaxtrip.core.topk import best_of, padded_sizes
from jaxtrip.core.vocabulary import UNKNOWN
from jaxtrip.data.catalog import read_catalog
from jaxtrip.data.columns import as_in_frame, as_text
from jaxtrip.data.event_logs import read_candidates
from jaxtrip.data.events import Events
from jaxtrip.data.tables import Source
from jaxtrip.hotels import concepts, evaluation, live, ranker
from jaxtrip.hotels.completion import Completer
from jaxtrip.hotels.config import MOST_K, K
from jaxtrip.hotels.embedding import NONE, ORIGINS
from jaxtrip.hotels.export import write_vectors
from jaxtrip.hotels.inventory import EVERYWHERE
from jaxtrip.hotels.methods import RECIPES
from jaxtrip.hotels.model import NOWHERE
from jaxtrip.hotels.workdir import Fitted


class HotelRecommender:
    """Results have ids as text, or as integers where the frame that was given has whole numbers."""

    def __init__(self, fitted: Fitted, workdir: Path | None = None) -> None:
        self.fitted, self.workdir, self.config = fitted, workdir, fitted.model.config
        self._model, self._embedding = fitted.model, fitted.model.embedding
        self._inventory = fitted.model.inventory

    def recommend(self, events: Source, k: int = K, keep_clicked: bool = False) -> pd.DataFrame:
        """Up to k hotels of each session's market: session_id, rank, item_id, score, basis, origin.

        `basis` is "popular" where nothing is known of the session. A session with no hotel to
        offer has one row, of rank 0 and without an item.
        """
        read, model = self._read(events), self._model
        profiles, markets = model.profiles(read), model.markets(read)
        left_out = self._inventory.interests(read) * (not keep_clicked)
        found = model.best(model.scorer(profiles), markets, left_out, _checked(k))
        basis = np.select(
            [markets == NOWHERE, profiles.any(axis=1)], ["unknown_market", "model"], "popular"
        )
        note((basis == "popular").sum(), "%s sessions have no known hotel, and get popular ones")
        note((markets == NOWHERE).sum(), "%s sessions are in an unknown market, and get no hotel")
        empty = np.setdiff1d(np.arange(len(markets)), found["session"])
        if len(empty):
            blank = pd.DataFrame({"session": empty, "rank": 0, "hotel": UNKNOWN})
            found = pd.concat([found, blank]).sort_values("session", kind="stable")
        sessions, hotels = found["session"].to_numpy(), found["hotel"].to_numpy()
        session_ids, ids = self._ids(read, events, self._inventory.hotels.values)
        table = pd.DataFrame(
            {
                read.id_header: session_ids[sessions],
                "rank": found["rank"].to_numpy(),
                "item_id": ids.to_series().convert_dtypes().array.take(hotels - 1, allow_fill=True),
                "score": found["score"].to_numpy(),
                "basis": basis[sessions],
                "origin": ORIGINS[self._embedding.origin[hotels]],
            }
        )
        table.attrs["unknown_hotels"] = self._unknown(read)
        return table

    def rank(self, events: Source, candidates: Source | None = None) -> pd.DataFrame:
        """Re-ranks each session's candidates, and gives their features for a ranker of your own.

        `candidates` has session_id and item_id, in the order that they would be shown. By default
        they are each session's latest list shown. An unknown hotel goes last.
        """
        read, model = self._read(events), self._model
        sessions, items = read_candidates(read, candidates)
        given = live.Candidates(
            sessions, spread(np.bincount(sessions))[1], self._inventory.hotels.encode(items)
        )
        features = live.features(model, read, given)
        if self.fitted.ranking:
            scores = ranker.scores(self.fitted.ranking, ranker.inputs(model, given, features))
        else:
            scores = live.plain_scores(model, given, features)
        is_known = given.hotels != UNKNOWN
        session_ids, ids = self._ids(read, events, pd.Index(items, dtype="str"))
        ranks = live.places_by(np.where(is_known, scores, -np.inf), sessions)
        table = pd.DataFrame(
            {
                read.id_header: session_ids[sessions],
                "rank": ranks,
                "item_id": ids,
                "score": np.where(is_known, scores, np.nan),
                "position": given.positions + 1,
                "origin": np.where(
                    is_known, ORIGINS[self._embedding.origin[given.hotels]], "unknown"
                ),
            }
        )
        return table.join(features).iloc[np.lexsort([ranks, sessions])].reset_index(drop=True)

    def similar(self, hotel: str | int, k: int = K, everywhere: bool = False) -> pd.DataFrame:
        """The nearest hotels by cosine, within the hotel's own market unless `everywhere`."""
        row, directions = self._embedded_row(hotel), self._embedding.directions
        market = EVERYWHERE if everywhere else self._inventory.market_of[row]
        return self._list(lambda hotels: directions[hotels] @ directions[row], market, k, row)

    def popular(self, market: str | None = None, k: int = K) -> pd.DataFrame:
        """The score is the number of training sessions."""
        hotels = self._model.shelf(self._market(market))[: _checked(k)]
        return self._describe(hotels, self._inventory.counts[hotels])

    def search(self, concept: str, market: str | None = None, k: int = K) -> pd.DataFrame:
        """With `concepts`: the hotels that best fit one."""
        self._require("concepts")
        place = concepts.find(self._embedding, concept)
        fits = functools.partial(concepts.fits, self._embedding, concepts=place)
        return self._list(fits, self._market(market), k)

    def concepts(self, hotel: str | int, k: int = K) -> pd.DataFrame:
        """With `concepts`: those that best fit a hotel."""
        self._require("concepts")
        names = self._embedding.terms.values
        scores = concepts.fits(
            self._embedding, self._embedded_row(hotel), np.arange(len(names)) + 1
        )
        best = np.argsort(-scores, kind="stable")[: _checked(k)]
        return pd.DataFrame(
            {"rank": np.arange(len(best)) + 1, "concept": names[best], "score": scores[best]}
        )

    def complete(self, query: str, k: int = K, earlier: tuple[str, ...] = ()) -> pd.DataFrame:
        """With `queries`: places for a query, which may be half typed, after `earlier` ones."""
        self._require("queries")
        return self._completer(query, _checked(k), earlier)

    def evaluate(self, events: Source, k: int = K) -> evaluation.Report:
        """Beside the baselines. Sessions that it was fitted to are left out, and counted."""
        ranking, trained_on = self.fitted.ranking, self.fitted.trained_on
        return evaluation.evaluate(
            self._model, ranking, self._read(events), _checked(k), trained_on
        )

    def with_hotels(self, catalog: Source) -> "HotelRecommender":
        """A copy that knows the catalogue's new hotels too. `hotels.add` also saves it."""
        model = self._model.with_hotels(read_catalog(catalog), are_new=True)
        inventory, known = model.inventory, len(self._inventory)
        is_idle = np.bincount(inventory.market_of, inventory.counts) == 0
        note(
            is_idle[inventory.market_of[known:]].sum(),
            "%s new hotels are in no market that has clicks",
        )
        return HotelRecommender(dataclasses.replace(self.fitted, model=model))

    def hotels(self) -> pd.DataFrame:
        """Every hotel, with its market, its training sessions and the `origin` of its vector."""
        rows = np.arange(1, len(self._inventory))
        table = self._describe(rows, self._inventory.counts[rows]).drop(columns="rank")
        return table.rename(columns={"score": "sessions"})

    def vectors(self, terms: bool = False) -> pd.DataFrame:
        """By id, of the hotels that have one. With `terms`: of the users, types or concepts."""
        embedding = self._embedding
        if terms:
            vectors = embedding.term_vectors[1:, : embedding.vectors.shape[1]]
            return pd.DataFrame(vectors, embedding.terms.values.rename("term"))
        rows = np.flatnonzero(embedding.origin != NONE)
        ids = self._inventory.hotels.values[rows - 1].rename("item_id")
        return pd.DataFrame(embedding.vectors[rows], ids)

    def export(self, output: PathLike, terms: bool = False) -> int:
        """Writes the `vectors` as a table or in word2vec format, by the name. Returns how many."""
        vectors, origins = self.vectors(terms), self._embedding.origin
        if not len(vectors):
            raise JaxtripError(f"{self.config.name} has no users, types or concepts to export")
        write_vectors(
            vectors, None if terms else ORIGINS[origins[origins != NONE]], Path(output).expanduser()
        )
        return len(vectors)

    def knows(self, hotels: Sequence[str]) -> np.ndarray:
        return self._inventory.hotels.encode([as_text(own) for own in hotels]) != UNKNOWN

    @property
    def markets(self) -> list[str]:
        return self._inventory.markets.values.tolist()

    def warm_up(self, most_k: int) -> None:
        """Compiles all that one session can need."""
        for size, k in itertools.product(
            padded_sizes(max(len(self._inventory), most_k), 256), padded_sizes(most_k, 16)
        ):
            best_of(np.zeros((1, size)), k)
        self._model.shelf(EVERYWHERE)
        if self.config.name == "queries":
            self.complete("")

    @functools.cached_property
    def _completer(self) -> Completer:
        return Completer(self._model)

    def _read(self, events: Source) -> Events:
        read = RECIPES[self.config.name].read(events, self.fitted.columns, strict=False)
        note(self._unknown(read), "ignored %s events of hotels that the model does not know")
        return read

    def _unknown(self, read: Events) -> int:
        return int(np.count_nonzero(read.is_interest & (self._inventory.encode(read) == UNKNOWN)))

    def _ids(self, read: Events, source: Source, items: pd.Index) -> tuple[pd.Index, pd.Index]:
        by_user = "session" not in read.columns or read.id_header == "user_id"
        owner = read.columns["user" if by_user else "session"]
        return as_in_frame(read.session_ids, source, owner), as_in_frame(
            items, source, read.columns["item"]
        )

    def _embedded_row(self, hotel: str | int) -> int:
        row = self._inventory.hotels.encode([as_text(hotel)])[0]
        if row == UNKNOWN:
            raise JaxtripError(f"the model does not know the hotel {str(hotel)[:60]!r}")
        if self._embedding.origin[row] == NONE:
            raise JaxtripError(f"the hotel {hotel} has no vector: too little is known of it")
        return row

    def _market(self, name: str | None) -> int:
        return EVERYWHERE if name is None else find_name(as_text(name), self.markets, "market") + 1

    def _list(
        self, score: Callable[[np.ndarray], np.ndarray], market: int, k: int, but: int = UNKNOWN
    ) -> pd.DataFrame:
        hotels = self._model.shelf(market)
        hotels = hotels[(self._embedding.origin[hotels] != NONE) & (hotels != but)]
        (values,), (places,) = best_of(score(hotels)[None], _checked(k))
        return self._describe(hotels[places[values > -np.inf]], values[values > -np.inf])

    def _describe(self, hotels: np.ndarray, scores: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(
            {
                "rank": np.arange(len(hotels)) + 1,
                "item_id": self._inventory.hotels.values[hotels - 1],
                "score": scores,
                "market": self._inventory.facts["market"].array[hotels],
                "origin": ORIGINS[self._embedding.origin[hotels]],
            }
        )

    def _require(self, method: str) -> None:
        if self.config.name != method:
            raise JaxtripError(f"this needs a model of {method}, not of {self.config.name}")


def as_lists(recommendations: pd.DataFrame, k: int) -> pd.DataFrame:
    """`recommend`'s result with one row per session: session_id, item_id_1, ..., item_id_k."""
    owner = recommendations.columns[0]
    wide = recommendations.pivot(index=owner, columns="rank", values="item_id")
    wide = wide.reindex(recommendations[owner].unique(), columns=range(1, k + 1))
    return wide.add_prefix("item_id_").rename_axis(columns=None).reset_index()


def _checked(k: int) -> int:
    if not isinstance(k, numbers.Integral) or not 1 <= k <= MOST_K:
        raise JaxtripError(f"k must be from 1 to {MOST_K:,}, not {k!r}")
    return int(k)
