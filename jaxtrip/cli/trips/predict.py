"""Writes the likeliest next cities of each trip."""

from absl import flags

import jaxtrip
from jaxtrip.cli import options
from jaxtrip.cli.trips import shared
from jaxtrip.trips.config import DEFAULT_K


def define_flags(values: flags.FlagValues) -> None:
    shared.define_lists(values, DEFAULT_K)
    flags.DEFINE_bool("long", False, "Write a row for each city, with its probability.", values)


def run(values: flags.FlagValues) -> None:
    from jaxtrip.data.io.writing import write_table

    model = shared.load_for_lists(values)
    found = model.recommend(values.data, values.k, values.latest, **shared.given_rules(values))
    write_table(found if values.long else jaxtrip.as_submission(found), values.output)
    figures = shared.figures_of_lists(values, model, found)
    text = "Wrote the top {k} for each of {trips:,} trips to {output}.".format(**figures)
    if short := found.attrs["short_lists"]:
        text += f" The rules leave {short:,} lists shorter."
    options.show(values, figures, text)
