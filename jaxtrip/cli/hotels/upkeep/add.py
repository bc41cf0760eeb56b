"""Adds new hotels to a fitted workdir and corrects known ones, without training."""

from absl import flags

from jaxtrip import hotels
from jaxtrip.cli import options
from jaxtrip.cli.hotels import shared


def define_flags(values: flags.FlagValues) -> None:
    shared.define_common_flags(values, with_k=False)
    options.define_path(values, "catalog", "The hotels. Those with learned vectors keep them.")


def run(values: flags.FlagValues) -> None:
    counts, sentence = shared.count_origins(hotels.add(values.workdir, values.catalog))
    options.show(values, {"vectors": counts}, sentence)
