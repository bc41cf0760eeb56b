"""Where a candidate stands in its list, beside what its session did in that list.

These need no vector, so they hold for a hotel that the model does not know.
"""

from typing import Any

import numpy as np
import pandas as pd

from jaxtrip.core.dtypes import TEXT
from jaxtrip.data.actions import Action
from jaxtrip.data.events import Events, Shown


def list_features(events: Events, lists: Shown) -> np.ndarray:
    """[candidate, feature], for lists whose `rows` number the sessions of the events."""
    sessions, positions = lists.rows, lists.positions.astype(float)
    past = _interests(events).reindex(
        pd.MultiIndex.from_arrays([sessions, lists.items.astype(TEXT)])
    )
    is_seen, age = past["times"].notna().to_numpy(), past["age"].to_numpy()

    def of_list(values: np.ndarray, how: Any) -> np.ndarray:
        return pd.Series(values).groupby(sessions).transform(how).to_numpy(float)

    # Guests work their way down a list, and keep to a price.
    is_latest = age == of_list(age, "min")
    after_latest = positions - of_list(np.where(is_latest, positions, np.nan), "max")
    after_lowest = positions - of_list(np.where(is_seen, positions, np.nan), "max")
    prices = np.log(np.where(lists.prices > 0, lists.prices, np.nan))
    above_seen = prices - of_list(np.where(is_seen, prices, np.nan), "mean")
    columns = [
        is_seen,
        np.log1p(past["times"]) / 2,
        past["is_booked"],
        1 / (1 + age),
        age == 0,
        (age == 0) * past["was_last_booked"],
        np.log1p(past["seconds"]) / 4,
        ~np.isnan(after_latest),
        np.log1p(of_list(is_seen, "sum")),
        of_list(np.where(age == 0, past["was_last_booked"], np.nan), "max"),
        *_offsets(after_latest),
        *_offsets(after_lowest),
        positions == 0,
        np.log(of_list(positions, "count")) / 3,
        ~np.isnan(prices),
        np.clip(prices - of_list(prices, "median"), -2, 2),
        pd.Series(prices).groupby(sessions).rank(pct=True) - 0.5,
        prices == of_list(prices, "min"),
        np.clip(above_seen, -2, 2),
        np.minimum(abs(above_seen), 2),
    ]
    return np.nan_to_num(np.column_stack(columns).astype(np.float32))


def _interests(events: Events) -> pd.DataFrame:
    """By session and item. `age` counts the other items that have come since."""
    rows = np.flatnonzero(events.is_interest)
    frame = pd.DataFrame(
        {
            "session": events.session_of_row[rows],
            "item": events.frame["item"].iloc[rows].astype(TEXT).to_numpy(),
            "row": rows,
            "is_booking": (events.actions[rows] == Action.BOOKING).astype(float),
            "seconds": 0.0,
        }
    )
    if "time" in events.frame:
        times = events.frame["time"].iloc[rows].reset_index(drop=True)
        frame["seconds"] = (times.groupby(frame["session"]).shift(-1) - times).dt.total_seconds()
    past = frame.groupby(["session", "item"]).agg(
        times=("row", "size"),
        row=("row", "max"),
        is_booked=("is_booking", "max"),
        was_last_booked=("is_booking", "last"),
        seconds=("seconds", "sum"),
    )
    past["seconds"] = past["seconds"].clip(0, 3600)
    return past.assign(age=past.groupby("session")["row"].rank(ascending=False) - 1)


def _offsets(offsets: np.ndarray) -> list[np.ndarray]:
    nearness = 1 / np.maximum(abs(offsets), 1)
    return [
        offsets > 0,
        nearness * (offsets > 0),
        nearness * (offsets < 0),
        np.log1p(abs(offsets)) / 3,
    ]
