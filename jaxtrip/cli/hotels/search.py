"""With concepts: lists a concept's hotels, or a hotel's concepts."""

from absl import flags

from jaxtrip.cli.hotels import shared


def define_flags(values: flags.FlagValues) -> None:
    shared.define_common_flags(values)
    flags.DEFINE_string("concept", None, 'Such as "family friendly".', values)
    flags.DEFINE_string("market", None, "Only its hotels.", values)
    flags.DEFINE_string("hotel", None, "In place of a concept: list this hotel's.", values)
    shared.define_rules(values)


def run(values: flags.FlagValues) -> None:
    if (values.concept is None) == (values.hotel is None):
        raise flags.Error("give either --concept or --hotel")
    model, rules = shared.load_model(values), shared.given_rules(values)
    if values.hotel is None:
        shared.show_table(values, model.search(values.concept, values.market, values.k, **rules))
    elif any(rules.values()):
        raise flags.Error("rules and --columns are for --concept")
    else:
        shared.show_table(values, model.concepts(values.hotel, values.k))
