"""What counting alone achieves: popularity, and the last city's commonest successors."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import pandas as pd

from jaxtrip.core.metrics import ranks_in
from jaxtrip.core.vocabulary import UNKNOWN
from jaxtrip.trips.dataset import Dataset
from jaxtrip.trips.folds import trained_by


def count_moves(dataset: Dataset) -> pd.DataFrame:
    """Moves between cities, counted by the fold that holds them out.

    A trip's first stay is a move from `UNKNOWN`, so that the arrivals are the stays.
    """
    origins = np.where(dataset.stays.positions > 0, np.roll(dataset.items, 1), UNKNOWN)
    moves = pd.DataFrame({"fold": dataset.fold_of_row, "origin": origins, "item": dataset.items})
    return moves.value_counts(sort=False).reset_index()


@dataclasses.dataclass(frozen=True, eq=False)
class Baselines:
    popular: np.ndarray
    successors: pd.DataFrame
    """Origin and item, each origin's commonest first. Popularity breaks ties."""

    @classmethod
    def fit(cls, moves: pd.DataFrame, folds: Sequence[int]) -> "Baselines":
        """On the trips that any of `folds` trained on."""
        moves = moves[trained_by(folds, moves["fold"].to_numpy())]
        stays = np.bincount(moves["item"], moves["count"])
        pairs = moves[moves["origin"] != UNKNOWN].groupby(["origin", "item"])["count"].sum()
        origins, items = (pairs.index.get_level_values(level) for level in (0, 1))
        order = np.lexsort((-stays[items], -pairs.to_numpy()))
        return cls(
            popular=np.argsort(-stays, kind="stable")[: np.count_nonzero(stays)],
            successors=pd.DataFrame({"origin": origins[order], "item": items[order]}),
        )

    def ranks(self, last_items: np.ndarray, answers: np.ndarray, k: int) -> dict[str, np.ndarray]:
        """Where each baseline's list of k puts the answers."""
        origins, of_question = np.unique(last_items, return_inverse=True)
        popular = self.popular[:k]
        fillers = pd.MultiIndex.from_product([origins, popular], names=["origin", "item"])
        own = self.successors[self.successors["origin"].isin(origins)]
        candidates = pd.concat([own, fillers.to_frame(index=False)]).drop_duplicates()
        best = candidates.groupby("origin").head(len(popular)).sort_values("origin", kind="stable")
        lists = best["item"].to_numpy().reshape(len(origins), -1)
        return {
            "popularity": ranks_in(popular[None], answers),
            "transitions": ranks_in(lists[of_question], answers),
        }
