"""Lists the hotels that are in the most sessions."""

from absl import flags

from jaxtrip.cli.hotels import shared


def define_flags(values: flags.FlagValues) -> None:
    shared.define_common_flags(values)
    flags.DEFINE_string("market", None, "Only its hotels.", values)
    shared.define_rules(values)


def run(values: flags.FlagValues) -> None:
    found = shared.load_model(values).popular(values.market, values.k, **shared.given_rules(values))
    shared.show_table(values, found)
