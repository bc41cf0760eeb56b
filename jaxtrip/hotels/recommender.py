"""A fitted hotel model of any method, ready to answer in the user's ids."""

import dataclasses
import functools
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.files import PathLike
from jaxtrip.core.numerics.hashing import hash_arrays
from jaxtrip.core.numerics.topk import padded_sizes, top_k_padded
from jaxtrip.core.progress import phase
from jaxtrip.core.ranked_lists import check_k
from jaxtrip.core.runs.outputs import check_output
from jaxtrip.core.score_tables import as_html
from jaxtrip.core.text import find_name
from jaxtrip.core.vocabulary import UNKNOWN
from jaxtrip.data.io.cells import read_id
from jaxtrip.data.io.tables import Source
from jaxtrip.data.io.vectors import write_vectors
from jaxtrip.hotels import answers
from jaxtrip.hotels.concept_search import ConceptSearch
from jaxtrip.hotels.config import DEFAULT_K, MethodName
from jaxtrip.hotels.evaluation.report import HotelReport
from jaxtrip.hotels.evaluation.scores import evaluate
from jaxtrip.hotels.inference.new_hotels import with_new_hotels
from jaxtrip.hotels.methods.queries.completion import Completer
from jaxtrip.hotels.model.embedding import ORIGIN_NAMES, Origin
from jaxtrip.hotels.model.inventory import EVERYWHERE
from jaxtrip.hotels.workdir import FittedRun, restore


