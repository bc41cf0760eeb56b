"""Writes the likeliest next cities of each trip."""

from absl import flags

import jaxtrip
from jaxtrip.cli import options
from jaxtrip.trips.config import DEFAULT_K


def define_flags(values: flags.FlagValues) -> None:
    options.define_paths(values, "workdir", "A trained run. Repeat it to average several.")
    options.define_path(values, "data", "The trips to continue.")
    options.define_path(values, "output", "The table to write, in the format that its name says.")
    options.define_k(values, DEFAULT_K)
    flags.DEFINE_bool("latest", False, "Answer only each user's last trip.", flag_values=values)
    options.define_json(values)


def run(values: flags.FlagValues) -> None:
    from jaxtrip.core.runs.outputs import stored_marks
    from jaxtrip.data import challenge
    from jaxtrip.data.io.writing import check_table_output, write_table

    check_table_output(
        values.output, challenge.tables_in(values.data), stored_marks(values.workdir)
    )
    model = jaxtrip.Recommender(*values.workdir)
    found = model.recommend(values.data, values.k, values.latest)
    submission = jaxtrip.as_submission(found)
    write_table(submission, values.output)
    figures = {"output": str(values.output), "trips": len(submission), "k": values.k}
    text = f"Wrote the top {values.k} for each of {len(submission):,} trips to {values.output}."
    figures |= {"folds": model.folds, "refit": model.is_refit, "unknown": found.attrs["unknown"]}
    options.show(values, figures, text)
