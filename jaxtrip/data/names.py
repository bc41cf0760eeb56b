"""Names, to show in place of ids."""

from collections.abc import Mapping

import pandas as pd

from jaxtrip.core.dtypes import TEXT
from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.text import category_key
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


def distinct_names(names: Mapping[str, str], facts: pd.DataFrame) -> dict[str, str]:
    """Adds to each shared name the first fact that tells it apart, or else the id.

    The `facts` are columns of text by id. Only its ids get a name, such as "Paris (Texas)".
    """
    named = pd.Series(names, dtype=TEXT).reindex(facts.index).dropna()
    keys = named.map(category_key)
    keys = keys[keys.duplicated(keep=False)]
    additions = pd.Series(None, keys.index, object)
    for _, column in facts.reindex(keys.index).items():
        is_shared = pd.DataFrame({"name": keys, "fact": column}).duplicated(keep=False)
        additions = additions.where(additions.notna() | is_shared, column.astype(object))
    additions = additions.fillna("id " + additions.index.to_series()).astype(TEXT)
    named[keys.index] += " (" + additions + ")"
    return dict(zip(named.index, named, strict=True))
