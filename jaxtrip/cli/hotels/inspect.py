"""Shows how a table of events is read, without fitting."""

from absl import flags

from jaxtrip import hotels
from jaxtrip.cli import options

USES_JAX = False


def define_flags(values: flags.FlagValues) -> None:
    options.define_path(values, "events", "Clicks, or searches for queries.")
    options.define_path(values, "catalog", "The hotels, to check against them.", required=False)
    method = "For types and queries, a session is a user's history. als and bpr need no order."
    flags.DEFINE_string("method", "best", method, values)
    options.define_json(values)
    options.define_config(values, hotels.EventColumns, group="columns of the events")


def run(values: flags.FlagValues) -> None:
    columns = hotels.EventColumns(**options.given_settings(values, hotels.EventColumns))
    inspection = hotels.inspect(
        values.events, values.method, catalog=values.catalog, columns=columns
    )
    options.show(values, inspection.as_json(), inspection)
