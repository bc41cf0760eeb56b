"""How much time does --init_from save at equal accuracy? On a session log whose ids follow time.

The last twentieth of the sessions is scored. Of the rest, the last tenth is what has come in since
the earlier run.
"""

import json
import time
from pathlib import Path

import pandas as pd
from absl import flags

import jaxtrip
from experiments import command_line, results
from experiments.accuracy import session_logs
from jaxtrip.core.runs.devices import compilation_cache
from jaxtrip.data.schema import SESSIONS

FLAGS = flags.FLAGS
TEST_SHARE = 0.05
SHARE_SINCE_EARLIER_RUN = 0.145
"""The test sessions and a tenth of the rest."""


def split_by_age(log: pd.DataFrame, share: float) -> tuple[pd.DataFrame, ...]:
    """Of the latest `share` of the sessions: the earlier run's, all to train on, and the test."""
    recency = pd.to_numeric(log[SESSIONS.trip]).rank(method="dense", pct=True)
    age = (1 - recency) / share
    earlier = log[age.between(SHARE_SINCE_EARLIER_RUN, 1)]
    return earlier, log[age.between(TEST_SHARE, 1)], log[age < TEST_SHARE]


def timed_training(
    log: pd.DataFrame, workdir: Path, init_from: Path | None = None
) -> tuple[jaxtrip.Recommender, float]:
    """The model and the seconds that it took, which are kept in case the script runs again."""
    config = None if init_from else "best"
    started = time.perf_counter()
    model = jaxtrip.train(log, config, init_from=init_from, refit=False, workdir=workdir)
    timing = workdir / "seconds.json"
    if not timing.exists():
        timing.write_text(json.dumps(time.perf_counter() - started))
    return model, json.loads(timing.read_text())


@compilation_cache()
def main() -> None:
    """Compares the earlier model and its warm start with a model trained from scratch."""
    output = Path(FLAGS.output)
    earlier, whole, test = split_by_age(session_logs.read_log(Path(FLAGS.data)), FLAGS.share)
    runs = {
        "earlier": (earlier, None),
        "from scratch": (whole, None),
        "init_from": (whole, output / "earlier"),
    }
    ranks, costs = {}, {}
    for name, (log, init_from) in runs.items():
        model, seconds = timed_training(log, output / name.replace(" ", "_"), init_from)
        costs[name] = {"seconds": seconds, "epochs": model.workdir.config.epochs}
        ranks[name] = model.evaluate(test, k=session_logs.K, targets="all").ranks["model"]
    rows = {
        name: results.compare(ranks[name], ranks["from scratch"]) | costs[name] for name in runs
    }
    table = pd.DataFrame(rows).T
    results.publish(output, "retraining", table, results.plot_changes(table, "scratch"))


if __name__ == "__main__":
    command_line.define_data_and_output("A session log, as Parquet or CSV.")
    flags.DEFINE_float("share", 1.0, "The share of the sessions to keep, from the latest.")
    command_line.run(main)
