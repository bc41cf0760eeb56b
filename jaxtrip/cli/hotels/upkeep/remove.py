"""Withdraws hotels from a fitted workdir. `add` offers them again."""

from absl import flags

from jaxtrip import hotels
from jaxtrip.cli import options
from jaxtrip.cli.hotels import shared


def define_flags(values: flags.FlagValues) -> None:
    shared.define_common_flags(values, with_k=False)
    flags.DEFINE_multi_string("hotel", [], "Its id. Repeat it for several.", values)
    options.define_path(values, "catalog", "Or a table of the ids to withdraw.", required=False)


def run(values: flags.FlagValues) -> None:
    if bool(values.hotel) == bool(values.catalog):
        raise flags.Error("give either --hotel or --catalog")
    model = hotels.remove(values.workdir, values.hotel or values.catalog)
    removed, (counts, sentence) = len(model.fitted.changes.removed), shared.count_origins(model)
    figures = {"removed": removed, "vectors": counts}
    options.show(values, figures, f"Removed so far: {removed:,}. {sentence}")
