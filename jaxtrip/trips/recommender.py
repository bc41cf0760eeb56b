"""A trained workdir, ready to answer in the user's ids."""

import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Array

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.files import PathLike
from jaxtrip.core.progress import log, phase
from jaxtrip.core.ranked_lists import check_k
from jaxtrip.core.runs.outputs import check_output, stored_marks
from jaxtrip.core.score_tables import as_html
from jaxtrip.data.io.tables import Source
from jaxtrip.data.io.vectors import write_vectors
from jaxtrip.data.one_trip import Record
from jaxtrip.data.rules.allowed import Rules
from jaxtrip.data.rules.candidates import Candidates, Ids
from jaxtrip.trips.config import DEFAULT_BEAM, DEFAULT_K, DEFAULT_STEPS, nearest_preset
from jaxtrip.trips.evaluation.report import TripReport
from jaxtrip.trips.evaluation.scoring import Evaluator, out_of_fold
from jaxtrip.trips.evaluation.targets import TargetChoice
from jaxtrip.trips.evaluation.verdict import verdict
from jaxtrip.trips.inference.answering import Answerer, NextItems, joined
from jaxtrip.trips.inference.catalogue import ItemCatalogue
from jaxtrip.trips.inference.ensemble import Ensemble
from jaxtrip.trips.inference.explaining import Explainer, Explanation
from jaxtrip.trips.inference.planning import Search
from jaxtrip.trips.inference.request import GivenStays
from jaxtrip.trips.inference.scoring import Scorer
from jaxtrip.trips.inference.tables import TableScorer
from jaxtrip.trips.model.weights import hash_weights
from jaxtrip.trips.workdir import Workdir


