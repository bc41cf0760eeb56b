"""Which targets of a table can be scored fairly."""

import dataclasses
from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd

from jaxtrip.core.errors import JaxtripError
from jaxtrip.data.hashes import target_hashes
from jaxtrip.data.stays import Stays
from jaxtrip.trips.inputs.folds import trained_by
from jaxtrip.trips.inputs.prefixes import Prefixes, final_prefixes, open_prefixes, prefixes_before

_LONG_MATCH = 3

TargetChoice = Literal["final", "all"]


@dataclasses.dataclass(frozen=True, eq=False)
class EvalSet:
    """Prefixes, and the item that really followed each."""

    prefixes: Prefixes
    targets: pd.Series
    left_out: dict[str, int]
    """How many targets were dropped, by reason."""

    def without(self, dropped: np.ndarray, reason: str) -> "EvalSet":
        """Drops the marked targets, and counts them under `reason`."""
        left_out = self.left_out | {reason: int(dropped.sum())}
        return EvalSet(self.prefixes[~dropped], self.targets[~dropped], left_out)


def make_eval_set(stays: Stays, truth: pd.Series | None, choice: TargetChoice) -> EvalSet:
    """The final targets are those that `predict` answers or, without a truth, the last stays."""
    if choice not in ("final", "all"):
        raise JaxtripError(f"targets must be final or all, not {choice!r}")
    final = _last_stays(stays) if truth is None else _concealed_stays(stays, truth)
    if choice == "final":
        if truth is None and final.left_out["without_truth"] == len(stays.starts):
            raise JaxtripError(
                "every trip has a concealed stay: give the answers with --truth=FILE"
            )
        return final
    concealed_so_far = pd.Series(stays.concealed).groupby(stays.trip_of_row).cummax().to_numpy()
    rows = np.flatnonzero((stays.positions > 0) & ~concealed_so_far)
    prefixes, targets = prefixes_before(stays, rows), stays.items.iloc[rows].astype("str")
    if truth is not None:
        prefixes = prefixes.followed_by(final.prefixes)
        targets = pd.concat([targets, final.targets])
    return EvalSet(prefixes.live(), targets, final.left_out)


def without_seen_targets(
    eval_set: EvalSet, stays: Stays, target_table: pd.DataFrame, folds: Sequence[int]
) -> EvalSet:
    """Drops what `folds` trained on and, for a lone fold, the trips that chose its epoch."""
    trained = trained_by(folds, target_table["fold"].to_numpy())
    eval_set = eval_set.without(_is_among(eval_set, stays, target_table[trained]), "trained_on")
    return eval_set.without(_is_among(eval_set, stays, target_table[~trained]), "chose_the_epoch")


def _is_among(eval_set: EvalSet, stays: Stays, seen: pd.DataFrame) -> np.ndarray:
    prefixes = eval_set.prefixes
    by_id, by_content = target_hashes(stays, prefixes.last, eval_set.targets).T
    same_id, same_content = (
        pd.Index(by_id).isin(seen["id"]),
        pd.Index(by_content).isin(seen["content"]),
    )
    # Strangers' trips often begin alike. Only a long match, or a whole one, marks a trip as a copy.
    longest = pd.Series(prefixes.lengths).groupby(prefixes.first).transform("max").to_numpy()
    is_telling = prefixes.lengths >= np.minimum(longest, _LONG_MATCH)
    is_in_copy = np.isin(prefixes.first, prefixes.first[same_content & is_telling])
    return (same_id | (same_content & is_in_copy)) & (prefixes.lengths > 0)


def _concealed_stays(stays: Stays, truth: pd.Series) -> EvalSet:
    targets = truth.reindex(stays.trip_ids)
    if targets.isna().all():
        raise JaxtripError(f"the truth has no {stays.schema.trip} in common with the data")
    left_out = {"not_in_data": len(truth) - int(targets.count())}
    eval_set = EvalSet(open_prefixes(stays), targets, left_out)
    return eval_set.without(targets.isna().to_numpy(), "without_truth")


def _last_stays(stays: Stays) -> EvalSet:
    prefixes = final_prefixes(stays)
    has_concealed = np.logical_or.reduceat(stays.concealed, stays.starts)
    eval_set = EvalSet(prefixes, stays.items.iloc[prefixes.following], {})
    eval_set = eval_set.without(has_concealed, "without_truth")
    return eval_set.without(eval_set.prefixes.lengths == 0, "without_history")
