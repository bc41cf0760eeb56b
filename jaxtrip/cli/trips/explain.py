"""Tells how far each stay of a trip moves one city's probability, and what the counts say."""

from absl import flags

import jaxtrip
from jaxtrip.cli import options
from jaxtrip.cli.trips import shared


def define_flags(values: flags.FlagValues) -> None:
    shared.define_workdirs(values)
    stays = "The trip's ids so far, between commas. Required."
    flags.DEFINE_list("stays", None, stays, values, required=True)
    flags.DEFINE_string("item", None, "The city to explain. Required.", values, required=True)
    flags.DEFINE_list("history", [], "The ids of the same user's earlier stays.", values)
    flags.DEFINE_bool("last", None, "Whether the next stay ends the trip.", values)
    options.define_json(values)


def run(values: flags.FlagValues) -> None:
    model = jaxtrip.Recommender(*values.workdir)
    explanation = model.explain(values.stays, values.item, None, values.last, values.history)
    options.show(values, explanation.as_json(), explanation)
