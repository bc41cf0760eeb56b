"""Flags and steps that several commands of trips have."""

from typing import TYPE_CHECKING, Any

from absl import flags

import jaxtrip
from jaxtrip.cli import options

if TYPE_CHECKING:
    import pandas as pd

_RULES = ("exclude_visited", "exclude_current", "candidates", "where")


def define_workdirs(values: flags.FlagValues) -> None:
    """--workdir"""
    options.define_paths(values, "workdir", "A trained run. Repeat it to average several.")


def define_lists(values: flags.FlagValues, k: int) -> None:
    """The flags of a command that writes a list for each trip of a table."""
    define_workdirs(values)
    options.define_path(values, "data", "The trips to continue.")
    options.define_path(values, "output", "The table to write, in the format that its name says.")
    options.define_k(values, k)
    flags.DEFINE_bool("latest", False, "Answer only each user's last trip.", flag_values=values)
    options.define_json(values)
    rules = {"flag_values": values, **options.in_group("rules")}
    flags.DEFINE_bool("exclude_visited", False, "Leave out the cities of the trip so far.", **rules)
    flags.DEFINE_bool("exclude_current", False, "Leave out the city before.", **rules)
    options.define_rules(values, "the region or a column of the places")
    define_places(values)


def define_places(values: flags.FlagValues) -> None:
    """--places, for a run that is already trained."""
    places = "A table of the items, with further or newer columns for rules to name."
    options.define_path(values, "places", places, required=False)


def define_targets(values: flags.FlagValues) -> None:
    """--truth and --targets"""
    truth = "The cities that followed. Without it, each trip's last stay is the target."
    options.define_path(values, "truth", truth, required=False)
    targets = "Score each trip's final stay, or all after its first."
    flags.DEFINE_enum("targets", "final", ["final", "all"], targets, values)


def given_rules(values: flags.FlagValues) -> dict[str, Any]:
    """As keywords."""
    return {name: values[name].value for name in _RULES}


def load_for_lists(values: flags.FlagValues) -> "jaxtrip.Recommender":
    """The model, once it is clear that the output may be written."""
    from jaxtrip.core.runs.outputs import stored_marks
    from jaxtrip.data import challenge
    from jaxtrip.data.io.writing import check_table_output

    inputs = [*challenge.tables_in(values.data), values.candidates, values.places]
    check_table_output(values.output, inputs, stored_marks(values.workdir))
    return jaxtrip.Recommender(*values.workdir, places=values.places)


def figures_of_lists(
    values: flags.FlagValues, model: "jaxtrip.Recommender", found: "pd.DataFrame"
) -> dict[str, object]:
    """What --json prints of them."""
    return {
        "output": str(values.output),
        **{name: found.attrs[name] for name in ("trips", "k", "short_lists", "unknown")},
        "empty_lists": len(found.attrs["empty_lists"]),
        "folds": model.folds,
        "refit": model.is_refit,
    }
