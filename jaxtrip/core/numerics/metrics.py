"""Ranks of the right answers, and the scores that follow from them."""

import dataclasses
import math

import numpy as np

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
    earlier = np.arange(scores.shape[1])[None] < answers[:, None]
    is_ahead = (scores > answer_scores) | ((scores == answer_scores) & earlier)
    is_ranked = (answers >= 0) & (answer_scores[:, 0] > -np.inf)
    return np.where(is_ranked, 1 + is_ahead.sum(axis=1), MISS)


def reciprocal(ranks: np.ndarray) -> np.ndarray:
    """One over each rank, and 0 for a `MISS`."""
    return np.where(ranks == MISS, 0.0, 1.0 / np.maximum(ranks, 1))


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
        ndcg=float((1 / np.log2(1 + ranks[ranks != MISS])).sum() / len(ranks)),
    )
