"""Lists the hotels most like one, or writes them for every hotel."""

from absl import flags

from jaxtrip.cli import options
from jaxtrip.cli.hotels import shared


def define_flags(values: flags.FlagValues) -> None:
    shared.define_common_flags(values)
    flags.DEFINE_string("hotel", None, "Its id.", values)
    flags.DEFINE_bool("everywhere", False, "Look beyond its own market.", values)
    flags.DEFINE_bool("all", False, "A list for every hotel, filled from nearby if short.", values)
    options.define_path(values, "output", "With --all, the table to write.", required=False)
    flags.DEFINE_bool("long", False, "With --all, a row for each entry, with its basis.", values)
    shared.define_rules(values)


def run(values: flags.FlagValues) -> None:
    from jaxtrip.data.io.writing import write_table

    if values.all == (values.hotel is not None) or values.all != (values.output is not None):
        raise flags.Error("give either --hotel, or --all and --output")
    given = {"k": values.k, "everywhere": values.everywhere, **shared.given_rules(values)}
    if not values.all:
        return shared.show_table(values, shared.load_model(values).similar(values.hotel, **given))
    shared.check_output(values, values.candidates)
    found = shared.load_model(values).similar_all(**given, wide=not (values.long or values.columns))
    write_table(found, values.output)
    figures = {"output": str(values.output), "k": values.k} | {
        str(n): v for n, v in found.attrs.items()
    }
    text = "Wrote {k} neighbours for each of {hotels:,} hotels to {output}."
    text += " {short_lists:,} lists are shorter." if figures["short_lists"] else ""
    options.show(values, figures, text.format(**figures))
