"""Two scorers of the same targets, and how far they differ."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxtrip.core.numerics import metrics

FEWEST_FOR_INTERVAL = 20
"""Of independent targets. With fewer, the normal approximation means little."""


class Difference(NamedTuple):
    """One measure of two models on the same targets.

    Attributes:
        a: The first one's.
        b: The second one's.
        difference: b minus a.
        interval: Its paired 95% interval, or None with under 20 trips.

    Example:
        >>> jaxtrip.compare(model, model).overall["accuracy"].difference
        0.0
    """

    a: float
    b: float
    difference: float
    interval: tuple[float, float] | None


def differences(a: np.ndarray, b: np.ndarray, groups: np.ndarray) -> dict[str, Difference]:
    """By measure, from two sets of ranks. Targets of one of the `groups` are not independent."""
    numbers, distinct = pd.factorize(groups)
    measures = {
        "accuracy": lambda ranks: ranks != metrics.MISS,
        "mrr": metrics.reciprocal,
        "ndcg": metrics.discounted_gain,
    }
    found = {}
    for name, measure in measures.items():
        of_a, of_b = measure(a), measure(b)
        change, margin = map(float, metrics.paired_change(of_b, of_a, numbers))
        interval = change - margin, change + margin
        shown = interval if len(distinct) >= FEWEST_FOR_INTERVAL else None
        found[name] = Difference(float(of_a.mean()), float(of_b.mean()), change, shown)
    return found


def clear_sign(found: Difference) -> int:
    """1 if b is better beyond chance, -1 if it is worse, and 0 if that cannot be told."""
    low, high = found.interval or (0, 0)
    return (low > 0) - (high < 0)
