"""Fits what reranks a trained fold: the traveller network, and the reranker on held-out trips.

Neither the model nor the counts have seen those trips. On training trips the model is too good,
and the reranker would learn to ignore the counts.
"""

import dataclasses

import numpy as np

from jaxtrip.core.progress import phase
from jaxtrip.core.reranking import network as reranker
from jaxtrip.core.threads import in_threads
from jaxtrip.trips.config import MAX_CONTEXT
from jaxtrip.trips.inference.decoder import FoldModel
from jaxtrip.trips.inference.scoring import Scorer, TopK
from jaxtrip.trips.inputs.dataset import Dataset
from jaxtrip.trips.inputs.encoding import BLANK
from jaxtrip.trips.inputs.histories import Histories
from jaxtrip.trips.inputs.prefixes import Prefixes, prefixes_before
from jaxtrip.trips.model.weights import Params
from jaxtrip.trips.reranking import traveller
from jaxtrip.trips.training.validation import RankFunction

_MAX_PREFIXES, _MAX_STAYS = 32_000, 500_000
_MAX_PREFIXES_WITH_TRAVELLER, _MAX_TRAVELLER_PREFIXES = 16_000, 48_000
_LIVE_SHARE = 0.25
"""Of the prefixes, the share that is told nothing of the next stay."""
_STRANGER_SHARE, _TIMELESS_SHARE = 0.1, 0.05
"""Of the trips, the shares that lose their user's past and their times, as requests may."""


@phase("fitting the traveller network")
def fit_traveller(dataset: Dataset, fold: int, is_offered: np.ndarray, seed: int) -> Params | None:
    """From the fold's training trips, if the run knows histories or places."""
    if dataset.histories is None:
        return None
    rng = np.random.default_rng([seed, fold])
    rows = _target_rows(dataset, dataset.fold_of_row != fold, rng)[:_MAX_TRAVELLER_PREFIXES]
    histories, prefixes = (
        _as_in_requests(dataset, dataset.histories, rng),
        _prefixes(dataset, rows, rng),
    )
    return traveller.fit(histories, dataset.place_table, is_offered, prefixes, dataset.items[rows])


@phase("fitting the reranker")
def fit_reranker(model: FoldModel, dataset: Dataset, fold: int) -> tuple[Params, RankFunction]:
    """The reranker from all held-out trips, and a fair way to rank those same trips.

    For that, two more rerankers are each fitted on one half of the trips, and rank the other half.
    """
    stays, rng = dataset.stays, np.random.default_rng([model.module.config.seed, fold])
    rows, encoded = _target_rows(dataset, dataset.fold_of_row == fold, rng), dataset.encoded
    rows = rows[: _MAX_PREFIXES if encoded.histories is None else _MAX_PREFIXES_WITH_TRAVELLER]
    rows = rows[np.cumsum(np.minimum(stays.positions[rows], MAX_CONTEXT)) <= _MAX_STAYS]
    prefixes, targets = _prefixes(dataset, rows, rng), dataset.items[rows]
    if encoded.histories is not None:
        encoded = encoded._replace(histories=_as_in_requests(dataset, encoded.histories, rng))
    inputs = Scorer([model]).reranker_inputs(encoded, prefixes)
    half_of_row = (np.cumsum(dataset.folds == fold) % 2)[stays.trip_of_row]
    # With the traveller network there are more features, and less is left to learn from them.
    shrinkage = 1.0 if encoded.histories is None else 5.0
    subsets = np.ones(len(rows), bool), half_of_row[rows] != 0, half_of_row[rows] != 1
    from_all, *without_half = in_threads(
        lambda usable: reranker.fit(inputs, targets, usable, shrinkage), subsets
    )

    def rank(prefixes: Prefixes, k: int) -> TopK:
        halves, tops = half_of_row[prefixes.first], []
        for half, params in enumerate(without_half):
            scorer = Scorer([model._replace(weights=model.weights._replace(reranker=params))])
            tops.append(scorer.rank(dataset.encoded, prefixes[halves == half], k))
        places = np.argsort(np.argsort(halves, kind="stable"))
        return TopK(*(np.concatenate(parts)[places] for parts in zip(*tops, strict=True)))

    return from_all, rank


def _target_rows(dataset: Dataset, is_usable: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """In random order, the stays that follow another of their trip or of their user."""
    has_past, histories = dataset.stays.positions > 0, dataset.histories
    if histories is None:
        return rng.permutation(np.flatnonzero(is_usable & has_past))
    rows = np.flatnonzero(is_usable & (has_past | (histories.index > histories.first)[:BLANK]))
    # A very busy user's rows are drawn less often, lest they fill the sample.
    _, user_of_row, sizes = np.unique(
        histories.first[rows], return_inverse=True, return_counts=True
    )
    return rows[np.argsort(rng.random(len(rows)) * np.sqrt(np.maximum(sizes, 1000))[user_of_row])]


def _prefixes(dataset: Dataset, rows: np.ndarray, rng: np.random.Generator) -> Prefixes:
    following = np.where(rng.random(len(rows)) < _LIVE_SHARE, BLANK, rows)
    return dataclasses.replace(prefixes_before(dataset.stays, rows), following=following)


def _as_in_requests(dataset: Dataset, histories: Histories, rng: np.random.Generator) -> Histories:
    stays = dataset.stays
    draws = np.append(rng.random(len(stays.starts))[stays.trip_of_row], 0.5)
    trip_starts = histories.index[np.append(stays.starts[stays.trip_of_row], BLANK)]
    first = np.where(draws < _STRANGER_SHARE, trip_starts, histories.first)
    return dataclasses.replace(histories, first=first, is_timeless=draws > 1 - _TIMELESS_SHARE)