class Recommender:
    """Answers "where next?" with the mean probabilities of a trained workdir's models.

    Args:
        workdir: The folder of a run that `train` made.
        *others: Further runs on the same data, whose models join the mean.
        places: A table of the items, whose columns `where` may then name. It changes no score.

    Attributes:
        config: Its settings.
        workdir: The run on disk, whose `path` is the folder.
        paths: Its folder, and those of any other runs that answer with it.
        folds: The folds that answer, or that the refit followed.
        is_refit: Whether one model that was trained on every trip answers in their place.
        devices_used: How many devices `train` stepped on just now, or else 0.
        module: The Flax module. Of several models, this and all that follows is the first one's.
        params: Its params.

    Example:
        >>> model = jaxtrip.Recommender("runs/mine")
        >>> model.folds
        [0]
    """

    @phase("loading")
    def __init__(self, workdir: PathLike, *others: PathLike, places: Source | None = None) -> None:
        runs = [Workdir.open(path) for path in (workdir, *others)]
        for other in runs[1:]:
            _require_same_data(runs[0], other)
        first, *_ = ensembles = [Ensemble.of(run) for run in runs]
        self.workdir, self.folds, self.is_refit = runs[0], first.folds, first.is_refit
        self.paths, self.devices_used = [run.path for run in runs], 0
        self.config, self.vocabularies = self.workdir.config, first.vocabularies
        models = [model for group in ensembles for model in group.models()]
        self._scorer = scorer = Scorer(models)
        self.module, self.params = models[0].module, scorer.weights[0].params
        self.catalogue = ItemCatalogue(first, scorer.weights[0], scorer.is_offered, places)
        parts = ensembles, self.workdir.reading_conventions(self.vocabularies), scorer
        self.answerer = Answerer(*parts, self.catalogue)
        self._tables = TableScorer(*parts, self.catalogue)
        self.evaluator = Evaluator(self._tables)
        self._explainer = Explainer(first, self.answerer, self.catalogue)

    def __repr__(self) -> str:
        return f"Recommender({str(self.workdir.path)!r})"

    def _repr_html_(self) -> str:
        run = self.workdir
        facts = {
            "version": self.version,
            "preset": nearest_preset(self.config),
            "answers by": " and ".join(map(str, self._tables.ensembles)),
            "trained on": f"{run.data.trips:,} trips, {run.data.stays:,} stays",
            "items": f"{self._scorer.offered_count:,}",
            "columns": ", ".join(run.schema.columns),
        }
        return as_html(pd.Series(facts).to_frame(repr(self)))

    @classmethod
    def load(cls, workdir: PathLike, *others: PathLike) -> "Recommender":
        """Opens a trained run, as `Recommender(workdir)` does.

        Args:
            workdir: The folder of a run that `train` made.
            *others: Further runs on the same data, whose models join the mean.

        Returns:
            The recommender.

        Example:
            >>> model = jaxtrip.Recommender.load("runs/mine")
        """
        return cls(workdir, *others)

    @phase("predicting")
    def recommend(
        self,
        data: Source,
        k: int = DEFAULT_K,
        latest: bool = False,
        *,
        exclude_visited: bool = False,
        exclude_current: bool = False,
        candidates: Candidates | None = None,
        where: str | Sequence[str] = (),
    ) -> pd.DataFrame:
        """Predicts each trip's concealed stay or, if it has none, the stay after its last.

        Args:
            data: A frame or file with the training data's columns, or the challenge's folder.
                If the run has users, each trip draws on their earlier trips in it.
            k: How many cities to give for each trip.
            latest: Whether to answer only each user's last trip.
            exclude_visited: Whether to leave out the cities of the trip so far.
            exclude_current: Whether to leave out its latest city.
            candidates: The only cities to give: a list of ids, a dict with a list for each trip,
                or a frame or file of either.
            where: Conditions that must all hold, such as ["country=Gondal", "latitude>30"].

        Returns:
            k rows per trip, with the trip's id, `rank`, the city's id and `probability`. Ids are
            text, or integers where `data` is a frame that has whole numbers there.
            `attrs["unknown"]` counts, by column, the values that the model does not know. If it
            knows no city at all, that is an error. Rules change no probability, but may leave
            `attrs["short_lists"]`, and `attrs["empty_lists"]` names the trips without any row.

        Example:
            >>> list(model.recommend(world.test, k=4).columns)
            ['utrip_id', 'rank', 'city_id', 'probability']
        """
        rules = Rules(exclude_visited, exclude_current, candidates, where)
        return self._tables.recommend(data, check_k(k, self.largest_k), latest, rules)

    @phase("predicting")
    def probabilities(
        self, data: Source, items: Ids | None = None, latest: bool = False
    ) -> pd.DataFrame:
        """Gives the probabilities that `recommend` ranks by.

        Args:
            data: As for `recommend`.
            items: The cities to give, by default all. One that the model does not know gets 0.
            latest: As for `recommend`.

        Returns:
            A row for each trip and a column for each city, up to 500 million cells.

        Example:
            >>> model.probabilities(world.test, items=[3, 7]).shape == (len(world.truth), 2)
            True
        """
        return self._tables.probabilities(data, items, latest)

    def next(
        self,
        stays: GivenStays,
        following: Record | None = None,
        k: int = DEFAULT_K,
        last: bool | None = None,
        history: GivenStays = (),
        *,
        exclude_visited: bool = False,
        exclude_current: bool = False,
        candidates: Ids | None = None,
        where: str | Sequence[str] = (),
    ) -> NextItems:
        """Like `recommend`, for one trip and in milliseconds.

        Args:
            stays: The trip so far: its cities' ids, or dicts or a frame with the training data's
                columns. Only the city is required, and what follows from it is filled in.
            following: What is known of the stay to predict, such as its dates.
            k: How many cities to give.
            last: Whether that stay ends the trip. By default, neither is assumed. It may also
                stand in `following`.
            history: The same user's earlier stays, in the form of `stays`, for a run with users.
                With it, `stays` may be empty, to ask where their next trip begins.
            exclude_visited: As for `recommend`.
            exclude_current: Likewise.
            candidates: Likewise, as a list of ids.
            where: Likewise.

        Returns:
            The `items` as text, their `probabilities`, and any `unknown` values and `ignored`
            columns.

        Example:
            >>> answer = model.next([3, {"city_id": 7, "checkin": "2016-08-13"}], k=2)
            >>> len(answer.items)
            2
        """
        rules = Rules(exclude_visited, exclude_current, candidates, where)
        question = self.answerer.read(stays, following, k, last, history, rules)
        return self.answerer.answer([question])[0]

    def plan(
        self,
        data: Source | GivenStays,
        steps: int = DEFAULT_STEPS,
        k: int = DEFAULT_K,
        end: str | int | None = None,
        *,
        repeats: bool = False,
        beam: int = DEFAULT_BEAM,
        latest: bool = False,
        following: Record | None = None,
        history: GivenStays = (),
        exclude_visited: bool = False,
        exclude_current: bool = False,
        candidates: Candidates | None = None,
        where: str | Sequence[str] = (),
    ) -> pd.DataFrame:
        """Finds the likeliest ways to go on for some stops, by beam search.

        Args:
            data: A table of trips as for `recommend`, or a list of one trip's stays as for `next`.
            steps: How many stops to plan, up to 20.
            k: How many plans to give for each trip.
            end: The city that must be the last of those stops. It may have been visited, and need
                not meet the rules.
            repeats: Whether a stop may be a city of the trip or of the plan so far.
            beam: How many beginnings the search keeps. More is slower, and misses less.
            latest: For a table, as for `recommend`.
            following: For a list, what is known of the first stop, as for `next`.
            history: For a list, as for `next`.
            exclude_visited: As for `recommend`. It matters only with `repeats`.
            exclude_current: With `repeats`, whether each stop must differ from the one before.
            candidates: As for `recommend`, at each stop.
            where: Likewise.

        Returns:
            Up to k rows per trip: for a table its id, then `rank`, a column for each stop, and the
            `probability`, which is the product of the stops' own.

        Example:
            >>> list(model.plan([3, 7], steps=2).columns)
            ['rank', 'city_id_1', 'city_id_2', 'probability']
        """
        last_stop = None if end is None else self.catalogue.code_of(end, "end")
        search = Search(steps, k, beam, last_stop, repeats, exclude_current)
        rules = Rules(exclude_visited, False, candidates, where)
        if isinstance(data, list | tuple | pd.Series | np.ndarray):
            question = self.answerer.read(list(data), following, 1, None, history, rules)
            return self._tables.plan_one(question, search)
        if following is not None or len(history):
            raise JaxtripError(
                "following and history are for a list of stays: a table holds its own"
            )
        with phase("planning"):
            return self._tables.plan(data, latest, rules, search)  # type: ignore[arg-type]

    def explain(
        self,
        stays: GivenStays,
        item: str | int,
        following: Record | None = None,
        last: bool | None = None,
        history: GivenStays = (),
    ) -> Explanation:
        """Tells how far each stay moves one city's probability, and what the counts say.

        Args:
            stays: The trip so far, as for `next`.
            item: The city to explain.
            following: As for `next`.
            last: Likewise.
            history: Likewise.

        Returns:
            An explanation to print. A stay's effect is the probability less that without the stay.

        Example:
            >>> model.explain([3, 7], item=3).summary
            '3 comes next with probability ... from 7...'
        """
        return self._explainer.explain(self.answerer.read(stays, following, 1, last, history), item)

    @phase("evaluating")
    def evaluate(
        self,
        data: Source,
        truth: Source | None = None,
        k: int = DEFAULT_K,
        targets: TargetChoice = "final",
    ) -> TripReport:
        """Scores the model beside the baselines. Targets that the run has seen are left out.

        Args:
            data: The trips to score, as for `recommend`.
            truth: Each trip's id and the city that followed. By default, its last stay.
            k: The length of the lists.
            targets: "final", or "all" to score every prefix, knowing nothing of the next stay.

        Returns:
            A report to print, with `scores`, `left_out` and `unknown`.

        Example:
            >>> report = model.evaluate(world.test, world.truth)
            >>> report.scores["model"].targets == len(world.truth)
            True
        """
        return self.evaluator.evaluate(data, truth, check_k(k, self.largest_k), targets)

    def out_of_fold(self) -> TripReport:
        """Scores the last city of each finished fold's held-out trips. It needs no data.

        Returns:
            The report that training ends with.

        Example:
            >>> print(model.out_of_fold())
            Out of fold: the last step of ... trips, fold 0
            ...
        """
        if len(self.paths) > 1:
            log.info("out of fold, only the first run is scored: %s", self.paths[0])
        return out_of_fold(self.workdir)

    def verdict(self) -> str:
        """Says whether the model beats the best baseline out of fold, and what to try if not.

        Returns:
            The sentence that training ends with.

        Example:
            >>> model.verdict()
            'The model ... the best baseline, ...'
        """
        return verdict(self.out_of_fold(), self.workdir)

    def items(self) -> pd.DataFrame:
        """Lists the cities that the model knows.

        Returns:
            By id as text, each city's `stays` in the training data, its `region`, and its `name`
            if the places have names.

        Example:
            >>> list(model.items().columns)
            ['stays', 'region']
        """
        return self.catalogue.table.copy()

    def embeddings(self) -> pd.DataFrame:
        """Gives the vector of each city that the model was trained on.

        Returns:
            A row for each, by id as text.

        Example:
            >>> model.embeddings().loc["3"].shape
            (16,)
        """
        return self.catalogue.embeddings()

    def similar(
        self,
        item: str | int,
        k: int = 10,
        *,
        candidates: Ids | None = None,
        where: str | Sequence[str] = (),
    ) -> pd.DataFrame:
        """Lists the cities whose `embeddings` are nearest to one's.

        Args:
            item: Its id.
            k: The most cities to give.
            candidates: As for `next`.
            where: Likewise.

        Returns:
            A row for each, whose `score` is the cosine, with its name and region where known.

        Example:
            >>> list(model.similar(3, k=2).columns)
            ['rank', 'city_id', 'score', 'region']
        """
        return self.catalogue.similar(item, check_k(k), Rules(candidates=candidates, where=where))

    def export(self, output: PathLike) -> int:
        """Writes the `embeddings` to a file.

        Args:
            output: A table's name, such as x.parquet, or one for word2vec's format: .txt, .vec or
                .w2v for its text, and .bin for its binary form. Any may end in .gz.

        Returns:
            How many vectors were written.

        Example:
            >>> model.export("cities.parquet") == len(model.embeddings())
            True
        """
        path, vectors = Path(output).expanduser(), self.embeddings()
        check_output(path, marks=stored_marks([self.workdir.path]))
        if len(self._scorer.weights) > 1:
            log.info("these are the first model's vectors, since each fold has a space of its own")
        write_vectors(vectors, None, path)
        return len(vectors)

    def inputs(
        self, stays: GivenStays, following: Record | None = None, last: bool | None = None
    ) -> tuple[Array, Array]:
        """Encodes one trip for the `module`.

        Args:
            stays: As for `next`.
            following: Likewise.
            last: Likewise.

        Returns:
            The codes, [step, 1, feature], and the positions, [step, 1]. On the module's last axis,
            0 is the unknown city, and then come those of `items()` in order.

        Example:
            >>> logits = model.module.apply({"params": model.params}, *model.inputs([3, 7]))
            >>> logits.shape == (2, 1, 1 + len(model.items()))
            True
        """
        return self._scorer.module_inputs(*joined([self.answerer.read(stays, following, 1, last)]))

    def logits(
        self, stays: GivenStays, following: Record | None = None, last: bool | None = None
    ) -> pd.Series:
        """Gives the logits of the next city, as they are before any reranker.

        Args:
            stays: As for `next`.
            following: Likewise.
            last: Likewise.

        Returns:
            That of each city of the `embeddings`, by id as text.

        Example:
            >>> model.logits([3, 7]).index.equals(model.embeddings().index)
            True
        """
        question = self.answerer.read(stays, following, 1, last)
        return self.catalogue.of_trained(self._scorer.logits(*joined([question])))[0].rename(
            "logit"
        )

    def warm_up(self) -> None:
        """Compiles all that `next` can need for a k up to 100, so that no later call waits.

        Example:
            >>> model.warm_up()
        """
        self.answerer.warm_up(together=False)

    @functools.cached_property
    def version(self) -> str:
        """A hash of the weights that answer, by which to tell one training from another."""
        return hash_weights(self._scorer.weights)

    @property
    def largest_k(self) -> int:
        """The longest list that it gives: 1,000, or the number of cities trained on."""
        return self.answerer.largest_k


def _require_same_data(first: Workdir, other: Workdir) -> None:
    if (
        other.schema != first.schema
        or other.data.fingerprint != first.data.fingerprint
        or other.data.init_from != first.data.init_from
        or other.data.places != first.data.places
    ):
        raise JaxtripError(
            f"{first.path} and {other.path} were trained on different data or columns, "
            "so they cannot form one ensemble"
        )
