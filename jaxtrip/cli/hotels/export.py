"""Writes the vectors under your own ids."""

from absl import flags

from jaxtrip.cli import options
from jaxtrip.cli.hotels import shared


def define_flags(values: flags.FlagValues) -> None:
    shared.define_common_flags(values, with_k=False)
    options.define_path(values, "output", options.VECTOR_FORMATS)
    flags.DEFINE_bool("terms", False, "The users, types, concepts or texts instead.", values)


def run(values: flags.FlagValues) -> None:
    options.show_export(values, shared.load_model(values).export(values.output, values.terms))
