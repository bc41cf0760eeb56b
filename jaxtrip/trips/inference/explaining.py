"""Why an item is as likely as it is: what the model says without each stay, and the counts."""

import dataclasses
import functools
import json

import numpy as np
import pandas as pd

from jaxtrip.core.numerics.topk import as_bits
from jaxtrip.core.score_tables import Json, as_html
from jaxtrip.data.rules.allowed import Allowed
from jaxtrip.trips.config import MAX_CONTEXT
from jaxtrip.trips.inference.answering import MOST_TOGETHER, Answerer, Question
from jaxtrip.trips.inference.catalogue import ItemCatalogue
from jaxtrip.trips.inference.ensemble import Ensemble
from jaxtrip.trips.inference.request import Request

_COUNTS = ("trips_went_on", "next", "later")


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """Why one city is as likely as it is to come next. Printing it gives a table.

    Attributes:
        item: The city's id.
        probability: That it comes next.
        stays: A row for each stay so far, in order: its `id`, the `probability_without` it, and
            its `effect`, which is the difference. Then, of the training trips, how many
            `trips_went_on` from its city, and how many of those reached the item `next`, or at
            any `later` point.
        history_effect: The same difference for the user's earlier trips together, if any are given.
        summary: The main facts in words.
        unknown: By column, the values given that the model has never seen.
        ignored: The columns given that the model does not use.

    Example:
        >>> list(model.explain([3, 7], item=3).stays.columns)
        ['id', 'probability_without', 'effect', 'trips_went_on', 'next', 'later']
    """

    item: str
    probability: float
    stays: pd.DataFrame
    history_effect: float | None
    summary: str
    unknown: dict[str, list[str]]
    ignored: list[str]

    def as_json(self) -> Json:
        """The figures that `--json` prints.

        Returns:
            Its attributes, with `stays` as a list.

        Example:
            >>> model.explain([3, 7], item=3).as_json()["item"]
            '3'
        """
        return vars(self) | {"stays": self.stays.to_dict("records")}

    def __repr__(self) -> str:
        table = self.stays.round(4).to_string(index=False) if len(self.stays) else ""
        return "\n\n".join(filter(None, [self.summary, table, *self._notes()]))

    def _repr_html_(self) -> str:
        return as_html(self.summary, self.stays, *self._notes())

    def _notes(self) -> list[str]:
        notes = {"Unknown": self.unknown, "Ignored": self.ignored}
        return [f"{name}: {json.dumps(v, ensure_ascii=False)}" for name, v in notes.items() if v]


class Explainer:
    """Of one ensemble's answers."""

    def __init__(self, ensemble: Ensemble, answerer: Answerer, catalogue: ItemCatalogue) -> None:
        self._ensemble, self._answerer, self._catalogue = ensemble, answerer, catalogue

    def explain(self, question: Question, item: object) -> Explanation:
        """Only the stays that the model looks at are left out in turn."""
        code, request = self._catalogue.code_of(item, "item"), question.request
        rows = np.arange(request.prefix.lengths[0])[-MAX_CONTEXT:]
        probability, as_stranger, *without = self._probabilities(
            code,
            [request, request.without_history(), *map(request.without_stay, rows.tolist())],
        )
        given = request.trip.frame[self._ensemble.workdir.schema.item]
        stays = pd.DataFrame({"id": [given[row] for row in rows], "probability_without": without})
        stays["effect"] = probability - stays["probability_without"]
        counts = self._count_trips(question.visited.items[rows], code)
        stays[list(_COUNTS)] = counts
        past = request.histories
        has_history = past is not None and past.index[request.prefix.first[0]] > 0
        history_effect = probability - as_stranger if has_history else None
        (id,) = self._catalogue.vocabulary.decode(np.array([code]))
        summary = self._summary(id, probability, stays, history_effect)
        return Explanation(
            id, probability, stays, history_effect, summary, request.unknown, request.ignored
        )

    def _probabilities(self, item: int, requests: list[Request]) -> list[float]:
        """As the only candidate of each, which needs no program of its own."""
        only = Allowed.of(as_bits(np.arange(len(self._catalogue.vocabulary)) == item)[None])
        questions = [self._answerer.encode(r, 1)._replace(allowed=only) for r in requests]
        return [
            answer.probabilities[0]
            for start in range(0, len(questions), MOST_TOGETHER)
            for answer in self._answerer.answer(questions[start : start + MOST_TOGETHER])
        ]

    def _count_trips(self, origins: np.ndarray, item: int) -> np.ndarray:
        """[origin, count]. A trip counts once, however often it makes a move."""
        items, trips, by_item, starts = self._routes
        last_arrival = np.full(trips[-1] + 1, -1)
        arrivals = by_item[starts[item] : starts[item + 1]]
        np.maximum.at(last_arrival, trips[arrivals], arrivals)
        counts = np.zeros((len(origins), len(_COUNTS)), int)
        for n, origin in enumerate(origins):
            rows = by_item[starts[origin] : starts[origin + 1]]
            rows = rows[trips[rows + 1] == trips[rows]]
            kinds = rows, rows[items[rows + 1] == item], rows[last_arrival[trips[rows]] > rows]
            counts[n] = [len(np.unique(trips[of_kind])) for of_kind in kinds]
        return counts

    @functools.cached_property
    def _routes(self) -> tuple[np.ndarray, ...]:
        """Each training stay's item and trip, the stays by item, and where each item's begin."""
        table = self._ensemble.stay_table
        items, trips = table["item"].to_numpy(), np.cumsum(np.append(table["position"], 0) == 0)
        starts = np.cumsum(np.bincount(items + 1, minlength=len(self._catalogue.vocabulary) + 1))
        return items, trips, np.argsort(items, kind="stable"), starts

    def _summary(
        self, item: str, probability: float, stays: pd.DataFrame, history_effect: float | None
    ) -> str:
        def name(id: str) -> str:
            return self._catalogue.names.get(id, id)

        sentences = [f"{name(item)} comes next with probability {_percent(probability)}."]
        if len(stays):
            main, last = stays.iloc[stays["effect"].abs().argmax()], stays.iloc[-1]
            without = _percent(main["probability_without"])
            sentences.append(f"{name(main['id'])} moves it most: without that stay, {without}.")
            went = f"{last['next']:,} of {last['trips_went_on']:,} trips went"
            move = f"{went} from {name(last['id'])} to {name(item)}."
            nobody = f"No training trip went on from {name(last['id'])}."
            sentences.append(move if last["trips_went_on"] else nobody)
        if history_effect is not None:
            without = _percent(probability - history_effect)
            sentences.append(f"Without the user's earlier trips, it would be {without}.")
        return " ".join(sentences)


def _percent(probability: float) -> str:
    return f"{probability:.1%}" if probability >= 0.01 else f"{100 * probability:.2g}%"
