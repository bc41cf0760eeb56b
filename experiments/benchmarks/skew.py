"""What do a hub item, long sessions, a busy user, and large or many markets cost? Generated data.

Each case runs in a fresh process. Times are processor seconds.
"""

import tempfile

import numpy as np
import pandas as pd
from absl import flags

import jaxtrip
from experiments import command_line
from experiments.benchmarks.growth import Figures, measuring
from experiments.benchmarks.processes import in_fresh_process
from jaxtrip import hotels

TRIPS = {"a hub": (50_000, 3, 100_000), "long sessions": (1000, 256, 40_000)}
"""The sessions, their length and the items."""
MARKETS = [(1, 2000, 20_000), (1, 20_000, 200_000), (200, 50, 200), (2000, 50, 200)]
"""The markets, and the hotels and training sessions of each."""


def random_log(seed: int, sessions: int, length: int, items: int, markets: int = 1) -> pd.DataFrame:
    """Sessions of random items, each within one market of that many."""
    session, step = np.divmod(np.arange(sessions * length), length)
    market = session % markets
    item = market * items + np.random.default_rng(seed).integers(items, size=len(step))
    ids = session + seed * 10**9
    return pd.DataFrame({"session_id": ids, "step": step, "item_id": item, "market": market})


def measure_trips(case: str) -> Figures:
    """Trains `best` for an epoch, with its reranker, baselines and refit."""
    log, figures = random_log(0, *TRIPS[case]), {}
    if case == "a hub":
        log.loc[log["step"] == 0, "item_id"] = 0
    with tempfile.TemporaryDirectory() as folder:
        with measuring("training", figures):
            jaxtrip.train(log, jaxtrip.Config.preset("best", epochs=1), workdir=folder)
        with measuring("loading", figures):
            jaxtrip.Recommender(folder)
    return figures


def measure_histories(users: int, busiest: int) -> Figures:
    """Trains a small model on users of 50 events and one of `busiest`, and answers every trip."""
    log, figures = random_log(0, users, 50, 2000), {}
    log = pd.concat([log, random_log(1, 1, busiest, 2000)]).rename(
        columns={"session_id": "user_id"}
    )
    steps = log.pop("step")
    log["time"] = pd.Timestamp("2000-01-01") + pd.to_timedelta(steps + 25 * (steps // 5), "h")
    with tempfile.TemporaryDirectory() as folder:
        with measuring("training", figures):
            model = jaxtrip.train(log, {"epochs": 1, "width": 16}, refit=False, workdir=folder)
        with measuring("prediction", figures):
            model.recommend(log)
    return figures


def measure_markets(markets: int, hotel_count: int, sessions: int) -> Figures:
    """Evaluates on a tenth as many sessions as were fitted."""
    train = random_log(0, markets * sessions, 4, hotel_count, markets)
    test = random_log(1, markets * sessions // 10, 4, hotel_count, markets)
    model, figures = hotels.fit(train, hotels.BPR(epochs=1, width=8)), {}
    with measuring("evaluate", figures):
        model.evaluate(test)
    return figures


PARTS = {
    "trips": (measure_trips, [(case,) for case in TRIPS]),
    "histories": (measure_histories, [(2000, 50), (2000, 100_000), (20_000, 50)]),
    "markets": (measure_markets, MARKETS),
}


def main() -> None:
    """Prints a table for each part."""
    for measure, cases in map(PARTS.get, flags.FLAGS.only):
        figures = {case: in_fresh_process(measure, *case) for case in cases}
        print(pd.DataFrame(figures).T.round(2).to_string(), flush=True)


if __name__ == "__main__":
    command_line.define_only(PARTS, "parts")
    command_line.run(main)
