"""Dealing trips into folds."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from jaxtrip.core.errors import JaxtripError
from jaxtrip.trips.config import FOLDS

NEVER_HELD_OUT = FOLDS
"""The fold of a trip that every fold trains on."""

EVERYTHING = FOLDS + 1
"""The fold that holds no trip out."""

FoldChoice = int | str | Iterable[int]


class Refit(NamedTuple):
    """One model trained on every trip, for the epochs that some folds chose."""

    folds: tuple[int, ...]
    epochs: int


def deal_folds(lengths: np.ndarray, seed: int) -> np.ndarray:
    """Shuffles trips within each length and deals them round, so folds match in every length."""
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


def trained_by(folds: Sequence[int], holders: np.ndarray) -> np.ndarray:
    """Whether any of `folds` trained on the trips that the `holders` hold out."""
    return (holders != folds[0]) | (len(folds) > 1)


def name_folds(folds: Sequence[int | Refit]) -> str:
    if isinstance(folds[0], Refit):
        return "the refit"
    if len(folds) == FOLDS:
        return f"all {FOLDS} folds"
    return f"{'folds' if len(folds) > 1 else 'fold'} {','.join(map(str, folds))}"
