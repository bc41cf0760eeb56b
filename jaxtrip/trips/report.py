"""A model's scores beside the baselines', as a table or as JSON."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxtrip.core.metrics import Scores, summarise

MODEL = "model"
LIVE = "live"
"""The model again, told nothing of the stay to predict, where MODEL was told something."""
_LONGEST_GROUP = 10


@dataclasses.dataclass(frozen=True)
class Report:
    title: str
    k: int
    scores: Mapping[str, Scores]
    """The model's and each baseline's; empty if there was nothing to score."""
    by_length: Mapping[str, Mapping[str, Scores]]
    """The same, by the number of stays up to and including the one predicted."""
    left_out: Mapping[str, int]
    ranks: Mapping[str, np.ndarray] = dataclasses.field(repr=False, compare=False)
    """Target by target, for paired comparisons."""

    @classmethod
    def of_ranks(
        cls,
        title: str,
        k: int,
        ranks: Mapping[str, np.ndarray],
        stays: np.ndarray,
        left_out: Mapping[str, int] | None = None,
    ) -> "Report":
        groups = np.minimum(stays, _LONGEST_GROUP)
        by_length = {
            f"{length}{'+' * int(length == _LONGEST_GROUP)}": {
                name: summarise(own[groups == length]) for name, own in ranks.items()
            }
            for length in np.unique(groups)
        }
        scores = {name: summarise(own) for name, own in ranks.items()}
        return cls(title, k, scores, by_length, left_out or {}, ranks)

    def as_json(self) -> dict[str, Any]:
        return {
            "k": self.k,
            **_scores_json(self.scores),
            "by_length": {length: _scores_json(own) for length, own in self.by_length.items()},
            "left_out": dict(self.left_out),
        }

    def __str__(self) -> str:
        lines = [self.title, ""]
        if self.scores:
            lines += [*self._overall_table(), "", *self._length_table()]
        else:
            lines.append("Nothing is left to score.")
        if reasons := [f"{n:,} {why.replace('_', ' ')}" for why, n in self.left_out.items() if n]:
            lines += ["", f"Targets left out: {', '.join(reasons)}."]
        return "\n".join(lines)

    def _overall_table(self) -> list[str]:
        accuracy, mrr, ndcg = (f"{name}@{self.k}" for name in ("accuracy", "MRR", "NDCG"))
        return [f"{'':<15}{accuracy:>12}{'95% interval':>19}{mrr:>9}{ndcg:>9}"] + [
            f"{self._label(name):<15}{own.accuracy:>12.4f}"
            f"{own.interval[0]:>9.4f} to {own.interval[1]:.4f}{own.mrr:>9.4f}{own.ndcg:>9.4f}"
            for name, own in self.scores.items()
        ]

    def _length_table(self) -> list[str]:
        groups = self.by_length.values()
        rows: dict[str, list] = {"length": list(self.by_length)}
        rows["targets"] = [own[MODEL].targets for own in groups]
        for name in (MODEL, "popularity", "transitions"):
            rows[self._label(name)] = [f"{own[name].accuracy:.3f}" for own in groups]
        return [f"{name:<15}" + "".join(f"{cell:>7}" for cell in row) for name, row in rows.items()]

    def _label(self, name: str) -> str:
        labels = {MODEL: "model, contest", LIVE: "model, live"} if LIVE in self.scores else {}
        return labels.get(name, name)


def _scores_json(scores: Mapping[str, Scores]) -> dict[str, Any]:
    others = {name: dataclasses.asdict(own) for name, own in scores.items()}
    nothing = {field.name: None for field in dataclasses.fields(Scores)} | {"targets": 0}
    model = others.pop(MODEL, nothing)
    both = {"contest": model, LIVE: others.pop(LIVE)} if LIVE in others else {}
    return {**model, "hit_rate": model["accuracy"], **both, "baselines": others}
