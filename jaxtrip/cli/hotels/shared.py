"""What the hotel commands have in common."""

from pathlib import Path
from typing import TYPE_CHECKING

from absl import flags

from jaxtrip import hotels
from jaxtrip.cli import options
from jaxtrip.hotels.config import K

if TYPE_CHECKING:
    import pandas as pd


def define(values: flags.FlagValues, k: bool = True) -> None:
    options.define_path(values, "workdir", "A fitted hotel model.")
    if k:
        options.define_k(values, K)
    options.define_json(values)


def load(values: flags.FlagValues, *inputs: Path | None) -> "hotels.HotelRecommender":
    """Also refuses, before any work, an --output that is one of the `inputs` or of the workdir."""
    from jaxtrip.core.files import check_output
    from jaxtrip.hotels.workdir import files

    if "output" in values:
        check_output(values.output, [*filter(None, inputs), *files(values.workdir)])
    return hotels.load(values.workdir)


def show_table(values: flags.FlagValues, table: "pd.DataFrame") -> None:
    records = table.astype(object).where(table.notna(), None).to_dict("records")
    text = table.dropna(axis=1, how="all").to_string(index=False, float_format="{:.3f}".format)
    options.show(values, {"results": records}, text if records else "There are none.")


def origins(model: "hotels.HotelRecommender") -> tuple[dict[str, int], str]:
    """Where the vectors come from, as figures and as a sentence."""
    found = model.hotels()["origin"].value_counts()
    wordings = {
        "learned": "learned",
        "neighbours": "imputed from neighbours",
        "attributes": "imputed from attributes alone",
        "none": "without one",
    }
    counts = {name: int(found.get(name, 0)) for name in wordings}
    parts = [f"{count:,} {wordings[name]}" for name, count in counts.items() if count]
    return counts, f"Vectors of {sum(counts.values()):,} items: {', '.join(parts)}."
