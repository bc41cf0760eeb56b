"""What the accuracy experiments share: flags, runs that resume, paired comparisons and outputs."""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt

import jaxtrip
from jaxtrip.core.devices import cache_compilations
from jaxtrip.core.metrics import MISS, reciprocal


def parser(question, data="a table, or a folder of the challenge's files"):
    cache_compilations()
    own = argparse.ArgumentParser(description=question)
    own.add_argument("--data", type=Path, required=True, help=data)
    own.add_argument("--output", type=Path, required=True, help="a folder for results and runs")
    return own


def add_training_flags(own, fold):
    own.add_argument("--fold", default=fold)
    own.add_argument("--epochs", type=int, default=jaxtrip.Config().epochs)


def out_of_fold_ranks(arguments, **settings):
    """Of the paper's model with some `settings`. Scripts with one --output share their runs."""
    config = jaxtrip.Config(epochs=arguments.epochs, **settings)
    parts = config.mode, config.cell, "tied" if config.tied else "untied", config.weighting
    workdir = arguments.output / "-".join([*parts, config.batching])
    model = jaxtrip.train(arguments.data, config, fold=arguments.fold, workdir=workdir)
    return model.out_of_fold().ranks


def compare(ranks, reference):
    """Scores in points, and their differences from the `reference` with paired 95% margins."""
    row = {}
    for name, measure in (("accuracy", lambda own: 1.0 * (own != MISS)), ("mrr", reciprocal)):
        change = 100 * (measure(ranks) - measure(reference))
        row[name], row[f"{name}_change"] = 100 * measure(ranks).mean(), change.mean()
        row[f"{name}_margin"] = 1.96 * change.std() / len(change) ** 0.5
    return row


def plot_changes(table, against):
    """One point for each row of a table of `compare`s."""
    size = 8, 1 + 0.28 * len(table)
    figure, panels = plt.subplots(1, 2, figsize=size, sharey=True, layout="constrained")
    for axes, name in zip(panels, ("accuracy", "mrr"), strict=True):
        axes.errorbar(table[f"{name}_change"], table.index, xerr=table[f"{name}_margin"], fmt="o")
        axes.axvline(0, color="grey", linewidth=0.8)
        axes.set_xlabel(f"{name}, points against {against}")
    panels[0].invert_yaxis()
    return figure


def publish(output, name, table, figure=None, decimals=2):
    output.mkdir(parents=True, exist_ok=True)
    table.to_csv(output / f"{name}.csv")
    if figure:
        figure.savefig(output / f"{name}.png", dpi=110)
    print(table.round(decimals).to_string(na_rep=""), end="\n\n")
