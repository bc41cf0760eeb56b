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
from jaxtrip.data.io.times import parse_moment
from jaxtrip.data.io.vectors import write_vectors
from jaxtrip.data.io.writing import write_table
from jaxtrip.data.rules.allowed import Rules
from jaxtrip.data.rules.candidates import Candidates
from jaxtrip.hotels import changes
from jaxtrip.hotels.answering import retrieval, sessions
from jaxtrip.hotels.answering.carousels import similar_to_all
from jaxtrip.hotels.answering.concept_search import ConceptSearch
from jaxtrip.hotels.answering.lists import best_of, hotel_list
from jaxtrip.hotels.answering.offer import Offer
from jaxtrip.hotels.answering.users import KnownUsers
from jaxtrip.hotels.config import DEFAULT_K, MethodName
from jaxtrip.hotels.evaluation.report import HotelReport
from jaxtrip.hotels.evaluation.scores import evaluate
from jaxtrip.hotels.methods.queries.completion import Completer
from jaxtrip.hotels.model.embedding import ORIGIN_NAMES, Origin
from jaxtrip.hotels.model.inventory import EVERYWHERE, Status
from jaxtrip.hotels.workdir import FittedRun, restore

_Texts = str | Sequence[str]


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
        self.config, self.offer = self._model.config, Offer(self.fitted)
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
        embedding, inventory = self._embedding, self._inventory
        facts = inventory.market_of, inventory.statuses, inventory.facts["price"].to_numpy(float)
        return hash_arrays([embedding.vectors, embedding.bias, *facts])

    @phase("recommending")
    def recommend(
        self,
        events: Source | None = None,
        k: int = DEFAULT_K,
        keep_clicked: bool = False,
        *,
        by_user: bool = False,
        users: Candidates | None = None,
        everywhere: bool = False,
        where: _Texts = (),
        candidates: Candidates | None = None,
        columns: _Texts = (),
    ) -> pd.DataFrame:
        """Lists the best hotels of each session's market.

        Args:
            events: A frame or file of the sessions so far.
            k: The most hotels to give for each session.
            keep_clicked: Whether to offer the hotels that a session has clicked already.
            by_user: Whether to give one list a user, from their whole history and without it.
            users: In place of events, the ids of users that `als` or `bpr` was fitted to.
            everywhere: Whether to look beyond the latest market.
            where: Conditions on the catalogue's columns, such as "price<200". All must hold.
            candidates: The hotels that are available: ids, a dict of each session's, or a table.
            columns: Those of the catalogue to add to the result.

        Returns:
            Up to k rows per session. `basis` is "popular" where nothing is known of the session.
            A session with no hotel to offer has one row, of rank 0 and without an item.
            `attrs["unknown"]` counts, by column, the values that the model does not know. If it
            knows no hotel of several sessions, that is an error.

        Example:
            >>> list(hotel_model.recommend(hotel_world.events[:20], k=3).columns)
            ['session_id', 'rank', 'item_id', 'score', 'basis', 'origin']
        """
        k, rules = check_k(k), self._rules(where, candidates, columns)
        asked = self._asked(events, by_user, users)
        found = sessions.recommendations(
            self.fitted, self.offer, asked, k, rules, keep_clicked, everywhere
        )
        return self.offer.with_columns(found, columns)

    @phase("ranking")
    def rank(
        self,
        events: Source,
        candidates: Candidates | None = None,
        *,
        where: _Texts = (),
        columns: _Texts = (),
    ) -> pd.DataFrame:
        """Re-ranks each session's candidates, and gives their features for a ranker of your own.

        Args:
            events: A frame or file of the sessions so far, with their clicks and skips.
            candidates: A table of session_id and item_id, in the order that they would be shown,
                or one list of ids for all. By default, each session's latest list shown.
            where: As for `recommend`. A candidate that fails, or is withdrawn, is left out.
            columns: As for `recommend`.

        Returns:
            A row for each candidate, best first within its session. An unknown hotel goes last,
            unless the model has a ranker and no catalogue.

        Example:
            >>> events = pd.DataFrame({"session_id": 1, "step": [1, 2], "item_id": [1, 7]})
            >>> candidates = pd.DataFrame({"session_id": 1, "item_id": [999, 13]})
            >>> hotel_model.rank(events, candidates)["item_id"].tolist()
            [13, 999]
        """
        rules = self._rules(where, None, columns)
        found = sessions.ranked_candidates(self.fitted, self.offer, events, candidates, rules)
        return self.offer.with_columns(found, columns)

    def similar(
        self,
        hotel: str | int,
        k: int = DEFAULT_K,
        everywhere: bool = False,
        *,
        where: _Texts = (),
        candidates: Candidates | None = None,
        columns: _Texts = (),
    ) -> pd.DataFrame:
        """Lists the hotels whose vectors are nearest to one's.

        Args:
            hotel: Its id.
            k: The most hotels to give.
            everywhere: Whether to look beyond its market.
            where: As for `recommend`.
            candidates: Likewise.
            columns: Likewise.

        Returns:
            A row for each hotel, whose score is the cosine.

        Example:
            >>> list(hotel_model.similar(1, k=3).columns)
            ['rank', 'item_id', 'score', 'market', 'origin']
        """
        row, units = self._row_with_vector(hotel), self._embedding.unit_vectors
        market = EVERYWHERE if everywhere else self._inventory.market_of[row]
        hotels = self._left_by(market, where, candidates)
        hotels = hotels[self._embedding.has_vector(hotels) & (hotels != row)]
        best = best_of(hotels, units[hotels] @ units[row], check_k(k))
        return self.offer.with_columns(hotel_list(self._model, *best), columns)

    @phase("finding neighbours")
    def similar_all(
        self,
        k: int = DEFAULT_K,
        everywhere: bool = False,
        *,
        where: _Texts = (),
        candidates: Candidates | None = None,
        columns: _Texts = (),
        wide: bool = False,
    ) -> pd.DataFrame:
        """Gives `similar` for every hotel, and fills short lists from the hotels nearby.

        Args:
            k: The length of the lists.
            everywhere: As for `similar`.
            where: Likewise. The rules are on the entries, and every hotel has a list.
            candidates: Likewise.
            columns: Likewise.
            wide: Whether to give a row for each hotel, in place of one for each entry.

        Returns:
            The `basis` of an entry is "similar", "nearby" or, without coordinates, "popular" in
            the market. An empty list has one row, of rank 0.

        Example:
            >>> list(hotel_model.similar_all(k=3).columns)
            ['hotel_id', 'rank', 'item_id', 'score', 'basis']
        """
        if wide and len(columns):
            raise JaxtripError("columns need a row for each entry, which wide does not give")
        is_allowed = self.offer.permitted(self._rules(where, candidates, columns)).hotels
        found = similar_to_all(self._model, check_k(k), everywhere, is_allowed, wide)
        return self.offer.with_columns(found, columns)

    def popular(
        self,
        market: str | None = None,
        k: int = DEFAULT_K,
        *,
        where: _Texts = (),
        candidates: Candidates | None = None,
        columns: _Texts = (),
    ) -> pd.DataFrame:
        """Lists the hotels that are in the most training sessions.

        Args:
            market: Its name, in any letter case. By default, all markets.
            k: The most hotels to give.
            where: As for `recommend`.
            candidates: Likewise.
            columns: Likewise.

        Returns:
            A table like that of `similar`, whose score is the number of sessions.

        Example:
            >>> hotel_model.popular("market 2", k=2)["market"].tolist()
            ['Market 2', 'Market 2']
        """
        hotels = self._left_by(self._market_code(market), where, candidates)[: check_k(k)]
        found = hotel_list(self._model, hotels, self._inventory.counts[hotels])
        return self.offer.with_columns(found, columns)

    def search(
        self,
        concept: str,
        market: str | None = None,
        k: int = DEFAULT_K,
        *,
        where: _Texts = (),
        candidates: Candidates | None = None,
        columns: _Texts = (),
    ) -> pd.DataFrame:
        """With a model of `concepts`, lists the hotels that best fit a wish.

        Praised hotels come first, and then those whose reviews are silent.

        Args:
            concept: Names or phrases of concepts, such as "family-friendly beaches". With the
                phrases extra, any words.
            market: Its name. By default, all markets.
            k: The most hotels to give.
            where: As for `recommend`.
            candidates: Likewise.
            columns: Likewise.

        Returns:
            A table like that of `similar`, with the counts of `praise` and `complaints`. It is
            empty if no hotel is praised. `attrs` has the `concepts` sought, and any `notes`.

        Example:
            >>> praise = pd.DataFrame({"hotel": [1, 2], "concept": ["spa", "pool"], "sentiment": 1})
            >>> hotels.fit(praise, "concepts").search("pool", k=1)["item_id"].tolist()
            ['2']
        """
        self._require_method("concepts", "search")
        hotels = self._left_by(self._market_code(market), where, candidates)
        found = self._concept_search.hotels(concept, hotels, check_k(k))
        return self.offer.with_columns(found, columns)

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
        self._require_method("concepts", "concepts")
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
        self._require_method("queries", "complete")
        return self._completer(query, check_k(k), earlier)

    @phase("evaluating")
    def evaluate(
        self, events: Source, k: int = DEFAULT_K, test_after: str | None = None
    ) -> HotelReport:
        """Scores the model beside the baselines. Sessions that it was fitted to are left out.

        Args:
            events: A frame or file of the sessions to score.
            k: The length of the lists.
            test_after: A date or time. Only later hotels are scored, each from all its user's
                earlier events.

        Returns:
            A report to print, with `scores`, `known_market_scores`, `booked_mrr` and `left_out`.

        Example:
            >>> unseen = hotels.HotelWorld(markets=2, hotels_per_market=24, sessions=99, seed=1)
            >>> list(hotel_model.evaluate(unseen.events).scores)
            ['model', 'popularity', 'cooccurrence', 'random_walk']
        """
        fitted, k = self.fitted, check_k(k)
        after = None if test_after is None else parse_moment(test_after, "test_after")
        log, unknown = sessions.read_sessions(fitted, events, by_user=after is not None)
        report = evaluate(fitted.model, fitted.ranker, log, k, fitted.trained_on, after)
        return dataclasses.replace(report, unknown=unknown)

    @phase("adding the hotels")
    def with_hotels(self, catalog: Source) -> "HotelRecommender":
        """Adds new hotels and corrects known ones, without training. `hotels.add` also saves them.

        Args:
            catalog: A frame or file of hotels. Those with learned vectors keep them.

        Returns:
            A copy in memory that knows them too.

        Example:
            >>> new = hotel_world.catalog[:1].assign(item_id="new")
            >>> hotel_model.with_hotels(new).knows(["new"]).tolist()
            [True]
        """
        return HotelRecommender(changes.with_added(self.fitted, catalog))

    def without_hotels(self, hotels: Candidates) -> "HotelRecommender":
        """Withdraws hotels. `hotels.remove` also saves that.

        Args:
            hotels: Their ids, or a table of them.

        Returns:
            A copy in memory that does not offer them. Clicks on them still count as history.

        Example:
            >>> len(hotel_model.without_hotels([1, 2]).popular(candidates=[1, 2, 3]))
            1
        """
        return HotelRecommender(changes.with_removed(self.fitted, hotels))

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
            Each one's id, its training sessions, its market and the origin of its vector. If any
            hotel is withdrawn, its `status` says why.

        Example:
            >>> list(hotel_model.hotels().columns)
            ['item_id', 'sessions', 'market', 'origin']
        """
        rows = np.arange(1, len(self._inventory))
        table = hotel_list(self._model, rows, self._inventory.counts[rows])
        if (statuses := self._inventory.statuses[rows]).any():
            table["status"] = np.array([status.name.lower() for status in Status])[statuses]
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

    def retrieval_vectors(self) -> pd.DataFrame:
        """Gives the hotels on offer to a search index. See `query_vectors`.

        Returns:
            Each one's `item_id`, `market`, the catalogue's columns, and its vector as v0, v1 ...

        Example:
            >>> list(hotel_model.retrieval_vectors().columns[[0, 1, -1]])
            ['item_id', 'market', 'v16']
        """
        return retrieval.hotel_side(self._model, self.offer)

    def query_vectors(
        self,
        events: Source | None = None,
        *,
        by_user: bool = False,
        users: Candidates | None = None,
    ) -> pd.DataFrame:
        """Gives vectors whose inner products with the `retrieval_vectors` are `recommend`'s scores.

        For `best`, those are the scores before its reranker.

        Args:
            events: As for `recommend`.
            by_user: Likewise.
            users: Likewise.

        Returns:
            A row for each session, by its id. `attrs["markets"]` lists where each is searching.

        Example:
            >>> hotel_model.query_vectors(hotel_world.events[:1]).shape
            (1, 17)
        """
        return retrieval.query_side(self._model, self._asked(events, by_user, users))

    @phase("exporting")
    def export(self, output: PathLike, terms: bool = False, retrieval: bool = False) -> int:
        """Writes the `vectors` to a file.

        Args:
            output: A table's name, such as x.parquet, or one for word2vec's format: .txt, .vec or
                .w2v for its text, and .bin for its binary form. Any may end in .gz.
            terms: As for `vectors`.
            retrieval: Whether to write the `retrieval_vectors` instead, as a table.

        Returns:
            How many vectors were written.

        Example:
            >>> hotel_model.export("vectors.parquet") == len(hotel_model.vectors())
            True
        """
        path = Path(output).expanduser()
        check_output(path, marks=self.fitted.source_marks)
        if retrieval:
            if terms:
                raise JaxtripError("give terms or retrieval, not both")
            write_table(table := self.retrieval_vectors(), path)
            return len(table)
        vectors, origin = self.vectors(terms), self._embedding.origin
        if not len(vectors):
            raise JaxtripError(f"{self.config.name} has no users, types or concepts to export")
        origins = None if terms else ORIGIN_NAMES[origin[origin != Origin.NONE]]
        write_vectors(vectors, origins, path)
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
        self.offer.names_of("id")

    @functools.cached_property
    def _completer(self) -> Completer:
        return Completer(self._embedding, self._inventory)

    @functools.cached_property
    def _concept_search(self) -> ConceptSearch:
        return ConceptSearch(self._model)

    @functools.cached_property
    def _users(self) -> KnownUsers:
        return KnownUsers(self._model)

    def _asked(
        self, events: Source | None, by_user: bool, users: Candidates | None
    ) -> sessions.Asked:
        if events is not None and users is None:
            return sessions.of_events(self.fitted, events, self._users if by_user else None)
        if users is not None and events is None:
            return sessions.of_users(self.fitted, users, self._users)
        raise JaxtripError("give either events or users")

    def _rules(self, where: _Texts, candidates: Candidates | None, columns: _Texts) -> Rules:
        """A slip in a condition or a column is found before any events are read."""
        rules = Rules(candidates=candidates, where=where)
        for condition in rules.where:
            self.offer.facts.passing(condition)
        self.offer.names_of(columns)
        return rules

    def _left_by(self, market: int, where: _Texts, candidates: Candidates | None) -> np.ndarray:
        hotels, rules = self._model.market_hotels(market), Rules(candidates=candidates, where=where)
        return hotels[self.offer.permitted(rules).hotels[hotels]] if rules else hotels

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

    def _require_method(self, method: MethodName, call: str) -> None:
        if self.config.name != method:
            raise JaxtripError(
                f"{call} needs a model of {method}, not of {self.config.name}: fit one with "
                f'--method={method}, or hotels.fit(table, "{method}")'
            )
