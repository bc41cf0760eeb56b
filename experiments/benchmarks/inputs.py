"""The generated tables that `everything` is timed on. Most are of unusual shapes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

import jaxtrip
from jaxtrip.hotels import HotelWorld


class Trips(NamedTuple):
    """A table to train on and one to score, with what else `train` is told."""

    train: pd.DataFrame
    test: pd.DataFrame
    columns: dict[str, str] | None = None
    places: pd.DataFrame | None = None


def random_log(seed: int, sessions: int, length: int, items: int) -> pd.DataFrame:
    """Sessions of random items."""
    session, step = np.divmod(np.arange(sessions * length), length)
    item = np.random.default_rng(seed).integers(items, size=len(step))
    return pd.DataFrame({"session_id": session + seed * 10**9, "step": step, "item_id": item})


def _logs(sessions: int, length: int, items: int, tested: int) -> Trips:
    return Trips(random_log(0, sessions, length, items), random_log(1, tested, length, items))


def _bookings(scale: float) -> Trips:
    world = jaxtrip.generate(scale)
    test = world.test.merge(world.truth, on="utrip_id", suffixes=("", "_true"))
    is_concealed = test["city_id"] == 0
    for column in ("city_id", "hotel_country"):
        test[column] = test[column].mask(is_concealed, test.pop(f"{column}_true"))
    return Trips(world.train, test)


def _hub() -> Trips:
    train, test, *_ = _logs(50_000, 3, 100_000, 5000)
    return Trips(
        *(log.assign(item_id=log["item_id"].where(log["step"] > 0, 0)) for log in (train, test))
    )


def _many_features() -> Trips:
    rng, names = np.random.default_rng(0), [f"feature_{n}" for n in range(40)]
    train, test = (
        log.assign(**{name: rng.integers(50, size=len(log)) for name in names})
        for log in _logs(20_000, 5, 5000, 5000)[:2]
    )
    return Trips(
        train, test, {"categorical": ",".join(names[:20]), "numeric": ",".join(names[20:])}
    )


def _users_and_places() -> Trips:
    """2,000 users of 50 events and one of 20,000, among 20,000 places."""
    rng, count = np.random.default_rng(0), 20_000
    logs = [
        pd.concat([random_log(0, 2000, 50, count), random_log(1, 1, 20_000, count)]),
        random_log(2, 500, 50, count),
    ]
    for log in logs:
        steps, log["user_id"] = log.pop("step"), log.pop("session_id")
        log["time"] = pd.Timestamp("2000-01-01") + pd.to_timedelta(steps + 25 * (steps // 5), "h")
    points = {name: rng.uniform(0, 10, count) for name in ("latitude", "longitude")}
    columns = {"user_column": "user_id", "order_column": "time"}
    return Trips(*logs, columns, pd.DataFrame({"id": range(count)} | points))


TRIPS: dict[str, Callable[[], Trips]] = {
    "small": lambda: _bookings(0.02),
    "large": lambda: _bookings(1),
    "long_sessions": lambda: _logs(1000, 256, 40_000, 200),
    "hub": _hub,
    "million_items": lambda: _logs(250_000, 5, 4_000_000, 2000),
    "many_features": _many_features,
    "users_and_places": _users_and_places,
}
HOTELS = {
    "hotels_small": HotelWorld(),
    "hotels_large": HotelWorld(markets=200, hotels_per_market=600, sessions=200_000),
    "one_market": HotelWorld(markets=1, hotels_per_market=20_000, sessions=100_000),
}
