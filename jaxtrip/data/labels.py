"""A table of names, to show in place of ids."""

from jaxtrip.core.errors import JaxtripError
from jaxtrip.data.columns import text_column
from jaxtrip.data.tables import Source, read_table

_ID = ("id", "city_id", "item_id", "hotel_id", "listing_id")
_NAME = ("name", "city_name", "hotel_name", "city")


def read_names(source: Source | None) -> dict[str, str]:
    if source is None:
        return {}
    table = read_table(source, _ID + _NAME)
    id_column, name_column = table.find(_ID), table.find(_NAME)
    if not id_column or not name_column:
        raise JaxtripError(f"{table.name} needs the columns id and name")
    pairs = text_column(table, id_column, required=True).to_frame("id")
    pairs["name"] = text_column(table, name_column)
    table.refuse(pairs.duplicated("id") & ~pairs.duplicated(), id_column, "has two names")
    return dict(pairs.dropna().to_numpy())
