"""Lists the hotels most like one."""

from absl import flags

from jaxtrip.cli.hotels import shared


def define_flags(values: flags.FlagValues) -> None:
    shared.define_common_flags(values)
    flags.DEFINE_string("hotel", None, "Its id. Required.", values, required=True)
    flags.DEFINE_bool("everywhere", False, "Look beyond its own market.", values)


def run(values: flags.FlagValues) -> None:
    model = shared.load_model(values)
    shared.show_table(values, model.similar(values.hotel, values.k, values.everywhere))
