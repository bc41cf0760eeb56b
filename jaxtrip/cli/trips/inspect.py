"""Shows how a table of trips is read, without training."""

from absl import flags

import jaxtrip
from jaxtrip.cli import options

USES_JAX = False


def define_flags(values: flags.FlagValues) -> None:
    options.define_path(values, "data", "A table, or a folder of the challenge's files.")
    options.define_path(values, "places", "A table of the items.", required=False)
    options.define_json(values)
    options.define_config(values, jaxtrip.Columns, "columns")


def run(values: flags.FlagValues) -> None:
    columns = jaxtrip.Columns(**options.given_settings(values, jaxtrip.Columns))
    inspection = jaxtrip.inspect(values.data, columns, values.places)
    options.show(values, inspection.as_json(), inspection)
