"""What the hotel commands have in common."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from absl import flags

from jaxtrip import hotels
from jaxtrip.cli import options
from jaxtrip.hotels.config import DEFAULT_K

if TYPE_CHECKING:
    import pandas as pd

    from jaxtrip.hotels.model.embedding import OriginName


def define_common_flags(values: flags.FlagValues, with_k: bool = True) -> None:
    """Defines --workdir, --json and, for a command that gives lists, --k."""
    options.define_path(values, "workdir", "A fitted hotel model.")
    if with_k:
        options.define_k(values, DEFAULT_K)
    options.define_json(values)


def define_rules(values: flags.FlagValues, candidates: str = "") -> None:
    """Defines --where, --candidates and --columns."""
    options.define_rules(values, "a column of the catalogue", candidates)
    flags.DEFINE_list("columns", [], "Those of the catalogue to give too, such as name.", values)


def given_rules(values: flags.FlagValues) -> dict[str, Any]:
    """Those three, as keywords."""
    return {name: values[name].value for name in ("where", "candidates", "columns")}


def define_test_after(values: flags.FlagValues, help: str) -> None:
    """Defines --test_after."""
    flags.DEFINE_string("test_after", None, f"A date or time, such as 2025-06-30. {help}", values)


def define_events(values: flags.FlagValues, help: str, required: bool = True) -> None:
    """Defines --events for a fitted model to read, and --actions."""
    options.define_path(values, "events", help, required)
    actions = "What action names mean that the fit did not see, such as cart:ignore."
    flags.DEFINE_list("actions", [], actions, values)


def load_model(values: flags.FlagValues) -> "hotels.HotelRecommender":
    """Opens --workdir."""
    model = hotels.load(values.workdir)
    return model.with_actions(values.actions) if "actions" in values else model


def check_output(values: flags.FlagValues, *inputs: Path | None) -> None:
    """Refuses, before any work, an --output that names no format or would cost the user data."""
    from jaxtrip.core.runs.outputs import stored_marks
    from jaxtrip.data.io.writing import check_table_output

    check_table_output(values.output, inputs, stored_marks([values.workdir]))


def show_table(values: flags.FlagValues, table: "pd.DataFrame") -> None:
    """Prints a table without its empty columns or, with --json, as records."""
    records = table.astype(object).where(table.notna(), None).to_dict("records")
    text = table.dropna(axis=1, how="all").to_string(index=False, float_format="{:.3f}".format)
    remarks = {str(name): value for name, value in table.attrs.items()}
    options.show(values, {"results": records, **remarks}, text if records else "There are none.")


def count_origins(model: "hotels.HotelRecommender") -> tuple[dict["OriginName", int], str]:
    """Says where the vectors come from, as figures and as a sentence."""
    table = model.hotels()
    found = table["origin"].value_counts()
    wordings: dict[OriginName, str] = {
        "learned": "learned",
        "neighbours": "imputed from neighbours",
        "attributes": "imputed from attributes alone",
        "none": "without one",
    }
    counts = {name: int(found.get(name, 0)) for name in wordings}
    parts = [f"{count:,} {wordings[name]}" for name, count in counts.items() if count]
    sentence = f"Vectors of {sum(counts.values()):,} items: {', '.join(parts)}."
    if "status" in table:
        sentence += f" Not on offer: {(table['status'] != 'offered').sum():,}."
    return counts, sentence