class HotelRecommender:
    """Answers "where to stay?" with a fitted model of any method.

    Results have ids as text. Only `recommend` and `rank` give integers, if the frame that they are
    given has whole numbers.

    Args:
        workdir: The folder of a fit that `hotels.fit` made, or such a fit in memory.

    Attributes:
        config: The method and its settings.
        workdir: The folder, or None for a fit that is only in memory.

    Example:
        >>> hotels.HotelRecommender("runs/hotels").config.name
        'listing2vec'
    """

    def __init__(self, workdir: PathLike | FittedRun) -> None:
        if isinstance(workdir, FittedRun):
            self.fitted = workdir
        else:
            self.fitted = restore(Path(workdir).expanduser())
        self.workdir, self._model = self.fitted.path, self.fitted.model
        self.config = self._model.config
        self._inventory, self._embedding = self._model.inventory, self._model.embedding

    def __repr__(self) -> str:
        return f"<HotelRecommender of {self.config.name}, {len(self._inventory) - 1:,} hotels>"

    def _repr_html_(self) -> str:
        facts = {
            "version": self.version,
            "method": self.config.name,
            "hotels": f"{len(self._inventory) - 1:,}",
            "markets": f"{len(self._inventory.markets) - 1:,}",
            "workdir": str(self.workdir or "none"),
        }
        return as_html(pd.Series(facts).to_frame("HotelRecommender"))

    @functools.cached_property
    def version(self) -> str:
        """A hash of the vectors that answer, by which to tell one fit from another."""
        embedding = self._embedding
        return hash_arrays([embedding.vectors, embedding.bias, self._inventory.market_of])

    @phase("recommending")
    def recommend(
        self, events: Source, k: int = DEFAULT_K, keep_clicked: bool = False
    ) -> pd.DataFrame:
        """Lists the best hotels of each session's market.

        Args:
            events: A frame or file of the sessions so far.
            k: The most hotels to give for each session.
            keep_clicked: Whether to offer the hotels that a session has clicked already.

        Returns:
            Up to k rows per session. `basis` is "popular" where nothing is known of the session.
            A session with no hotel to offer has one row, of rank 0 and without an item.
            `attrs["unknown"]` counts, by column, the values that the model does not know. If it
            knows no hotel of several sessions, that is an error.

        Example:
            >>> list(hotel_model.recommend(hotel_world.events[:20], k=3).columns)
            ['session_id', 'rank', 'item_id', 'score', 'basis', 'origin']
        """
        return answers.recommendations(self.fitted, events, check_k(k), keep_clicked)

    @phase("ranking")
    def rank(self, events: Source, candidates: Source | None = None) -> pd.DataFrame:
        """Re-ranks each session's candidates, and gives their features for a ranker of your own.

        Args:
            events: A frame or file of the sessions so far, with their clicks and skips.
            candidates: A table of session_id and item_id, in the order that they would be shown.
                By default, each session's latest list shown.

        Returns:
            A row for each candidate, best first within its session. An unknown hotel goes last,
            unless the model has a ranker and no catalogue.

        Example:
            >>> events = pd.DataFrame({"session_id": 1, "step": [1, 2], "item_id": [1, 7]})
            >>> candidates = pd.DataFrame({"session_id": 1, "item_id": [999, 13]})
            >>> hotel_model.rank(events, candidates)["item_id"].tolist()
            [13, 999]
        """
        return answers.ranked_candidates(self.fitted, events, candidates)

    def similar(
        self, hotel: str | int, k: int = DEFAULT_K, everywhere: bool = False
    ) -> pd.DataFrame:
        """Lists the hotels whose vectors are nearest to one's.

        Args:
            hotel: Its id.
            k: The most hotels to give.
            everywhere: Whether to look beyond its market.

        Returns:
            A row for each hotel, whose score is the cosine.

        Example:
            >>> list(hotel_model.similar(1, k=3).columns)
            ['rank', 'item_id', 'score', 'market', 'origin']
        """
        row, units = self._row_with_vector(hotel), self._embedding.unit_vectors
        market = EVERYWHERE if everywhere else self._inventory.market_of[row]
        hotels = self._model.market_hotels(market)
        hotels = hotels[self._embedding.has_vector(hotels) & (hotels != row)]
        best = answers.best_of(hotels, units[hotels] @ units[row], check_k(k))
        return answers.hotel_list(self._model, *best)

    def popular(self, market: str | None = None, k: int = DEFAULT_K) -> pd.DataFrame:
        """Lists the hotels that are in the most training sessions.

        Args:
            market: Its name, in any letter case. By default, all markets.
            k: The most hotels to give.

        Returns:
            A table like that of `similar`, whose score is the number of sessions.

        Example:
            >>> hotel_model.popular("market 2", k=2)["market"].tolist()
            ['Market 2', 'Market 2']
        """
        hotels = self._model.market_hotels(self._market_code(market))[: check_k(k)]
        return answers.hotel_list(self._model, hotels, self._inventory.counts[hotels])

    def search(self, concept: str, market: str | None = None, k: int = DEFAULT_K) -> pd.DataFrame:
        """With a model of `concepts`, lists the hotels that best fit a wish.

        Praised hotels come first, then those whose reviews are silent, and then the criticised.

        Args:
            concept: Names or phrases of concepts, such as "family-friendly beaches". With the
                phrases extra, any words.
            market: Its name. By default, all markets.
            k: The most hotels to give.

        Returns:
            A table like that of `similar`, with the counts of `praise` and `complaints`. It is
            empty if no hotel is praised. `attrs` has the `concepts` sought, and any `notes`.

        Example:
            >>> praise = pd.DataFrame({"hotel": [1, 2], "concept": ["spa", "pool"], "sentiment": 1})
            >>> hotels.fit(praise, "concepts").search("pool", k=1)["item_id"].tolist()
            ['2']
        """
        self._require_method("concepts")
        return self._concept_search.hotels(concept, self._market_code(market), check_k(k))

    def concepts(self, hotel: str | int, k: int = DEFAULT_K) -> pd.DataFrame:
        """With a model of `concepts`, lists those that best fit a hotel.

        Args:
            hotel: Its id.
            k: The most concepts to give.

        Returns:
            The `rank`, `concept`, `score`, `praise` and `complaints` of each.

        Example:
            >>> praise = pd.DataFrame({"hotel": [1, 2], "concept": ["spa", "pool"], "sentiment": 1})
            >>> hotels.fit(praise, "concepts").concepts(1)["concept"].tolist()
            ['spa', 'pool']
        """
        self._require_method("concepts")
        return self._concept_search.concepts(self._row(hotel), check_k(k))

    def complete(self, query: str, k: int = DEFAULT_K, earlier: Sequence[str] = ()) -> pd.DataFrame:
        """With a model of `queries`, lists places for a query.

        Args:
            query: What the user has typed. It may be unfinished or misspelt.
            k: The most places to give.
            earlier: The user's earlier searches.

        Returns:
            The `rank`, `place` and `basis` of each: "name", "related" or "popular".

        Example:
            >>> places = hotels.fit(hotel_world.searches, hotels.Queries(width=8, epochs=1))
            >>> places.complete("bret", k=1)["basis"].tolist()
            ['name']
        """
        self._require_method("queries")
        return self._completer(query, check_k(k), earlier)

    @phase("evaluating")
    def evaluate(self, events: Source, k: int = DEFAULT_K) -> HotelReport:
        """Scores the model beside the baselines. Sessions that it was fitted to are left out.

        Args:
            events: A frame or file of the sessions to score.
            k: The length of the lists.

        Returns:
            A report to print, with `scores`, `known_market_scores`, `booked_mrr` and `left_out`.

        Example:
            >>> unseen = hotels.HotelWorld(markets=2, hotels_per_market=24, sessions=99, seed=1)
            >>> list(hotel_model.evaluate(unseen.events).scores)
            ['model', 'popularity', 'cooccurrence', 'random_walk']
        """
        fitted, (sessions, unknown) = self.fitted, answers.read_sessions(self.fitted, events)
        report = evaluate(fitted.model, fitted.ranker, sessions, check_k(k), fitted.trained_on)
        return dataclasses.replace(report, unknown=unknown)

    @phase("adding the hotels")
    def with_hotels(self, catalog: Source) -> "HotelRecommender":
        """Adds a catalogue's new hotels without training. `hotels.add` also saves them.

        Args:
            catalog: A frame or file of hotels. Those with learned vectors keep them.

        Returns:
            A copy in memory that knows them too.

        Example:
            >>> new = hotel_world.catalog[:1].assign(item_id="new")
            >>> hotel_model.with_hotels(new).knows(["new"]).tolist()
            [True]
        """
        model = with_new_hotels(self._model, self.fitted.reader.catalog(catalog))
        return HotelRecommender(dataclasses.replace(self.fitted, model=model, path=None))

    def with_actions(self, actions: Sequence[str]) -> "HotelRecommender":
        """Says what further action names mean, beyond those that the model was fitted with.

        Args:
            actions: As in `EventColumns`, such as ["cart:ignore", "paid:booking"].

        Returns:
            A copy that reads events with them.

        Example:
            >>> paid = pd.DataFrame({"session_id": [1], "step": 1, "item_id": 7, "action": "paid"})
            >>> len(hotel_model.with_actions(["paid:booking"]).recommend(paid, k=3))
            3
        """
        reader = self.fitted.training_reader
        columns = dataclasses.replace(reader.columns, actions=(*reader.columns.actions, *actions))
        reader = dataclasses.replace(reader, columns=columns)
        return HotelRecommender(dataclasses.replace(self.fitted, training_reader=reader))

    def hotels(self) -> pd.DataFrame:
        """Lists every hotel that the model knows.

        Returns:
            Each one's id, its training sessions, its market and the origin of its vector.

        Example:
            >>> list(hotel_model.hotels().columns)
            ['item_id', 'sessions', 'market', 'origin']
        """
        rows = np.arange(1, len(self._inventory))
        table = answers.hotel_list(self._model, rows, self._inventory.counts[rows])
        return table.drop(columns="rank").rename(columns={"score": "sessions"})

    def vectors(self, terms: bool = False) -> pd.DataFrame:
        """Gives the vectors of the hotels that have one.

        Args:
            terms: Whether to give those of the users, types, concepts or texts instead.

        Returns:
            A row for each, indexed by id as text.

        Example:
            >>> hotel_model.vectors().loc["1"].shape
            (8,)
        """
        embedding = self._embedding
        if terms:
            vectors = embedding.term_vectors[1:, : embedding.vectors.shape[1]]
            return pd.DataFrame(vectors, embedding.terms.values.rename("term"))
        rows = np.flatnonzero(embedding.origin != Origin.NONE)
        ids = self._inventory.hotels.values[rows - 1].rename("item_id")
        return pd.DataFrame(embedding.vectors[rows], ids)

    @phase("exporting")
    def export(self, output: PathLike, terms: bool = False) -> int:
        """Writes the `vectors` to a file.

        Args:
            output: A table's name, such as x.parquet, or one for word2vec's format: .txt, .vec or
                .w2v for its text, and .bin for its binary form. Any may end in .gz.
            terms: As for `vectors`.

        Returns:
            How many vectors were written.

        Example:
            >>> hotel_model.export("vectors.parquet") == len(hotel_model.vectors())
            True
        """
        vectors, origin = self.vectors(terms), self._embedding.origin
        if not len(vectors):
            raise JaxtripError(f"{self.config.name} has no users, types or concepts to export")
        origins = None if terms else ORIGIN_NAMES[origin[origin != Origin.NONE]]
        check_output(Path(output).expanduser(), marks=self.fitted.source_marks)
        write_vectors(vectors, origins, Path(output).expanduser())
        return len(vectors)

    def knows(self, hotels: Sequence[str | int]) -> np.ndarray:
        """Tells which hotels the model knows, with or without a vector.

        Args:
            hotels: Their ids.

        Returns:
            A boolean for each.

        Example:
            >>> hotel_model.knows([1, "Atlantis"]).tolist()
            [True, False]
        """
        if isinstance(hotels, str) or not isinstance(hotels, Iterable):
            raise JaxtripError(f"knows takes a list of ids, such as [{hotels!r}]")
        return self._rows(hotels) != UNKNOWN

    @property
    def markets(self) -> list[str]:
        """The names of the markets that the model knows."""
        return self._inventory.markets.values.tolist()

    def warm_up(self, most_k: int = 100) -> None:
        """Compiles all that one session can need, so that no later call waits.

        Args:
            most_k: The longest list that will be asked for.

        Example:
            >>> hotel_model.warm_up(10)
        """
        for size in padded_sizes(max(len(self._inventory), most_k), 256):
            for k in padded_sizes(most_k, 16):
                top_k_padded(np.zeros((1, size)), k)
        self._model.market_hotels(EVERYWHERE)
        if self.config.name == "queries":
            self.complete("")
        if self.config.name == "concepts":
            self._concept_search.warm_up()
        self._model.warm_up()

    @functools.cached_property
    def _completer(self) -> Completer:
        return Completer(self._embedding, self._inventory)

    @functools.cached_property
    def _concept_search(self) -> ConceptSearch:
        return ConceptSearch(self._model)

    def _rows(self, hotels: Sequence[str | int]) -> np.ndarray:
        known = self._inventory.hotels
        return known.encode([read_id(str(hotel), known) for hotel in hotels])

    def _row(self, hotel: str | int) -> int:
        (row,) = self._rows([hotel])
        if row == UNKNOWN:
            raise JaxtripError(f"the model does not know the hotel {str(hotel)[:60]!r}")
        return row

    def _row_with_vector(self, hotel: str | int) -> int:
        if not self._embedding.has_vector(row := self._row(hotel)):
            raise JaxtripError(f"the hotel {hotel} has no vector: too little is known of it")
        return row

    def _market_code(self, name: str | None) -> int:
        if name is None:
            return EVERYWHERE
        spelled = self._inventory.find_market(str(name)) or str(name)
        return find_name(spelled, self.markets, "market") + 1

    def _require_method(self, method: MethodName) -> None:
        if self.config.name != method:
            raise JaxtripError(f"this needs a model of {method}, not of {self.config.name}")
