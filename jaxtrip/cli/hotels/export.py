"""Writes the vectors under your own ids."""

from absl import flags

from jaxtrip.cli import options
from jaxtrip.cli.hotels import shared


def define_flags(values: flags.FlagValues) -> None:
    shared.define_common_flags(values, with_k=False)
    output = "A table such as .parquet, or word2vec's text (.txt, .vec, .w2v) or binary (.bin)."
    options.define_path(values, "output", output)
    flags.DEFINE_bool("terms", False, "The users, types, concepts or texts instead.", values)


def run(values: flags.FlagValues) -> None:
    count = shared.load_model(values).export(values.output, values.terms)
    figures = {"output": str(values.output), "vectors": count}
    options.show(values, figures, f"Wrote {count:,} vectors to {values.output}.")
