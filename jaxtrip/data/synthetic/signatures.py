"""Tells generated data by what only the generators write, whichever way it reached a model."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from jaxtrip.data.synthetic.hotel_world import COUNTRIES

_COUNTRY = "|".join(COUNTRIES)


def are_generated_countries(countries: Iterable[str]) -> bool:
    """Of the stays or the bookers of the challenge's columns, whose own have other names."""
    return _all_match(rf"Country \d+|{_COUNTRY}", countries)


def are_generated_hotels(ids: pd.Index, markets: pd.Series) -> bool:
    """Row for row. They are numbered market by market, or are places of an invented country."""
    place = f".+, ({_COUNTRY})"
    if markets.isna().all():
        return _all_match(place, ids)
    numbers = pd.to_numeric(ids.to_series(), errors="coerce").to_numpy(float, na_value=np.nan)
    is_numbered = ~np.isnan(numbers) & markets.notna().to_numpy()  # Added hotels may not be.
    in_order = markets[is_numbered].iloc[np.argsort(numbers[is_numbered])]
    names = in_order[in_order != in_order.shift()]
    return names.is_unique and _all_match(rf"Market \d+|{place}", names)


def _all_match(pattern: str, texts: Iterable[str]) -> bool:
    texts = list(texts)
    return bool(texts) and all(re.fullmatch(pattern, text) for text in texts)
