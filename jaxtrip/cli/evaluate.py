"""Scores a trained run beside the baselines, on targets that it has not seen."""

from absl import flags

import jaxtrip
from jaxtrip.cli import options
from jaxtrip.trips.config import DEFAULT_K


def define_flags(values: flags.FlagValues) -> None:
    options.define_paths(values, "workdir", "A trained run. Repeat it to average several.")
    options.define_path(values, "data", "The trips to score.")
    truth = "The cities that followed. Without it, each trip's last stay is the target."
    options.define_path(values, "truth", truth, required=False)
    targets = "Score each trip's final stay, or all after its first."
    flags.DEFINE_enum("targets", "final", ["final", "all"], targets, values)
    options.define_k(values, DEFAULT_K)
    options.define_json(values)


def run(values: flags.FlagValues) -> None:
    model = jaxtrip.Recommender(*values.workdir)
    report = model.evaluate(values.data, values.truth, values.k, values.targets)
    options.show(values, {"folds": model.folds, **report.as_json()}, report)
