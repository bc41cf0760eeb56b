"""Which targets of a table can be scored fairly."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import pandas as pd

from jaxtrip.core.errors import JaxtripError
from jaxtrip.data.hashes import target_hashes
from jaxtrip.data.stays import Stays
from jaxtrip.trips.folds import trained_by
from jaxtrip.trips.questions import Questions, final_stays, next_stays, stays_at

_LONG_MATCH = 3


@dataclasses.dataclass(frozen=True, eq=False)
class Exam:
    questions: Questions
    answers: pd.Series
    left_out: dict[str, int]
    """How many targets were dropped, by reason."""

    def without(self, dropped: np.ndarray, reason: str) -> "Exam":
        left_out = self.left_out | {reason: int(dropped.sum())}
        return Exam(self.questions[~dropped], self.answers[~dropped], left_out)


def set_exam(stays: Stays, truth: pd.Series | None, targets: str) -> Exam:
    """The final targets are those that `predict` answers or, without a truth, the last stays."""
    if targets not in ("final", "all"):
        raise JaxtripError(f"targets must be final or all, not {targets!r}")
    final = _visible_finals(stays) if truth is None else _concealed_finals(stays, truth)
    if targets == "final":
        if truth is None and final.left_out["without_truth"] == len(stays.starts):
            raise JaxtripError(
                "every trip has a concealed stay: give the answers with --truth=FILE"
            )
        return final
    concealed_so_far = pd.Series(stays.concealed).groupby(stays.trip_of_row).cummax().to_numpy()
    rows = np.flatnonzero((stays.positions > 0) & ~concealed_so_far)
    questions, answers = stays_at(stays, rows), stays.items.iloc[rows].astype("str")
    if truth is not None:
        pairs = zip(*map(dataclasses.astuple, (questions, final.questions)), strict=True)
        questions = Questions(*map(np.concatenate, pairs))
        answers = pd.concat([answers, final.answers])
    return Exam(questions.live(), answers, final.left_out)


def _concealed_finals(stays: Stays, truth: pd.Series) -> Exam:
    answers = truth.reindex(stays.trip_ids)
    if answers.isna().all():
        raise JaxtripError(f"the truth has no {stays.schema.trip} in common with the data")
    exam = Exam(next_stays(stays), answers, {"not_in_data": len(truth) - int(answers.count())})
    return exam.without(answers.isna().to_numpy(), "without_truth")


def _visible_finals(stays: Stays) -> Exam:
    questions = final_stays(stays)
    exam = Exam(questions, stays.items.iloc[questions.following], {})
    exam = exam.without(np.logical_or.reduceat(stays.concealed, stays.starts), "without_truth")
    return exam.without(exam.questions.history == 0, "without_history")


def without_known_targets(
    exam: Exam, stays: Stays, known: pd.DataFrame, folds: Sequence[int]
) -> Exam:
    """Drops what `folds` trained on and, for a lone fold, the trips that chose its epoch."""
    trained = trained_by(folds, known["fold"].to_numpy())
    for reason, theirs in (("trained_on", known[trained]), ("chose_the_epoch", known[~trained])):
        by_id, by_content = target_hashes(stays, exam.questions.last, exam.answers).T
        alike, asked = pd.Index(by_content).isin(theirs["content"]), exam.questions
        # Strangers' trips often begin alike. Only a long match, or a whole one, marks a copy.
        longest = pd.Series(asked.history).groupby(asked.first).transform("max").to_numpy()
        copies = asked.first[alike & (asked.history >= np.minimum(longest, _LONG_MATCH))]
        found = pd.Index(by_id).isin(theirs["id"]) | (alike & np.isin(asked.first, copies))
        exam = exam.without(found & (asked.history > 0), reason)
    return exam
