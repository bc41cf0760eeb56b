"""What does each part of `--preset=best` add? Validation data only, with paired intervals.

Bookings are scored out of fold at 4. A session log loses a tenth of its sessions, whose every
prefix is scored at 20. Runs are kept under --output, so the script resumes.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import jaxtrip
from jaxtrip.core.devices import cache_compilations
from jaxtrip.core.metrics import MISS, reciprocal
from jaxtrip.data import challenge
from jaxtrip.data.schema import BOOKINGS, SESSIONS
from jaxtrip.data.tables import read_table

VARIANTS = {
    "best": {},
    "no_count_prior": {"count_prior": False},
    "no_revisits": {"revisits": False},
    "no_attention": {"attention": False},
    "no_cosine": {"cosine_scale": 0},
    "constant_rate": {"schedule": "constant"},
    "exact_softmax": {"softmax": "exact"},
}
BOOKING_VARIANTS = {"no_ends_trip": {"ends_trip": False}, "calendar": {"calendar": True}}


def session_ranks(log, config, workdir, share):
    ids = pd.factorize(log[SESSIONS.trip], sort=True)[0]
    draws = np.random.default_rng(0).random(ids.max() + 1)[ids]
    model = jaxtrip.train(log[draws > 1 - 0.9 * share], config, workdir=workdir)
    return model.evaluate(log[draws < 0.1], k=20, targets="all").ranks


def compare(ranks, best):
    """Scores in points, and their differences from `best` with 95% margins."""
    row = {}
    for name, measure in (("accuracy", lambda own: 1.0 * (own != MISS)), ("mrr", reciprocal)):
        change = 100 * (measure(ranks) - measure(best))
        row[name], row[f"{name}_change"] = 100 * measure(ranks).mean(), change.mean()
        row[f"{name}_margin"] = 1.96 * change.std() / len(change) ** 0.5
    return row


def plot(table, path):
    import matplotlib.pyplot as plt

    figure, panels = plt.subplots(1, 2, figsize=(8, 3.2), sharey=True, layout="constrained")
    for axes, name in zip(panels, ("accuracy", "mrr"), strict=True):
        axes.errorbar(table[f"{name}_change"], table.index, xerr=table[f"{name}_margin"], fmt="o")
        axes.axvline(0, color="grey", linewidth=0.8)
        axes.set_xlabel(f"{name}, points against best")
    panels[0].invert_yaxis()
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--share", type=float, default=1.0, help="thins a log's training sessions")
    parser.add_argument("--only", nargs="+", help="the variants to run beside best")
    arguments = parser.parse_args()
    cache_compilations()
    source = challenge.file_or_part(arguments.data, challenge.TRAIN)
    log = read_table(source, BOOKINGS.columns + SESSIONS.columns).frame
    is_bookings = BOOKINGS.trip in log
    variants = VARIANTS | BOOKING_VARIANTS if is_bookings else VARIANTS
    results = {}
    for name in ["best", *(arguments.only or list(variants)[1:])]:
        config, workdir = jaxtrip.Config.preset("best", **variants[name]), arguments.output / name
        if is_bookings:
            model = jaxtrip.train(arguments.data, config, fold="all", workdir=workdir)
            results[name] = model.out_of_fold().ranks
        else:
            results[name] = session_ranks(log, config, workdir, arguments.share)
    ranks = {name: own["model"] for name, own in results.items()}
    table = pd.DataFrame({name: compare(own, ranks["best"]) for name, own in ranks.items()}).T
    plot(table[1:], arguments.output / "ablation.png")
    for name, own in results["best"].items():
        if name != "model":
            table.loc[name] = compare(own, ranks["best"])
    table.to_csv(arguments.output / "ablation.csv")
    print(table.round(2).to_string())


if __name__ == "__main__":
    main()
