"""Ranks of the right answers, and the scores that follow from them."""

import dataclasses
import math

import numpy as np
from scipy.sparse import csr_array

MISS = 0
"""The rank of an answer that is not in the list. Other ranks count from 1."""
_Z_95 = 1.959963984540054


@dataclasses.dataclass(frozen=True)
class Scores:
    """The scores of top-k lists, as a report holds them.

    Attributes:
        targets: How many lists were scored.
        accuracy: The share that hold the right answer. It is also the hit rate and the recall.
        interval: The 95% Wilson interval of the accuracy.
        mrr: The mean reciprocal rank.
        ndcg: The normalised discounted cumulative gain.

    Example:
        >>> scores = model.out_of_fold().scores["model"]
        >>> scores.interval[0] < scores.accuracy < scores.interval[1]
        True
    """

    targets: int
    accuracy: float
    interval: tuple[float, float]
    mrr: float
    ndcg: float


def ranks_in(lists: np.ndarray, answers: np.ndarray) -> np.ndarray:
    """The place of each answer in its list, from 1, or `MISS`."""
    found = lists == answers[:, None]
    return np.where(found.any(axis=1), found.argmax(axis=1) + 1, MISS)


def worst_ranks_in(
    lists: np.ndarray, scores: np.ndarray, answers: np.ndarray, k: int
) -> np.ndarray:
    """Like `ranks_in`, but an answer ranks behind all that tie with it.

    The lists must be longer than k, where the catalogue allows, to show a tie across the cut.
    """
    ranks = ranks_in(lists, answers)
    answer_scores = np.take_along_axis(scores, np.maximum(ranks - 1, 0)[:, None], axis=1)
    worst = (scores >= answer_scores).sum(axis=1)
    return np.where((ranks != MISS) & (worst <= k), worst, MISS)


def ranks_among(scores: np.ndarray, answers: np.ndarray) -> np.ndarray:
    """The place of each answer's column when sorted by score, and then by column.

    An answer of -1, or one that scores minus infinity, is a `MISS`.
    """
    answer_scores = np.take_along_axis(scores, answers[:, None], axis=1)
    ahead = np.count_nonzero(scores >= answer_scores, axis=1) - 1
    for row in np.flatnonzero(np.count_nonzero(scores == answer_scores, axis=1) > 1):
        ahead[row] -= np.count_nonzero(scores[row, answers[row] + 1 :] == answer_scores[row])
    is_ranked = (answers >= 0) & (answer_scores[:, 0] > -np.inf)
    return np.where(is_ranked, 1 + ahead, MISS)


def sparse_ranks(
    scores: csr_array, answers: np.ndarray, tie_order: np.ndarray, ahead_in_ties: np.ndarray
) -> np.ndarray:
    """The place of each answer where only a few items have a score, and the rest tie at 0.

    Args:
        scores: [list, item]. An item with a negative score ranks behind all others.
        answers: The right item of each list.
        tie_order: Each item's place in the order by which ties go.
        ahead_in_ties: For each answer, how many items of its list come earlier in that order.
    """
    items, values, lengths = scores.indices, scores.data, np.diff(scores.indptr)

    def count_by_list(is_counted: np.ndarray) -> np.ndarray:
        return np.diff(np.searchsorted(np.flatnonzero(is_counted), scores.indptr))

    answer_scores = np.zeros(len(answers), values.dtype)
    is_answer = items == np.repeat(answers.astype(items.dtype), lengths)
    answer_scores[count_by_list(is_answer) > 0] = values[is_answer]
    of_answer = np.repeat(answer_scores, lengths)
    wins_tie = tie_order.take(items) < np.repeat(tie_order[answers], lengths)
    is_ahead = (values > of_answer) | ((values == of_answer) & wins_tie)
    unscored_ahead = np.where(answer_scores > 0, 0, ahead_in_ties - count_by_list(wins_tie))
    return (1 + count_by_list(is_ahead) + unscored_ahead).astype(int)


def reciprocal(ranks: np.ndarray) -> np.ndarray:
    """One over each rank, and 0 for a `MISS`."""
    return np.where(ranks == MISS, 0.0, 1.0 / np.maximum(ranks, 1))


def discounted_gain(ranks: np.ndarray) -> np.ndarray:
    """Each rank's NDCG, and 0 for a `MISS`."""
    return np.where(ranks == MISS, 0.0, 1 / np.log2(1 + np.maximum(ranks, 1)))


def paired_change(
    values: np.ndarray, reference: np.ndarray, groups: np.ndarray | None = None
) -> tuple[float, float]:
    """The mean difference between two scores of the same targets, and its 95% margin.

    `groups` numbers the targets that are not independent, such as the steps of one trip.
    """
    change = np.asarray(values, float) - np.asarray(reference, float)
    deviations = change - change.mean()
    if groups is not None:
        deviations = np.bincount(groups, deviations)
    return change.mean(), _Z_95 * np.square(deviations).sum() ** 0.5 / len(change)


def wilson_interval(hits: int, trials: int) -> tuple[float, float]:
    """The 95% interval of a share; unlike the normal one, it stays within [0, 1]."""
    centre = hits + _Z_95**2 / 2
    margin = _Z_95 * math.sqrt(hits * (trials - hits) / trials + _Z_95**2 / 4)
    scale = trials + _Z_95**2
    return max((centre - margin) / scale, 0.0), min((centre + margin) / scale, 1.0)


def summarise(ranks: np.ndarray) -> Scores:
    """The scores of some ranks, which are already cut off at k."""
    hits = int(np.count_nonzero(ranks != MISS))
    return Scores(
        targets=len(ranks),
        accuracy=hits / len(ranks),
        interval=wilson_interval(hits, len(ranks)),
        mrr=float(reciprocal(ranks).mean()),
        ndcg=float(discounted_gain(ranks).mean()),
    )
