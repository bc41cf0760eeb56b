"""Writes every hotel, and whether its vector is learned, imputed or missing."""

from absl import flags

from jaxtrip.cli import options
from jaxtrip.cli.hotels import shared


def define_flags(values: flags.FlagValues) -> None:
    shared.define_common_flags(values, with_k=False)
    options.define_path(values, "output", "The table to write.")


def run(values: flags.FlagValues) -> None:
    from jaxtrip.data.io.writing import write_table

    shared.check_output(values)
    model = shared.load_model(values)
    write_table(model.hotels(), values.output)
    counts, sentence = shared.count_origins(model)
    figures = {"output": str(values.output), "vectors": counts}
    options.show(values, figures, f"Wrote {values.output}. {sentence}")
