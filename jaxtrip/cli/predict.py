"""Writes the likeliest next cities of each trip."""

from absl import flags

import jaxtrip
from jaxtrip.cli import options


def define_flags(values: flags.FlagValues) -> None:
    options.define_paths(values, "workdir", "A trained run. Repeat it to average several.")
    options.define_path(values, "data", "The trips to continue.")
    options.define_path(values, "output", "The CSV or Parquet file to write.")
    options.define_k(values)
    options.define_json(values)


def run(values: flags.FlagValues) -> None:
    from jaxtrip.core.files import check_output
    from jaxtrip.data import challenge
    from jaxtrip.data.writing import write_table

    model = jaxtrip.Recommender.load(*values.workdir)
    inputs = [values.data, *challenge.files_in(values.data), *model.files()]
    check_output(values.output, inputs)
    submission = jaxtrip.as_submission(model.recommend(values.data, values.k))
    write_table(submission, values.output)
    figures = {"output": str(values.output), "trips": len(submission), "k": values.k}
    text = f"Wrote the top {values.k} for each of {len(submission):,} trips to {values.output}."
    options.show(values, figures | {"folds": model.folds}, text)
