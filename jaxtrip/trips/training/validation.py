"""Choosing a fold's epoch, and scoring it without the bias of that choice.

The fold keeps the weights of its best epoch on all its held-out trips. But that maximum is
biased upwards, so the held-out trips are cut in two, and each half's out-of-fold predictions
come from the epoch that the other half would have chosen.
"""

import copy
import dataclasses
import functools
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from jaxtrip.core.numerics import metrics
from jaxtrip.core.score_tables import MODEL
from jaxtrip.trips.evaluation.baselines import baseline_ranks, traveller_ranks
from jaxtrip.trips.evaluation.report import LIVE
from jaxtrip.trips.inference.scoring import TopK
from jaxtrip.trips.inputs.dataset import Dataset
from jaxtrip.trips.inputs.features import ITEM
from jaxtrip.trips.inputs.prefixes import Prefixes, final_prefixes
from jaxtrip.trips.reranking.counts import CountTables, PrefixStays

_CURVE_COLUMNS = ("loss", "accuracy", "mrr")
_MAX_STAYS_FOR_SLOW_BASELINES = 1_000_000
_HALVES, _WHOLE = (0, 1), 2

RankFunction = Callable[[Prefixes, int], TopK]


@dataclasses.dataclass(eq=False)
class ValidationState:
    """What validation remembers between epochs. Checkpoints store it under these names."""

    curve: np.ndarray
    """[epoch, 3]: the loss, accuracy and MRR."""
    best: np.ndarray
    """[3, 2]: the best accuracy and MRR so far, on each half and on the whole."""
    epoch: np.ndarray
    """For each held-out trip, the epoch that its prediction is from. The rest are of that epoch."""
    rank: np.ndarray
    live_rank: np.ndarray
    items: np.ndarray
    probabilities: np.ndarray

    @classmethod
    def empty(cls, trips: int, k: int) -> "ValidationState":
        """The state before the first epoch."""
        return cls(
            curve=np.zeros((0, len(_CURVE_COLUMNS))),
            best=np.zeros((3, 2)),
            epoch=np.zeros(trips, np.int32),
            rank=np.zeros(trips, np.int32),
            live_rank=np.zeros(trips, np.int32),
            items=np.zeros((trips, k), np.int32),
            probabilities=np.zeros((trips, k), np.float32),
        )


