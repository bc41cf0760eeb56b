"""Fits a trained fold's prior on its held-out trips, without flattering their scores."""

from collections.abc import Callable

import numpy as np
from jaxtyping import PyTree

from jaxtrip.trips import prior
from jaxtrip.trips.batching import BLANK
from jaxtrip.trips.dataset import Dataset
from jaxtrip.trips.questions import Questions, stays_at
from jaxtrip.trips.scoring import Lists, Member, Scorer

_MOST_QUESTIONS = 32_000
_LIVE_SHARE = 0.25


def fit_prior(
    member: Member, dataset: Dataset, fold: int
) -> tuple[PyTree, Callable[[Questions, int], Lists]]:
    """The prior from all held-out trips, and a ranking of them by priors that never saw them."""
    stays, rng = dataset.stays, np.random.default_rng([member.model.config.seed, fold])
    rows = np.flatnonzero((dataset.fold_of_row == fold) & (stays.positions > 0))
    rows = rng.permutation(rows)[:_MOST_QUESTIONS]
    questions = stays_at(stays, rows)
    questions.following[rng.random(len(rows)) < _LIVE_SHARE] = BLANK
    candidates = Scorer([member]).candidates(dataset.coded, questions)
    half_of_row = (np.cumsum(dataset.folds == fold) % 2)[stays.trip_of_row]
    whole, *of_other_half = (
        prior.fit(candidates, dataset.items[rows], half_of_row[rows] != left_out)
        for left_out in (None, 0, 1)
    )

    def rank(asked: Questions, k: int) -> Lists:
        # Both rank everything, which costs less than compiling for two more sizes.
        first, second = (
            Scorer([member._replace(weights=member.weights | {"prior": params})]).rank(
                dataset.coded, asked, k
            )
            for params in of_other_half
        )
        in_first = half_of_row[asked.first, None] == 0
        return Lists(*(np.where(in_first, *both) for both in zip(first, second, strict=True)))

    return whole, rank
