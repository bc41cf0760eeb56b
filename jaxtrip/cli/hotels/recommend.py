"""Writes the best hotels of each session's market."""

from absl import flags

from jaxtrip import hotels
from jaxtrip.cli import options
from jaxtrip.cli.hotels import shared


def define_flags(values: flags.FlagValues) -> None:
    shared.define_common_flags(values)
    shared.define_events(values, "The sessions so far.", required=False)
    flags.DEFINE_bool("by_user", False, "One list a user, from their whole history.", values)
    users = "In place of --events, a table of users that als or bpr was fitted to."
    options.define_path(values, "users", users, required=False)
    flags.DEFINE_bool("everywhere", False, "Look beyond the latest market.", values)
    flags.DEFINE_bool("long", False, "A row for each hotel, as --columns also gives.", values)
    shared.define_rules(values)
    options.define_path(values, "output", "The table to write.")
    flags.DEFINE_bool("keep_clicked", False, "Offer hotels already clicked too.", values)


def run(values: flags.FlagValues) -> None:
    from jaxtrip.data.io.writing import write_table

    if (values.events is None) == (values.users is None):
        raise flags.Error("give either --events or --users")
    shared.check_output(values, values.events, values.users, values.candidates)
    given = shared.given_rules(values)
    given |= {name: values[name].value for name in ("by_user", "users", "everywhere")}
    model = shared.load_model(values)
    found = model.recommend(values.events, values.k, values.keep_clicked, **given)
    is_long = values.long or values.columns
    write_table(found if is_long else hotels.as_lists(found, values.k), values.output)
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
    noun = "users" if found.columns[0] == "user_id" else "sessions"
    sentences = ["Wrote the top {k} for each of {sessions:,} " + noun + " to {output}."]
    if figures["short_lists"]:
        sentences.append("{short_lists:,} lists are shorter.")
    if figures["imputed"]:
        sentences.append("{imputed:,} entries are hotels with imputed vectors.")
    options.show(values, figures, " ".join(sentences).format(**figures))
