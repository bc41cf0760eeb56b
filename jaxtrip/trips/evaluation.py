"""Which targets of a table can be scored fairly."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import pandas as pd

from jaxtrip.core.errors import JaxtripError
from jaxtrip.data.hashes import target_hashes
from jaxtrip.data.stays import Stays
from jaxtrip.trips.folds import trained_by
from jaxtrip.trips.questions import Questions, final_stays, next_stays


@dataclasses.dataclass(frozen=True, eq=False)
class Exam:
    questions: Questions
    answers: pd.Series
    left_out: dict[str, int]
    """How many targets were dropped, by reason."""

    def without(self, dropped: np.ndarray, reason: str) -> "Exam":
        left_out = self.left_out | {reason: int(dropped.sum())}
        return Exam(self.questions[~dropped], self.answers[~dropped], left_out)


def set_exam(stays: Stays, truth: pd.Series | None) -> Exam:
    """With a truth, the questions that `predict` answers; without, each trip's last stay."""
    if truth is not None:
        answers = truth.reindex(stays.trip_ids)
        if answers.isna().all():
            raise JaxtripError(f"the truth has no {stays.schema.trip} in common with the data")
        exam = Exam(next_stays(stays), answers, {"not_in_data": len(truth) - int(answers.count())})
        return exam.without(answers.isna().to_numpy(), "without_truth")
    concealed = np.logical_or.reduceat(stays.concealed, stays.starts)
    if concealed.all():
        raise JaxtripError("every trip has a concealed stay: give the answers with --truth=FILE")
    questions = final_stays(stays)
    exam = Exam(questions, stays.items.iloc[questions.following], {})
    exam = exam.without(concealed, "without_truth")
    return exam.without(exam.questions.history == 0, "without_history")


def without_known_targets(
    exam: Exam, stays: Stays, known: pd.DataFrame, folds: Sequence[int]
) -> Exam:
    """Drops what `folds` trained on and, for a lone fold, the trips that chose its epoch."""
    trained = trained_by(folds, known["fold"].to_numpy())
    for reason, theirs in (("trained_on", known[trained]), ("chose_the_epoch", known[~trained])):
        by_id, by_content = target_hashes(stays, exam.questions.last, exam.answers).T
        found = pd.Index(by_id).isin(theirs["id"]) | pd.Index(by_content).isin(theirs["content"])
        exam = exam.without(found & (exam.questions.history > 0), reason)
    return exam
