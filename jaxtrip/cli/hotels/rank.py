"""Re-ranks each session's candidates, and writes their similarity features."""

from absl import flags

from jaxtrip.cli import options
from jaxtrip.cli.hotels import shared


def define_flags(values: flags.FlagValues) -> None:
    shared.define_common_flags(values, with_k=False)
    shared.define_events(values, "The sessions so far, with their clicks and skips.")
    candidates = "A table of session_id and item_id. By default, each session's latest list shown."
    shared.define_rules(values, candidates)
    options.define_path(values, "output", "The table to write.")


def run(values: flags.FlagValues) -> None:
    from jaxtrip.data.io.writing import write_table

    shared.check_output(values, values.events, values.candidates)
    model = shared.load_model(values)
    table = model.rank(values.events, **shared.given_rules(values))
    write_table(table, values.output)
    sessions = table[table.columns[0]].nunique()
    figures = {"output": str(values.output), "sessions": sessions, "candidates": len(table)}
    figures["unknown"] = table.attrs["unknown"]
    text = f"Wrote {len(table):,} candidates of {sessions:,} sessions to {values.output}."
    options.show(values, figures, text)
