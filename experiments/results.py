"""Paired comparisons of ranks, and the tables and plots that the scripts write."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from jaxtrip.core.numerics.metrics import MISS, paired_change, reciprocal

Z_95 = 1.96


def compare(ranks: np.ndarray, reference: np.ndarray) -> dict[str, float]:
    """Accuracy and MRR in points, each with its paired change from the `reference` and margin."""
    measures = {
        "accuracy": (ranks != MISS, reference != MISS),
        "mrr": (reciprocal(ranks), reciprocal(reference)),
    }
    row = {}
    for name, (values, reference_values) in measures.items():
        change, margin = paired_change(values, reference_values)
        row[name] = 100 * values.mean()
        row[f"{name}_change"] = 100 * change
        row[f"{name}_margin"] = 100 * margin
    return row


def plot_changes(table: pd.DataFrame, against: str) -> Figure:
    """Plots each change with its margin, for a table whose rows are from `compare`."""
    size = 8, 1 + 0.28 * len(table)
    figure, panels = plt.subplots(1, 2, figsize=size, sharey=True, layout="constrained")
    for axes, name in zip(panels, ("accuracy", "mrr"), strict=True):
        axes.errorbar(table[f"{name}_change"], table.index, xerr=table[f"{name}_margin"], fmt="o")
        axes.axvline(0, color="grey", linewidth=0.8)
        axes.set_xlabel(f"{name}, points against {against}")
    panels[0].invert_yaxis()
    return figure


def publish(
    output: Path, name: str, table: pd.DataFrame, figure: Figure | None = None, decimals: int = 2
) -> None:
    """Prints the table, and writes it to NAME.csv and the figure to NAME.png under `output`."""
    output.mkdir(parents=True, exist_ok=True)
    table.to_csv(output / f"{name}.csv")
    if figure:
        figure.savefig(output / f"{name}.png", dpi=110)
    print(table.round(decimals).to_string(na_rep=""), end="\n\n")
