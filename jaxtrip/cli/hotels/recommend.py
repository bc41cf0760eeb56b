"""Writes the best hotels of each session's market."""

from absl import flags

from jaxtrip import hotels
from jaxtrip.cli import options
from jaxtrip.cli.hotels import shared


def define_flags(values: flags.FlagValues) -> None:
    shared.define_common_flags(values)
    shared.define_events(values, "The sessions so far.")
    options.define_path(values, "output", "The table to write.")
    flags.DEFINE_bool("keep_clicked", False, "Offer hotels already clicked too.", values)


def run(values: flags.FlagValues) -> None:
    from jaxtrip.data.io.writing import write_table

    shared.check_output(values, values.events)
    model = shared.load_model(values)
    found = model.recommend(values.events, values.k, values.keep_clicked)
    write_table(hotels.as_lists(found, values.k), values.output)
    sessions = found.groupby(found.columns[0]).agg({"basis": "first", "rank": "max"})
    unknown, item_column = found.attrs["unknown"], found.attrs["item_column"]
    figures = {
        "output": str(values.output),
        "sessions": len(sessions),
        "k": values.k,
        "basis": sessions["basis"].value_counts().to_dict(),
        "short_lists": int((sessions["rank"] < values.k).sum()),
        "unknown": unknown,
        "unknown_hotels": unknown.get(item_column, 0),
        "imputed": int(found["origin"].isin(["neighbours", "attributes"]).sum()),
    }
    sentences = ["Wrote the top {k} for each of {sessions:,} sessions to {output}."]
    if figures["short_lists"]:
        sentences.append("{short_lists:,} lists are shorter.")
    if figures["imputed"]:
        sentences.append("{imputed:,} entries are hotels with imputed vectors.")
    options.show(values, figures, " ".join(sentences).format(**figures))
