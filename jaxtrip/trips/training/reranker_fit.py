"""Fits a trained fold's reranker on its held-out trips.

Neither the model nor the counts have seen those trips. On training trips the model is too good,
and the reranker would learn to ignore the counts.
"""

import dataclasses

import numpy as np

from jaxtrip.trips.config import MAX_CONTEXT
from jaxtrip.trips.inference.scoring import FoldModel, Scorer, TopK
from jaxtrip.trips.inputs.dataset import Dataset
from jaxtrip.trips.inputs.encoding import BLANK
from jaxtrip.trips.inputs.prefixes import Prefixes, prefixes_before
from jaxtrip.trips.model.weights import Params
from jaxtrip.trips.reranking import network as reranker
from jaxtrip.trips.training.validation import RankFunction

_MAX_PREFIXES, _MAX_STAYS = 32_000, 500_000
_LIVE_SHARE = 0.25
"""Of the prefixes, the share that is told nothing of the next stay."""


def fit_reranker(model: FoldModel, dataset: Dataset, fold: int) -> tuple[Params, RankFunction]:
    """The reranker from all held-out trips, and a fair way to rank those same trips.

    For that, two more rerankers are each fitted on one half of the trips, and rank the other half.
    """
    stays, rng = dataset.stays, np.random.default_rng([model.module.config.seed, fold])
    rows = np.flatnonzero((dataset.fold_of_row == fold) & (stays.positions > 0))
    rows = rng.permutation(rows)[:_MAX_PREFIXES]
    rows = rows[np.cumsum(np.minimum(stays.positions[rows], MAX_CONTEXT)) <= _MAX_STAYS]
    prefixes, targets = prefixes_before(stays, rows), dataset.items[rows]
    is_live = rng.random(len(rows)) < _LIVE_SHARE
    prefixes = dataclasses.replace(prefixes, following=np.where(is_live, BLANK, rows))
    inputs = Scorer([model]).reranker_inputs(dataset.encoded, prefixes)
    half_of_row = (np.cumsum(dataset.folds == fold) % 2)[stays.trip_of_row]
    from_all = reranker.fit(inputs, targets, np.ones(len(rows), bool))
    without_half = [reranker.fit(inputs, targets, half_of_row[rows] != half) for half in (0, 1)]

    def rank_with(params: Params, prefixes: Prefixes, k: int) -> TopK:
        reranked = model._replace(weights=model.weights._replace(reranker=params))
        return Scorer([reranked]).rank(dataset.encoded, prefixes, k)

    def rank(prefixes: Prefixes, k: int) -> TopK:
        # Both rank everything, which costs less than compiling for two more sizes.
        first, second = (rank_with(params, prefixes, k) for params in without_half)
        in_first_half = half_of_row[prefixes.first, None] == 0
        return TopK(
            np.where(in_first_half, first.items, second.items),
            np.where(in_first_half, first.probabilities, second.probabilities),
        )

    return from_all, rank
