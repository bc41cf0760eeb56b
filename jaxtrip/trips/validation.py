"""Choosing a fold's epoch, and scoring it without flattering the choice.

The fold keeps the weights of its best epoch on all its held-out trips. But that maximum is
biased upwards, so the held-out trips are cut in two, and each half's out-of-fold predictions
come from the epoch that the other half would have chosen.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from jaxtyping import PyTree

from jaxtrip.core import metrics
from jaxtrip.trips.baselines import baseline_ranks
from jaxtrip.trips.config import K
from jaxtrip.trips.counts import History, Tallies
from jaxtrip.trips.dataset import Dataset
from jaxtrip.trips.features import ITEM
from jaxtrip.trips.questions import Questions, final_stays
from jaxtrip.trips.report import LIVE, MODEL
from jaxtrip.trips.scoring import Lists

_CURVE = ("loss", "accuracy", "mrr")
_MOST_STAYS_FOR_SLOW_BASELINES = 1_000_000


class Validation:
    """One fold's held-out trips. `record` is all that changes, and goes into checkpoints."""

    def __init__(
        self, dataset: Dataset, fold: int, record: PyTree | None = None, keep_last: bool = False
    ) -> None:
        self._keep_last = keep_last
        self._dataset, self._trips = dataset, np.flatnonzero(dataset.folds == fold)
        self.questions = final_stays(dataset.stays)[self._trips]
        self._answers = dataset.items[self.questions.following]
        count = len(self._trips)
        self.record = record or {
            "curve": np.zeros((0, len(_CURVE))),
            "best": np.zeros((3, 2)),  # Accuracy and MRR, of each half and of the whole.
            "epoch": np.zeros(count, np.int32),
            "rank": np.zeros(count, np.int32),
            "live_rank": np.zeros(count, np.int32),
            "items": np.zeros((count, K), np.int32),
            "probabilities": np.zeros((count, K), np.float32),
        }

    @property
    def epochs(self) -> int:
        return len(self.record["curve"])

    def add_epoch(self, loss: float, rank: Callable[[Questions, int], Lists]) -> bool:
        """Scores with `rank`, and says whether this epoch is the fold's best so far."""
        lists = rank(self.questions, K + 1)
        record = {name: array.copy() for name, array in self.record.items()}
        ranks = metrics.worst_ranks_in(*lists, self._answers, K)
        record["curve"] = np.vstack([record["curve"], (loss, *_merit(ranks))])
        listed = min(K, lists.items.shape[1])

        def improves(judge: int, judged_ranks: np.ndarray) -> bool:
            better = self._keep_last or _merit(judged_ranks) >= tuple(record["best"][judge])
            if better:
                record["best"][judge] = _merit(judged_ranks)
            return better

        for half in (0, 1):
            if improves(half, ranks[half::2]):
                other = np.s_[1 - half :: 2]
                record["epoch"][other], record["rank"][other] = len(record["curve"]), ranks[other]
                record["items"][other, :listed] = lists.items[other, :listed]
                record["probabilities"][other, :listed] = lists.probabilities[other, :listed]
        if self._dataset.features.following:
            renewed = record["epoch"] == len(record["curve"])
            if renewed.any():
                live = rank(self.questions[renewed].live(), K + 1)
                record["live_rank"][renewed] = metrics.worst_ranks_in(
                    *live, self._answers[renewed], K
                )
        self.record = record
        return improves(2, ranks)

    def curve(self) -> pd.DataFrame:
        curve = pd.DataFrame(self.record["curve"], columns=_CURVE)
        return curve.set_axis(pd.RangeIndex(1, len(curve) + 1, name="epoch")).reset_index()

    def out_of_fold(self, counts: Tallies) -> pd.DataFrame:
        """One row per held-out trip. A rank of 0 is a miss."""
        dataset, record = self._dataset, self.record
        schema, decode = dataset.stays.schema, dataset.vocabularies[ITEM].decode
        ranks = {MODEL: record["rank"]}
        if dataset.features.following:
            ranks[LIVE] = record["live_rank"]
        quick = len(dataset.stays) > _MOST_STAYS_FOR_SLOW_BASELINES
        history = History.of(self.questions, dataset.codes, dataset.features)
        ranks |= baseline_ranks(counts, history, self._answers, K, quick)
        return pd.DataFrame(
            {
                schema.trip: dataset.stays.trip_ids[self._trips],
                "stays": self.questions.history + 1,
                schema.item: decode(self._answers),
                "epoch": record["epoch"],
            }
            | {f"{schema.item}_{n + 1}": decode(record["items"][:, n]) for n in range(K)}
            | {f"probability_{n + 1}": record["probabilities"][:, n] for n in range(K)}
            | {f"rank_{name}": column for name, column in ranks.items()}
        )


def _merit(ranks: np.ndarray) -> tuple[float, float]:
    """Accuracy, with MRR to break its ties."""
    if not len(ranks):
        return 0.0, 0.0
    scores = metrics.summarise(ranks)
    return scores.accuracy, scores.mrr
