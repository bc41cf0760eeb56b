"""When a fold ends before its last epoch: for lack of progress, or because a callback says so."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd


class EpochScores(NamedTuple):
    """What `train` gives its `on_epoch`, after each epoch of each fold.

    Attributes:
        fold: The fold's number.
        epoch: Counted from 1.
        loss: The mean training loss.
        accuracy: On the fold's held-out trips, at the config's `k`, and before any reranker.
        mrr: Likewise.

    Example:
        >>> seen = []
        >>> config = jaxtrip.Config(width=16, epochs=2)
        >>> _ = jaxtrip.train(world.train, config, on_epoch=seen.append, workdir="runs/watched")
        >>> [scores.epoch for scores in seen]
        [1, 2]
    """

    fold: int
    epoch: int
    loss: float
    accuracy: float
    mrr: float


OnEpoch = Callable[[EpochScores], object]


def is_out_of_patience(curve: pd.DataFrame, patience: int | None) -> bool:
    """Whether the last `patience` epochs have not beaten the ones before. MRR breaks ties."""
    scores = list(zip(curve["accuracy"], curve["mrr"], strict=True))
    return bool(patience and scores.index(max(scores)) < len(scores) - patience)


def reason_to_stop(
    fold: int, curve: pd.DataFrame, patience: int | None, on_epoch: OnEpoch | None
) -> str | None:
    """Why the fold ends with the latest epoch of its `curve`, if it does. It calls `on_epoch`."""
    latest = map(float, curve[["loss", "accuracy", "mrr"]].iloc[-1])
    answer = on_epoch(EpochScores(fold, len(curve), *latest)) if on_epoch else None
    # Only True, since a callback may well return what its logger returned.
    if isinstance(answer, bool | np.bool_) and answer:
        return "on_epoch returned True"
    return f"{patience} epoch(s) gained nothing" if is_out_of_patience(curve, patience) else None
