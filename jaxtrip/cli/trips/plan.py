"""Writes the likeliest ways for each trip to go on for several stops."""

from absl import flags

from jaxtrip.cli import options
from jaxtrip.cli.trips import shared
from jaxtrip.trips.config import DEFAULT_BEAM, DEFAULT_K, DEFAULT_STEPS


def define_flags(values: flags.FlagValues) -> None:
    shared.define_lists(values, DEFAULT_K)
    flags.DEFINE_integer("steps", DEFAULT_STEPS, "How many stops to plan.", flag_values=values)
    flags.DEFINE_string("end", None, "The city that must be the last of them.", values)
    repeats = "Let a stop be a city of the trip or of the plan so far."
    flags.DEFINE_bool("repeats", False, repeats, values)
    beam = "How many beginnings the search keeps. More is slower, and misses less."
    flags.DEFINE_integer("beam", DEFAULT_BEAM, beam, flag_values=values)


def run(values: flags.FlagValues) -> None:
    from jaxtrip.data.io.writing import write_table

    model = shared.load_for_lists(values)
    found = model.plan(
        values.data,
        values.steps,
        values.k,
        values.end,
        repeats=values.repeats,
        beam=values.beam,
        latest=values.latest,
        **shared.given_rules(values),
    )
    write_table(found, values.output)
    figures = shared.figures_of_lists(values, model, found)
    figures |= {"steps": values.steps, "plans": len(found)}
    text = "Wrote {plans:,} plans of {steps} stops for {trips:,} trips to {output}."
    options.show(values, figures, text.format(**figures))
