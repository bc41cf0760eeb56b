"""Assigning trips to folds. A trip's fold is the one that holds it out for validation."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from jaxtrip.core.errors import JaxtripError
from jaxtrip.data.stays import Stays
from jaxtrip.trips.config import FOLDS, Config

NEVER_HELD_OUT = FOLDS
"""The fold of a trip that every fold trains on."""

REFIT_FOLD = FOLDS + 1
"""The fold number of a model that holds no trip out."""

FoldChoice = int | str | Iterable[int]


class Refit(NamedTuple):
    """One model trained on every trip, after some folds: from the first one's weights or afresh."""

    folds: tuple[int, ...]
    epochs: int


def assign_folds(stays: Stays, eligible: np.ndarray, config: Config, kind: str = "") -> np.ndarray:
    """Each trip's fold. Only `eligible` trips are held out; `kind` describes them in an error."""
    if eligible.sum() < FOLDS:
        raise JaxtripError(
            f"validation needs at least {FOLDS} {kind}trips of two or more stays, "
            f"and the data has {eligible.sum()}"
        )
    folds, trips = np.full(len(eligible), NEVER_HELD_OUT, np.int8), np.flatnonzero(eligible)
    if config.split != "time":
        folds[trips] = stratified_folds(stays.lengths[trips], config.seed)
    else:
        by_time = trips[np.argsort(_end_times(stays)[trips], kind="stable")]
        folds[by_time[-(len(trips) // FOLDS) :]] = 0
    return folds


def stratified_folds(lengths: np.ndarray, seed: int) -> np.ndarray:
    """Shuffles trips within each length and takes them in turn, so folds match in every length."""
    shuffled = np.random.default_rng(seed).permutation(len(lengths))
    by_length = shuffled[np.argsort(lengths[shuffled], kind="stable")]
    folds = np.empty(len(lengths), np.int8)
    folds[by_length] = np.arange(len(lengths)) % FOLDS
    return folds


def parse_folds(choice: FoldChoice) -> list[int]:
    """3, [0, 1], '0,1' or 'all' as a sorted list."""
    names: Iterable[int | str]
    if isinstance(choice, str):
        names = range(FOLDS) if choice.strip().lower() == "all" else choice.split(",")
    else:
        names = choice if isinstance(choice, Iterable) else [choice]
    chosen = {str(name).strip() for name in names}
    if not chosen or not chosen <= {str(fold) for fold in range(FOLDS)}:
        raise JaxtripError(f"fold must be 0 to {FOLDS - 1}, a list like 0,1 or all, not {choice!r}")
    return sorted(map(int, chosen))


def trained_by(folds: Sequence[int], trip_folds: np.ndarray) -> np.ndarray:
    """Whether any of `folds` trained on each trip, given the fold that holds the trip out."""
    if len(folds) > 1:
        return np.ones(len(trip_folds), bool)
    return trip_folds != folds[0]


def describe_folds(folds: Sequence[int | Refit]) -> str:
    """Such as "fold 3", "folds 0,1" or "the refit", for messages."""
    if isinstance(folds[0], Refit):
        return "the refit"
    if len(folds) == FOLDS:
        return f"all {FOLDS} folds"
    return f"{'folds' if len(folds) > 1 else 'fold'} {','.join(map(str, folds))}"


def _end_times(stays: Stays) -> np.ndarray:
    for times in (stays.times, *(stays.frame[name] for name in stays.schema.dates)):
        latest = None if times is None else times.groupby(stays.trip_of_row).max()
        if latest is not None and latest.notna().all():
            return latest.to_numpy()
    raise JaxtripError("a split by time needs times: name them with --order_column or --dates")
