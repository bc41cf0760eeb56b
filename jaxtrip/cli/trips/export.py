"""Writes the cities' vectors under your own ids."""

from absl import flags

import jaxtrip
from jaxtrip.cli import options


def define_flags(values: flags.FlagValues) -> None:
    options.define_path(values, "workdir", "A trained run.")
    options.define_path(values, "output", options.VECTOR_FORMATS)
    options.define_json(values)


def run(values: flags.FlagValues) -> None:
    options.show_export(values, jaxtrip.Recommender(values.workdir).export(values.output))
