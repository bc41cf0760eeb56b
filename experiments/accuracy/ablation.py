"""What does each part of `--preset=best` add? Validation data only, with paired intervals.

Bookings are scored out of fold at 4. A session log loses a tenth of its sessions, whose every
prefix is scored at 20. Runs are kept under --output, so the script resumes.
"""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from absl import app, flags

import jaxtrip
from experiments import command_line, results
from experiments.accuracy import session_logs
from jaxtrip.core.runs.devices import compilation_cache
from jaxtrip.data import challenge
from jaxtrip.data.schema import SESSIONS
from jaxtrip.data.stays import read_stays

FLAGS = flags.FLAGS
VARIANTS = {
    "no_count_prior": {"count_prior": False},
    "no_revisits": {"revisits": False},
    "no_attention": {"attention": False},
    "no_direct_paths": {"direct_paths": False},
    "no_cosine": {"cosine_scale": 0},
    "constant_rate": {"schedule": "constant"},
    "transformer": {"cell": "transformer"},
}
BOOKING_VARIANTS = {
    "no_ends_trip": {"ends_trip": False},
    "calendar": {"calendar": True},
    "country_head": {"country_head": 0.3},
}
LOG_VARIANTS = {
    "fewer_negatives": {"negatives": 2048},
    "exact_softmax": {"softmax": "exact"},
    "refit": {},
    "two_seeds": {"seed": 1},
}
Ranks = Mapping[str, np.ndarray]
"""Each target's rank, by the model and by each baseline."""


def choose_configs(only: list[str], is_bookings: bool) -> dict[str, jaxtrip.Config]:
    """The config of `best`, and then of the variants named, or of all that suit the data."""
    variants = VARIANTS | (BOOKING_VARIANTS if is_bookings else LOG_VARIANTS)
    configs = {"best": jaxtrip.Config.preset("best")}
    for name in only or variants:
        if name == "best":
            continue
        if name not in variants:
            raise app.UsageError(f"{name} is not a variant for this kind of data.")
        configs[name] = jaxtrip.Config.preset("best", **variants[name])
    return configs


def split_sessions(log: pd.DataFrame, share: float) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Train and validation: a random tenth of the sessions validates, whatever the `share`."""
    sessions, _ = pd.factorize(log[SESSIONS.trip], sort=True)
    draws = np.random.default_rng(0).random(sessions.max() + 1)[sessions]
    return log[draws > 1 - 0.9 * share], log[draws < 0.1]


def booking_ranks(
    data: Path, configs: Mapping[str, jaxtrip.Config], output: Path
) -> dict[str, Ranks]:
    """Trains ten folds of each variant, and ranks the last city of every trip out of fold."""
    ranks = {}
    for name, config in configs.items():
        model = jaxtrip.train(data, config, fold="all", workdir=output / name)
        ranks[name] = model.out_of_fold().ranks
    return ranks


def session_ranks(
    log: pd.DataFrame, configs: Mapping[str, jaxtrip.Config], output: Path, share: float
) -> dict[str, Ranks]:
    """Trains each variant, and ranks every target of the validation sessions."""
    train, validation = split_sessions(log, share)
    ranks = {}
    for name, config in configs.items():
        model = jaxtrip.train(train, config, refit=name == "refit", workdir=output / name)
        if name == "two_seeds":
            model = jaxtrip.Recommender(output / name, output / "best")
        ranks[name] = model.evaluate(validation, k=session_logs.K, targets="all").ranks
    return ranks


@compilation_cache()
def main() -> None:
    """Compares each variant and each baseline with `best`."""
    data, output = Path(FLAGS.data), Path(FLAGS.output)
    file = Path(challenge.file_or_part(data, challenge.TRAIN))
    is_bookings = read_stays(file).schema.is_bookings
    configs = choose_configs(FLAGS.only, is_bookings)
    if is_bookings:
        by_variant = booking_ranks(data, configs, output)
    else:
        by_variant = session_ranks(session_logs.read_log(file), configs, output, FLAGS.share)

    models = {name: ranks["model"] for name, ranks in by_variant.items()}
    baselines = {name: ranks for name, ranks in by_variant["best"].items() if name != "model"}
    rows = {
        name: results.compare(ranks, models["best"]) for name, ranks in (models | baselines).items()
    }
    table = pd.DataFrame(rows).T
    figure = results.plot_changes(table.loc[list(models)].drop("best"), "best")
    results.publish(output, "ablation", table, figure)


if __name__ == "__main__":
    command_line.define_data_and_output()
    flags.DEFINE_float("share", 1.0, "The share of a log's training sessions to keep.")
    all_variants = ["best", *VARIANTS, *BOOKING_VARIANTS, *LOG_VARIANTS]
    command_line.define_only(all_variants, "variants, beside best,", is_all_by_default=False)
    command_line.run(main)
