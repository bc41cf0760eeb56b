"""Gives the paired differences between two runs, on the same targets."""

from absl import flags

import jaxtrip
from jaxtrip.cli import options
from jaxtrip.cli.trips import shared


def define_flags(values: flags.FlagValues) -> None:
    options.define_paths(values, "workdir", "Give it twice: A, and then B to set against it.")
    flags.register_validator("workdir", lambda paths: len(paths) == 2, "give it twice", values)
    data = "Trips that neither run has seen. Without it, their out-of-fold predictions."
    options.define_path(values, "data", data, required=False)
    shared.define_targets(values)
    k = "The length of each list. By default, the shorter that either was validated with."
    flags.DEFINE_integer("k", None, k, flag_values=values)
    options.define_json(values)


def run(values: flags.FlagValues) -> None:
    a, b = values.workdir
    comparison = jaxtrip.compare(a, b, values.data, values.truth, values.k, values.targets)
    options.show(values, comparison.as_json(), comparison)
