"""Which targets of a table can be scored fairly."""

import dataclasses
from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd

from jaxtrip.core.dtypes import TEXT
from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.progress import log
from jaxtrip.data.recognition import format_1
from jaxtrip.data.recognition.chance import NEW
from jaxtrip.data.recognition.rows import recognise
from jaxtrip.data.recognition.trace import Trace, hash_ids
from jaxtrip.data.stays import Stays
from jaxtrip.trips.inputs.encoding import BLANK
from jaxtrip.trips.inputs.folds import trained_by
from jaxtrip.trips.inputs.prefixes import Prefixes, final_prefixes, open_prefixes, prefixes_before
from jaxtrip.trips.workdir import TrainingRows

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
    prefixes, targets = prefixes_before(stays, rows), stays.items.iloc[rows].astype(TEXT)
    if truth is not None:
        prefixes = prefixes.followed_by(final.prefixes)
        targets = pd.concat([targets, final.targets])
    return EvalSet(prefixes.live(), targets, final.left_out)


def without_seen_targets(
    eval_set: EvalSet, stays: Stays, seen: TrainingRows, folds: Sequence[int]
) -> tuple[EvalSet, int]:
    """Drops what `folds` trained on and, for a lone fold, the trips that chose its epoch.

    It also returns how many of the rest are no later than the training data.
    """
    trace, rows = _trace_with_targets(eval_set, stays)
    found = recognise(trace, seen.trace)[rows]
    is_seen = found != NEW
    is_trained = is_seen & trained_by(folds, seen.folds[found])
    if (hashes := seen.format_1_hashes) is not None:
        if not seen.trace.item.all():
            log.info(format_1.NOTICE)
        prefixes, of_trained = eval_set.prefixes, trained_by(folds, hashes["fold"].to_numpy())
        for marks, stored in ((is_trained, hashes[of_trained]), (is_seen, hashes)):
            is_known = format_1.is_known_move(stays, prefixes.last, eval_set.targets, stored)
            marks |= is_known & (prefixes.lengths > 0)
    eval_set = eval_set.without(is_trained, "trained_on")
    eval_set = eval_set.without(is_seen[~is_trained], "chose_the_epoch")
    # A target that only the truth has takes the time of the stay before it.
    is_timed = np.ones(len(rows), bool) if trace.time is None else ~np.isnat(trace.time[rows])
    return eval_set, trace[np.maximum(rows - ~is_timed, 0)[~is_seen]].count_not_after(seen.trace)


def _trace_with_targets(eval_set: EvalSet, stays: Stays) -> tuple[Trace, np.ndarray]:
    """The stays with each target in its place, and the targets' rows there."""
    prefixes, trace = eval_set.prefixes, Trace.of_stays(stays)
    rows = prefixes.first + prefixes.lengths
    is_added = (prefixes.following == BLANK) & (
        prefixes.lengths == stays.lengths[stays.trip_of_row[prefixes.first]]
    )
    added = Trace(trace.session[prefixes.first[is_added]], np.zeros(is_added.sum(), np.uint32))
    order = np.argsort(np.append(np.arange(len(trace)), rows[is_added] - 0.5), kind="stable")
    rows[is_added] = len(trace) + np.arange(len(added))
    trace = trace.followed_by(added)
    trace.item[rows] = hash_ids(eval_set.targets)
    return trace[order], np.argsort(order)[rows]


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
