"""The generated tables that each method's demo runs on."""

from pathlib import Path

import pandas as pd

from jaxtrip.data.hotel_world import HotelWorld
from jaxtrip.data.writing import write_table

_FOLDER = "demo"


def tables(method: str, world: HotelWorld | None = None) -> dict[str, pd.DataFrame]:
    """Train, test and, except for queries, the catalog. A fifth of the users are held out."""
    world = world or HotelWorld()
    own = {"types": "inquiries", "queries": "searches"}.get(method, "events")
    events = getattr(world, own).drop(columns="style", errors="ignore")
    is_held_out = events["user_id"] % 5 == 0
    train = world.reviews if method == "concepts" else events[~is_held_out]
    catalog = {} if method == "queries" else {"catalog": world.catalog.drop(columns="style")}
    return {"train": train, "test": events[is_held_out]} | catalog


def write(own: dict[str, pd.DataFrame], workdir: Path) -> None:
    for name, table in own.items():
        if not (file := workdir / _FOLDER / f"{name}.csv").exists():
            write_table(table, file)


def held_out(workdir: Path) -> Path:
    return workdir / _FOLDER / "test.csv"
