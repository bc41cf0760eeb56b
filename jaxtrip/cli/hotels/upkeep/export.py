"""Writes the vectors under your own ids."""

from absl import flags

from jaxtrip.cli import options
from jaxtrip.cli.hotels import shared


def define_flags(values: flags.FlagValues) -> None:
    shared.define_common_flags(values, with_k=False)
    options.define_path(values, "output", options.VECTOR_FORMATS)
    flags.DEFINE_bool("terms", False, "The users, types, concepts or texts instead.", values)
    retrieval = "A table for a search index, whose inner products with queries are the scores."
    flags.DEFINE_bool("retrieval", False, retrieval, values)
    shared.define_events(values, "With --retrieval, write these sessions' queries instead.", False)


def run(values: flags.FlagValues) -> None:
    from jaxtrip.data.io.writing import write_table

    if values.events is None:
        count = shared.load_model(values).export(values.output, values.terms, values.retrieval)
        return options.show_export(values, count)
    if not values.retrieval or values.terms:
        raise flags.Error("--events needs --retrieval, without --terms")
    shared.check_output(values, values.events)
    queries = shared.load_model(values).query_vectors(values.events)
    queries.insert(0, "market", queries.attrs.pop("markets"))
    write_table(queries.reset_index(), values.output)
    options.show_export(values, len(queries))
