"""Writes the vectors under your own ids."""

from absl import flags

from jaxtrip.cli import options
from jaxtrip.cli.hotels import shared


def define_flags(values: flags.FlagValues) -> None:
    shared.define(values, k=False)
    output = "A .parquet or .csv table; under any other name word2vec's format, binary for .bin."
    options.define_path(values, "output", output)
    flags.DEFINE_bool("terms", False, "The users, types, concepts or texts instead.", values)


def run(values: flags.FlagValues) -> None:
    count = shared.load(values).export(values.output, values.terms)
    figures = {"output": str(values.output), "vectors": count}
    options.show(values, figures, f"Wrote {count:,} vectors to {values.output}.")
