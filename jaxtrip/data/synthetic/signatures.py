"""Tells generated data by what only the generators write, whichever way it reached a model."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from jaxtrip.data.synthetic.hotel_world import COUNTRIES

_COUNTRY = "|".join(COUNTRIES)


def are_generated_bookings(countries: Iterable[str], years: Iterable[str]) -> bool:
    """By the stays' and bookers' countries. The challenge has these years, but other names."""
    return _all_match(rf"Country \d+|{_COUNTRY}", countries) and _all_match("201[567]", years)


def are_generated_hotels(ids: pd.Index, markets: pd.Series) -> bool:
    """Row for row. Their places are in invented countries, or each "Market n" has the nth ids."""
    if _all_match(f".+, ({_COUNTRY})", ids if markets.isna().all() else markets.dropna().unique()):
        return True
    if not _all_match(r"Market [1-9]\d*", markets.dropna().unique()):
        return False
    columns = {"id": ids, "market": markets.str.removeprefix("Market ").array}
    numbers = pd.DataFrame(columns).apply(pd.to_numeric, errors="coerce").astype(float).dropna()
    # Hotels that were added since may have any ids.
    per_market = np.ceil(numbers["id"] / numbers["market"]).quantile(0.99, "higher")
    return bool((np.ceil(numbers["id"] / per_market) == numbers["market"]).mean() > 0.9)


def _all_match(pattern: str, texts: Iterable[str]) -> bool:
    texts = list(texts)
    return bool(texts) and all(re.fullmatch(pattern, text) for text in texts)