class Validation:
    """Scores one fold's held-out trips after each epoch."""

    def __init__(
        self,
        dataset: Dataset,
        fold: int,
        k: int,
        state: ValidationState | None = None,
        keep_last: bool = False,
    ) -> None:
        """With `keep_last`, every epoch counts as the best so far."""
        self._dataset, self._k, self._keep_last = dataset, k, keep_last
        self._trips = np.flatnonzero(dataset.folds == fold)
        self._prefixes = final_prefixes(dataset.stays)[self._trips]
        self._targets = dataset.items[self._prefixes.following]
        self._state = state or ValidationState.empty(len(self._trips), k)
        self._live_ranks: dict[int, Callable[[], np.ndarray]] = {}
        """For each half, of its chosen epoch. Most are replaced before any save asks for them."""

    def add_epoch(self, loss: float, rank: RankFunction) -> bool:
        """Scores with `rank`, and says whether this epoch is the fold's best so far."""
        self._state = state = copy.deepcopy(self._state)  # The last one may be being saved.
        top, ranks = self._ranked(rank, self._prefixes)
        state.curve = np.vstack([state.curve, (loss, *_accuracy_and_mrr(ranks))])
        others = [1 - half for half in _HALVES if self._record_if_best(half, ranks[half::2])]
        self._take(others, len(state.curve), rank, top, ranks)
        return self._record_if_best(_WHOLE, ranks)

    def use_reranked(self, rank: RankFunction) -> float:
        """Takes every prediction from the kept epoch with its reranker, and gives the accuracy."""
        scores = [tuple(row) for row in self._state.curve[::-1, 1:]]
        kept = len(scores) - (0 if self._keep_last else scores.index(max(scores)))
        top, ranks = self._ranked(rank, self._prefixes)
        self._take(_HALVES, kept, rank, top, ranks)
        return _accuracy_and_mrr(ranks)[0]

    def snapshot(self, is_last: bool = True) -> Callable[[], ValidationState]:
        """Gives today's state even after more epochs, and only then does its live ranking."""
        state = self._state
        live_ranks = dict(self._live_ranks) if is_last or not self._keep_last else {}

        def completed() -> ValidationState:
            live_rank = state.live_rank.copy()
            for half, of_all_trips in live_ranks.items():
                live_rank[half::2] = of_all_trips()[half::2]
            return dataclasses.replace(state, live_rank=live_rank)

        return completed

    def curve(self) -> pd.DataFrame:
        """The loss, accuracy and MRR, by epoch."""
        curve = pd.DataFrame(self._state.curve, columns=_CURVE_COLUMNS)
        return curve.set_axis(pd.RangeIndex(1, len(curve) + 1, name="epoch")).reset_index()

    def out_of_fold(self, counts: CountTables) -> pd.DataFrame:
        """One row per held-out trip, with the model's and the baselines' ranks. 0 is a miss."""
        dataset, state = self._dataset, self.snapshot()()
        schema, decode = dataset.stays.schema, dataset.vocabularies[ITEM].decode
        ranks = {MODEL: state.rank}
        if dataset.features.following:
            ranks[LIVE] = state.live_rank
        quick = len(dataset.stays) > _MAX_STAYS_FOR_SLOW_BASELINES
        stays = PrefixStays.of(self._prefixes, dataset.codes, dataset.features)
        ranks |= baseline_ranks(counts, stays, self._targets, self._k, quick)
        histories, places = dataset.histories if schema.user else None, dataset.place_table
        ranks |= traveller_ranks(
            counts, histories, places, self._prefixes, dataset.items, self._targets, self._k
        )
        return pd.DataFrame(
            {
                schema.trip: dataset.stays.trip_ids[self._trips],
                "stays": self._prefixes.lengths + 1,
                schema.item: decode(self._targets),
                "epoch": state.epoch,
            }
            | {f"{schema.item}_{n + 1}": decode(state.items[:, n]) for n in range(self._k)}
            | {f"probability_{n + 1}": state.probabilities[:, n] for n in range(self._k)}
            | {f"rank_{name}": column for name, column in ranks.items()}
        )

    def _ranked(self, rank: RankFunction, prefixes: Prefixes) -> tuple[TopK, np.ndarray]:
        top = rank(prefixes, self._k + 1)
        return top, metrics.worst_ranks_in(*top, self._targets, self._k)

    def _take(
        self, halves: Sequence[int], epoch: int, rank: RankFunction, top: TopK, ranks: np.ndarray
    ) -> None:
        """Makes these the out-of-fold predictions of some halves."""
        state, listed = self._state, min(self._k, top.items.shape[1])
        live_ranks = functools.cache(lambda: self._ranked(rank, self._prefixes.live())[1])
        for half in halves:
            trips = np.s_[half::2]
            state.epoch[trips], state.rank[trips] = epoch, ranks[trips]
            state.items[trips, :listed] = top.items[trips, :listed]
            state.probabilities[trips, :listed] = top.probabilities[trips, :listed]
            if self._dataset.features.following:
                self._live_ranks[half] = live_ranks

    def _record_if_best(self, part: int, ranks: np.ndarray) -> bool:
        """Whether these are the best ranks so far on a half or the whole. MRR breaks ties."""
        scores = _accuracy_and_mrr(ranks)
        is_best = self._keep_last or scores >= tuple(self._state.best[part])
        if is_best:
            self._state.best[part] = scores
        return is_best


def _accuracy_and_mrr(ranks: np.ndarray) -> tuple[float, float]:
    if not len(ranks):
        return 0.0, 0.0
    scores = metrics.summarise(ranks)
    return scores.accuracy, scores.mrr
