"""Lists the cities whose vectors are nearest to one's."""

import json

from absl import flags

import jaxtrip
from jaxtrip.cli import options
from jaxtrip.cli.trips import shared


def define_flags(values: flags.FlagValues) -> None:
    options.define_path(values, "workdir", "A trained run.")
    flags.DEFINE_string("item", None, "The city's id. Required.", values, required=True)
    options.define_k(values, 10)
    options.define_json(values)
    options.define_rules(values, "the region or a column of the places")
    shared.define_places(values)


def run(values: flags.FlagValues) -> None:
    model = jaxtrip.Recommender(values.workdir, places=values.places)
    found = model.similar(values.item, values.k, candidates=values.candidates, where=values.where)
    text = found.round(4).fillna("").to_string(index=False) if len(found) else "No city is left."
    options.show(values, {"results": json.loads(found.to_json(orient="records"))}, text)
