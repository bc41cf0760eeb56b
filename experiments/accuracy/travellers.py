"""What do a user's history, the time and the map add? Next check-ins, on a split by time.

Each model trains on `train`, and predicts the targets of --split from all that their user did
before. Runs are kept under --output, so the script resumes.
"""

import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from absl import flags

import jaxtrip
from experiments import command_line, results
from jaxtrip.core.numerics.metrics import MISS, reciprocal
from jaxtrip.core.runs.devices import compilation_cache

FLAGS = flags.FLAGS
LONGEST_LIST = 1000
"""MRR is cut off here, which costs it less than 0.001."""


class Variant(NamedTuple):
    """What a model is given."""

    users: bool = True
    times: bool = True
    places: bool = True
    split: str = "time"


VARIANTS = {
    "all": Variant(),
    "no_places": Variant(places=False),
    "no_history": Variant(users=False),
    "no_times": Variant(times=False),
    "session_only": Variant(users=False, times=False, places=False),
    "random_folds": Variant(users=False, times=False, places=False, split="folds"),
}
WITHHELD = "withheld"


def without_clock(log: pd.DataFrame) -> pd.DataFrame:
    """Keeps the order of all rows, but puts them one second apart."""
    seconds = pd.to_timedelta(log["time"].rank(method="dense"), "s")
    return log.assign(time=pd.Timestamp("2012-01-01") + seconds)


def train(log: pd.DataFrame, places: Path, variant: Variant, workdir: Path) -> jaxtrip.Recommender:
    """One model serves with and without the next time."""
    user = "user_id" if variant.users else "none"
    columns = jaxtrip.Columns(user_column=user, order_column="time", known_next="time")
    started = time.perf_counter()
    model = jaxtrip.train(
        log[log["split"] == "train"],
        {"split": variant.split},
        columns=columns,
        places=places if variant.places else None,
        workdir=workdir,
    )
    print(f"{workdir.name}: {time.perf_counter() - started:.0f} s")
    return model


def target_ranks(model: jaxtrip.Recommender, log: pd.DataFrame) -> dict[str, np.ndarray]:
    """By the model and the baselines. Each target is asked for with its own user's past alone."""
    targets = log[log["is_target"]].reset_index(names="row")
    columns = ["user_id", "row"]
    pasts = targets[columns].merge(log.reset_index(names="earlier"))
    is_earlier = (pasts["earlier"] < pasts["row"]) & ~pasts["is_hidden"]
    pasts = pasts[is_earlier | (pasts["earlier"] == pasts["row"])]
    # Each target gets a copy of its user, whose other sessions have no truth and are not scored.
    copy = pasts["row"].astype("str")
    asked = pasts.assign(user_id=copy, session_id=copy + "/" + pasts["session_id"])
    is_target = asked["earlier"] == asked["row"]
    truth = asked.loc[is_target, ["session_id", "item_id"]]
    asked["item_id"] = asked["item_id"].astype("Int64").mask(is_target)
    report = model.evaluate(asked, truth, k=min(LONGEST_LIST, model.largest_k))
    assert len(report.ranks["model"]) == len(truth), report.left_out
    return dict(report.ranks)


def scores(ranks: np.ndarray) -> dict[str, float]:
    """Accuracy at several lengths, and MRR."""
    hits = {f"acc@{k}": np.mean((ranks != MISS) & (ranks <= k)) for k in (1, 4, 10, 20)}
    return {"targets": len(ranks), **hits, "mrr": reciprocal(ranks).mean()}


def withhold(log: pd.DataFrame) -> pd.DataFrame:
    """A tenth of the places leave training and every history, and are the only targets."""
    is_withheld = log["item_id"] % 10 == 0
    is_later = log["session_id"].isin(log.loc[log["split"] == FLAGS.split, "session_id"])
    follows = (~is_withheld).groupby(log["session_id"]).cumsum() > 0
    return log.assign(is_target=is_withheld & is_later & follows, is_hidden=is_withheld)


@compilation_cache()
def main() -> None:
    """Prints each variant with and without the next time, and then the baselines."""
    folder, output = Path(FLAGS.data), Path(FLAGS.output)
    whole = pd.read_parquet(folder / "checkins.parquet").sort_values("time", kind="stable")
    whole = whole.reset_index(drop=True).assign(is_hidden=False)
    whole["is_target"] &= whole["split"] == FLAGS.split
    rows = {}
    for name in FLAGS.only:
        variant = VARIANTS.get(name, Variant())
        log = withhold(whole) if name == WITHHELD else whole
        log = log if variant.times else without_clock(log)
        model = train(log[~log["is_hidden"]], folder / "places.csv", variant, output / name)
        ranks = target_ranks(model, log)
        told = scores(ranks.pop("model"))
        rows |= {(name, "next time known"): told} if variant.times else {}
        rows[name, "next time unknown"] = scores(ranks.pop("live"))
        if name == "all":
            strangers = target_ranks(model, log.assign(user_id=log["session_id"]))
            rows[name, "to a stranger, next time unknown"] = scores(strangers["live"])
        if name in ("all", WITHHELD):
            rows |= {(name, baseline): scores(found) for baseline, found in ranks.items()}
    results.publish(output, f"travellers_{FLAGS.split}", pd.DataFrame(rows).T, decimals=3)


if __name__ == "__main__":
    command_line.define_data_and_output("The folder of checkins.parquet and places.csv.")
    flags.DEFINE_enum("split", "val", ["val", "test"], "The targets to score.")
    command_line.define_only([*VARIANTS, WITHHELD], "variants")
    command_line.run(main)
