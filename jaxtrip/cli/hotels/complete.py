"""With queries: lists places for a query, which may be half typed."""

from absl import flags

from jaxtrip.cli.hotels import shared


def define_flags(values: flags.FlagValues) -> None:
    shared.define_common_flags(values)
    flags.DEFINE_string("query", None, 'Such as "france ski". Required.', values, required=True)
    flags.DEFINE_multi_string("after", [], "An earlier search of this user. May repeat.", values)


def run(values: flags.FlagValues) -> None:
    model = shared.load_model(values)
    shared.show_table(values, model.complete(values.query, values.k, values.after))
