"""Fits every method that the data allows, and scores each beside the baselines."""

from absl import flags

from jaxtrip import hotels
from jaxtrip.cli import options
from jaxtrip.cli.hotels import shared
from jaxtrip.hotels.config import DEFAULT_K


def define_flags(values: flags.FlagValues) -> None:
    options.define_path(values, "events", "Clicks, stays or ratings.")
    options.define_path(values, "catalog", "What is known of the hotels.", required=False)
    shared.define_test_after(values, "Later events are scored. By default, the latest tenth.")
    flags.DEFINE_list("methods", [], "Only these, such as best,als.", values)
    options.define_k(values, DEFAULT_K)
    options.define_json(values)
    options.define_config(values, hotels.EventColumns, group="columns of the events")


def run(values: flags.FlagValues) -> None:
    found = hotels.compare(
        values.events,
        catalog=values.catalog,
        test_after=values.test_after,
        columns=hotels.EventColumns(**options.given_settings(values, hotels.EventColumns)),
        k=values.k,
        **{"methods": values.methods} if values.methods else {},
    )
    options.show(values, found.as_json(), found)
