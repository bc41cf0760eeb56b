"""A model's scores beside the baselines', as a table or as JSON."""

import dataclasses
from collections.abc import Mapping

import numpy as np
import pandas as pd

from jaxtrip.core.numerics.metrics import Scores, summarise
from jaxtrip.core.score_tables import (
    MODEL,
    Json,
    as_html,
    format_left_out,
    format_period,
    format_scores,
    scores_as_frame,
    scores_as_json,
)

LIVE = "live"
"""The model again, told nothing of the stay to predict, where `MODEL` was told something."""
_LONGEST_GROUP = 10


@dataclasses.dataclass(frozen=True, repr=False)
class TripReport:
    """The scores of a model of trips beside the baselines. Printing it gives a table.

    Attributes:
        title: What was scored, and by which folds.
        k: The length of the lists.
        scores: By name, those of "model", perhaps "live", and each baseline. It is empty if there
            was nothing to score.
        by_length: The same, by the number of stays up to and including the one predicted.
        left_out: How many targets were not scored, by reason.
        ranks: By name, each target's rank, with 0 for a miss. They serve paired comparisons.
        targets: Row for row with the ranks, the `trip`, its `length` and the right `item`.
        unknown: By column, how many values of the data the model does not know.
        not_after_training: How many targets are no later than the last training row.

    Example:
        >>> report = model.out_of_fold()
        >>> list(report.scores)[:4]
        ['model', 'live', 'popularity', 'transitions']
    """

    title: str
    k: int
    scores: Mapping[str, Scores]
    by_length: Mapping[str, Mapping[str, Scores]]
    left_out: Mapping[str, int]
    ranks: Mapping[str, np.ndarray] = dataclasses.field(repr=False, compare=False)
    targets: pd.DataFrame = dataclasses.field(repr=False, compare=False)
    unknown: Mapping[str, int] = dataclasses.field(default_factory=dict)
    not_after_training: int = 0

    def as_json(self) -> Json:
        """The figures that `--json` prints.

        Returns:
            `k`, the model's scores, the `baselines`, `by_length`, `left_out`, `unknown` and
            `not_after_training`.

        Example:
            >>> model.out_of_fold().as_json()["k"]
            4
        """
        return {
            "k": self.k,
            **_group_as_json(self.scores),
            "by_length": {name: _group_as_json(group) for name, group in self.by_length.items()},
            "left_out": dict(self.left_out),
            "unknown": dict(self.unknown),
            "not_after_training": self.not_after_training,
        }

    def __repr__(self) -> str:
        lines = [self.title, ""]
        if self.scores:
            labelled = {self._label(name): scores for name, scores in self.scores.items()}
            headings = (f"{measure}@{self.k}" for measure in ("accuracy", "MRR", "NDCG"))
            lines += [*format_scores(labelled, *headings), "", *self._length_table()]
        else:
            lines.append("Nothing is left to score.")
        return "\n".join(lines + self._closing_lines())

    def _repr_html_(self) -> str:
        scores = scores_as_frame(self.scores).rename(index=self._label)
        by_length = {
            length: {self._label(name): row.accuracy for name, row in group.items()}
            for length, group in self.by_length.items()
        }
        accuracies = pd.DataFrame(by_length).rename_axis(columns="accuracy by length")
        return as_html(
            f"{self.title}; lists of {self.k}", scores, accuracies, *self._closing_lines()
        )

    def _closing_lines(self) -> list[str]:
        period = format_period(self.not_after_training, len(self.targets))
        return format_left_out("Targets", self.left_out) + period

    def _length_table(self) -> list[str]:
        groups = self.by_length.values()
        rows = {"length": list(self.by_length)}
        rows["targets"] = [str(group[MODEL].targets) for group in groups]
        for name in (MODEL, "popularity", "transitions"):
            rows[self._label(name)] = [f"{group[name].accuracy:.3f}" for group in groups]
        return [f"{name:<15}" + "".join(f"{cell:>7}" for cell in row) for name, row in rows.items()]

    def _label(self, name: str) -> str:
        labels = {MODEL: "model, contest", LIVE: "model, live"} if LIVE in self.scores else {}
        return labels.get(name, name)


def make_report(
    title: str,
    k: int,
    ranks: Mapping[str, np.ndarray],
    targets: pd.DataFrame,
    left_out: Mapping[str, int],
) -> TripReport:
    """Summarises the ranks, overall and by the lengths of their trips."""
    by_length = {
        label: {name: summarise(r[rows]) for name, r in ranks.items()}
        for label, rows in length_groups(targets).items()
    }
    scores = {name: summarise(r) for name, r in ranks.items()}
    return TripReport(title, k, scores, by_length, left_out, ranks, targets)


def length_groups(targets: pd.DataFrame) -> dict[str, np.ndarray]:
    """By a label such as "3" or "10+", which of the targets end a trip of that length."""
    groups = np.minimum(targets["length"].to_numpy(), _LONGEST_GROUP)
    return {f"{n}+" if n == _LONGEST_GROUP else str(n): groups == n for n in np.unique(groups)}


def _group_as_json(scores: Mapping[str, Scores]) -> Json:
    baselines = {name: dataclasses.asdict(row) for name, row in scores.items()}
    model, live = baselines.pop(MODEL, None), baselines.pop(LIVE, None)
    both = {"contest": model, LIVE: live} if live else {}
    return {**scores_as_json(scores.get(MODEL)), **both, "baselines": baselines}
