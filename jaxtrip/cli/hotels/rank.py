"""Re-ranks each session's candidates, and writes their similarity features."""

from absl import flags

from jaxtrip.cli import options
from jaxtrip.cli.hotels import shared


def define_flags(values: flags.FlagValues) -> None:
    shared.define(values, k=False)
    options.define_path(values, "events", "The sessions so far, with their clicks and skips.")
    candidates = "A table of session_id and item_id. By default, each session's latest list shown."
    options.define_path(values, "candidates", candidates, required=False)
    options.define_path(values, "output", "The table to write.")


def run(values: flags.FlagValues) -> None:
    from jaxtrip.data.writing import write_table

    model = shared.load(values, values.events, values.candidates)
    table = model.rank(values.events, values.candidates)
    write_table(table, values.output)
    figures = {"output": str(values.output), "sessions": table.iloc[:, 0].nunique()}
    text = (
        f"Wrote {len(table):,} candidates of {figures['sessions']:,} sessions to {values.output}."
    )
    options.show(values, figures | {"candidates": len(table)}, text)
