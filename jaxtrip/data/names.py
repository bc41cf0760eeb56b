"""A table of names, to show in place of ids."""

from jaxtrip.core.errors import JaxtripError
from jaxtrip.data.io.cells import id_column
from jaxtrip.data.io.headers import Wanted
from jaxtrip.data.io.tables import Source, read_table

_ID = ("id", "city_id", "item_id", "hotel_id", "listing_id")
_NAME = ("name", "city_name", "hotel_name", "city")


def read_names(source: Source | None) -> dict[str, str]:
    """Each id's name."""
    if source is None:
        return {}
    table = read_table(source, Wanted(_ID + _NAME, is_main=False))
    of_id, of_name = table.find(_ID), table.find(_NAME)
    if not of_id or not of_name:
        raise JaxtripError(f"{table.name} needs the columns id and name")
    pairs = id_column(table, of_id, required=True).to_frame("id")
    pairs["name"] = id_column(table, of_name)
    table.refuse(pairs.duplicated("id") & ~pairs.duplicated(), of_id, "has two names")
    return dict(pairs.dropna().to_numpy())
