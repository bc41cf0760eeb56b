"""Tables that set several rankers of hotels beside one of them, with intervals."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from experiments import results
from jaxtrip.core.numerics.metrics import MISS, paired_change, reciprocal, wilson_interval

K = 10


def table(ranks: Mapping[str, np.ndarray], reference: str, k: int = K) -> pd.DataFrame:
    """Hit rate at k with its interval, MRR, and paired changes from one row with 95% margins."""
    hits = {name: (values != MISS) & (values <= k) for name, values in ranks.items()}
    reciprocals = {name: reciprocal(values) for name, values in ranks.items()}
    rows = {}
    for name, is_hit in hits.items():
        row = {"targets": len(is_hit), f"hit@{k}": is_hit.mean()}
        row["from"], row["to"] = wilson_interval(is_hit.sum(), len(is_hit))
        row["mrr"] = reciprocals[name].mean()
        for measure, values in (("hit", hits), ("mrr", reciprocals)):
            change, margin = paired_change(values[name], values[reference])
            row[f"{measure}_change"], row[f"{measure}_margin"] = change, margin
        rows[name] = row
    return pd.DataFrame(rows).T.astype({"targets": int})


def publish(
    output: Path,
    name: str,
    ranks: Mapping[str, np.ndarray],
    reference: str,
    k: int = K,
    **more_columns: pd.Series,
) -> None:
    """Prints the `table` of these ranks, and writes it under `output`."""
    print(f"{name}, against {reference}")
    results.publish(output, name, table(ranks, reference, k).assign(**more_columns), decimals=3)
