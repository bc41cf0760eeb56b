"""The generated tables that each method's demo runs on."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from jaxtrip.data.io.writing import write_table
from jaxtrip.data.synthetic.hotel_world import HotelWorld

_FOLDER = "demo"


def tables(method: str, world: HotelWorld | None = None) -> dict[str, pd.DataFrame]:
    """The tables "train", "test" (a fifth of the users) and, except for queries, "catalog"."""
    world = world or HotelWorld()
    if method == "types":
        events = world.inquiries
    elif method == "queries":
        events = world.searches
    else:
        events = world.events
    # The style is the planted truth, which no method may see.
    events = events.drop(columns="style", errors="ignore")
    is_held_out = events["user_id"] % 5 == 0
    train = world.reviews if method == "concepts" else events[~is_held_out]
    by_name = {"train": train, "test": events[is_held_out]}
    if method != "queries":
        by_name["catalog"] = world.catalog.drop(columns="style")
    return by_name


def write(tables: Mapping[str, pd.DataFrame], workdir: Path) -> None:
    """Leaves the tables in the workdir as CSV files, unless they are there already."""
    for name, table in tables.items():
        file = workdir / _FOLDER / f"{name}.csv"
        if not file.exists():
            write_table(table, file)


def held_out(workdir: Path) -> Path:
    """Where `write` leaves the test table."""
    return workdir / _FOLDER / "test.csv"
