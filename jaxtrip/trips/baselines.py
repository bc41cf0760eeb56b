"""What counting alone achieves. Each baseline scores a few items, and popularity ranks the rest."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array, diags_array

from jaxtrip.core.metrics import MISS
from jaxtrip.core.sparse import largest, shares, spread
from jaxtrip.trips.counts import History, Tallies

_QUESTIONS_AT_ONCE = 2048
_DECAY = 0.8
_NEIGHBOURS, _TRIPS_SAMPLED_PER_ITEM = 100, 500

Baseline = Callable[[History], csr_array]


def popularity(tallies: Tallies) -> Baseline:
    return lambda history: csr_array((len(history), tallies.size))


def transitions(tallies: Tallies) -> Baseline:
    """The share of each item among the last one's successors."""
    successors = shares(tallies.transitions)
    return lambda history: history.matrix(history.ages == 0, tallies.size) @ successors


def booking_rule(tallies: Tallies, k: int) -> Baseline:
    """The first city, the last, the last one's successors, then its country's most popular."""
    successors, local = transitions(tallies), shares(largest(tallies.by_region, k))

    def score(history: History) -> csr_array:
        is_last, after = history.ages == 0, successors(history)
        return (
            history.matrix(8 * history.is_first + 4 * is_last, tallies.size)
            .maximum(after + after.sign())
            .maximum(history.matrix(is_last, tallies.region_count, of_regions=True) @ local)
        )

    return score


def summed_shares(tallies: Tallies) -> Baseline:
    """The successors' shares plus, decayed by age, each given item's co-occurrence shares."""
    successors = transitions(tallies)
    return lambda history: (
        successors(history)
        + history.matrix(_DECAY**history.ages, tallies.size) @ tallies.cooccurrence_shares
    )


def session_knn(tallies: Tallies) -> Baseline:
    """The items of the most similar training trips, each weighed by its cosine similarity."""
    members = tallies.membership
    sampled = largest(csr_array(members.T), _TRIPS_SAMPLED_PER_ITEM)
    unit_trips = sampled @ diags_array(members.sum(axis=1) ** -0.5)

    def score(history: History) -> csr_array:
        # The question's own length would scale all its scores alike, so it is left out.
        given = history.matrix(np.ones(len(history.items)), tallies.size).sign()
        return largest(given @ unit_trips, _NEIGHBOURS) @ members

    return score


def baseline_ranks(
    tallies: Tallies, history: History, answers: np.ndarray, k: int, quick: bool = False
) -> dict[str, np.ndarray]:
    """Where each baseline's list of k puts the answers. `quick` leaves out the two slow ones."""
    baselines = {"popularity": popularity(tallies), "transitions": transitions(tallies)}
    if tallies.region_count > 1:
        baselines["booking_rule"] = booking_rule(tallies, k)
    if not quick:
        baselines |= {"shares": summed_shares(tallies), "session_knn": session_knn(tallies)}
    runs = [np.s_[n : n + _QUESTIONS_AT_ONCE] for n in range(0, len(answers), _QUESTIONS_AT_ONCE)]
    return {
        name: np.concatenate(
            [_ranks(score(history[run]), answers[run], tallies, k) for run in runs]
        )
        for name, score in baselines.items()
    }


def _ranks(scores: csr_array, answers: np.ndarray, tallies: Tallies, k: int) -> np.ndarray:
    """Counts the items ahead of each answer, by score and then by popularity."""
    rows, _ = spread(np.diff(scores.indptr))
    real = tallies.stays[scores.indices] > 0
    rows, items, values = rows[real], scores.indices[real], scores.data[real]

    def per_question(weights: np.ndarray) -> np.ndarray:
        return np.bincount(rows, weights, minlength=len(answers))

    own, places = per_question(values * (items == answers[rows])), tallies.popularity_rank[answers]
    more_popular = tallies.popularity_rank[items] < places[rows]
    scored_ahead = per_question((values > own[rows]) | ((values == own[rows]) & more_popular))
    unscored_ahead = np.where(own > 0, 0, places - per_question(more_popular))
    ranks = (1 + scored_ahead + unscored_ahead).astype(int)
    return np.where((ranks <= k) & (tallies.stays[answers] > 0), ranks, MISS)
