"""Scores a trained run beside the baselines, on targets that it has not seen."""

from absl import flags

import jaxtrip
from jaxtrip.cli import options
from jaxtrip.cli.trips import shared
from jaxtrip.trips.config import DEFAULT_K


def define_flags(values: flags.FlagValues) -> None:
    shared.define_workdirs(values)
    options.define_path(values, "data", "The trips to score.")
    shared.define_targets(values)
    options.define_k(values, DEFAULT_K)
    options.define_json(values)


def run(values: flags.FlagValues) -> None:
    model = jaxtrip.Recommender(*values.workdir)
    report = model.evaluate(values.data, values.truth, values.k, values.targets)
    options.show(values, {"folds": model.folds, **report.as_json()}, report)
