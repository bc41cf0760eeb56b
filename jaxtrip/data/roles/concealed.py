"""Whether city 0 of bookings is a city, as in a label-encoded table, or marks a stay to predict.

The challenge conceals one stay of a trip, as city 0 without a country.
"""

import numpy as np
import pandas as pd

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.progress import report_count
from jaxtrip.data.io.options import current_options
from jaxtrip.data.io.tables import Table
from jaxtrip.data.schema import Schema

_ZERO = "0"


def with_concealed_items(table: Table, schema: Schema, frame: pd.DataFrame) -> pd.Series:
    """The items of `frame`, missing where concealed. It refuses zeros that may be either."""
    items = frame[schema.item]
    if schema.concealed != _ZERO or _ZERO not in items.cat.categories:
        return items
    is_zero = (items == _ZERO).to_numpy()
    is_concealed = is_zero.copy()
    if current_options().concealed != _ZERO:
        is_concealed[is_zero] = _look_concealed(table, schema, frame, is_zero)
    if (is_concealed == is_zero).all():
        return items.cat.remove_categories([_ZERO])
    cities = np.count_nonzero(is_zero & ~is_concealed)
    report_count(cities, f"{schema.item} 0 is a city in %s stays, since they have a country")
    return items.mask(is_concealed)


def _look_concealed(
    table: Table, schema: Schema, frame: pd.DataFrame, is_zero: np.ndarray
) -> np.ndarray:
    trips, days, zeros = frame[schema.trip], frame[schema.checkin], frame[is_zero]
    countries = zeros[schema.region] if schema.region else pd.Series(None, zeros.index, object)
    has_country = countries.notna().to_numpy()
    # A row that merely repeats another will be set aside.
    is_repeat = (zeros.duplicated(schema.trip) & ~zeros.duplicated()).to_numpy()
    is_last = (days == days.groupby(trips, observed=True).transform("max")).to_numpy()[is_zero]
    known = table.conventions.vocabularies.get(schema.item)
    if known is not None and _ZERO in known:
        return ~has_country & is_last
    if known is not None and not is_repeat.any() and (is_last | ~has_country).all():
        return np.ones(len(countries), bool)
    if not has_country.any() and not is_repeat.any() and is_last.all():
        return np.ones(len(countries), bool)
    if has_country.all() and countries.nunique() == 1:
        return np.zeros(len(countries), bool)
    counts = {
        "have a country": has_country.sum(),
        "are in mid-trip": (~is_last).sum(),
        "are not the first of their trip": is_repeat.sum(),
    }
    signs = ", ".join(f"{count:,} {sign}" for sign, count in counts.items() if count)
    raise JaxtripError(
        f"{table.name}: {schema.item} 0 may be a city or a concealed stay: of {len(countries):,} "
        f"zeros, {signs}. Give --concealed=none if it is a city, and otherwise --concealed=0"
    )
