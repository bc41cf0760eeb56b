"""A generated world of hotels, for demos, tests and scale. It is never evidence of accuracy.

Each hotel has a style, which decides its district, type, price and amenities, and what reviews
praise. Each user has a style too, and mostly clicks hotels of that style within one market.
"""

import dataclasses
import functools

import numpy as np
import pandas as pd

from jaxtrip.core.sparse import spread

_STYLES = pd.DataFrame(
    [
        ("beach", "resort", 180, "Pool|Beach|Bar", "beach holiday", "The beach was wonderful"),
        ("family", "apartment", 110, "Cot|Kitchen|Playground", "with kids", "Great for kids"),
        ("business", "hotel", 140, "Desk|Gym|Meeting rooms", "conference", "Excellent wifi"),
        ("budget", "hostel", 35, "Lockers|Kitchen|Bar", "cheap hostel", "Good value"),
        ("luxury", "hotel", 420, "Spa|Pool|Concierge", "spa weekend", "A lovely spa"),
        ("ski", "chalet", 230, "Ski storage|Sauna|Parking", "skiing", "Perfect for skiing"),
    ],
    columns=["style", "type", "price", "amenities", "search", "praise"],
)
_COUNTRIES = ("Alvonia", "Brétland", "Corvia", "Dalmark")
_OWN_STYLE, _NEW_HOTELS, _BOOKED, _LIST_LENGTH = 0.8, 0.05, 0.4, 10
_START = np.datetime64("2024-01-01T00:00:00")


@dataclasses.dataclass(frozen=True)
class HotelWorld:
    """Each table is made on first use. `style` columns hold the planted truth."""

    markets: int = 8
    hotels_per_market: int = 60
    sessions: int = 6000
    seed: int = 0
    market_names: tuple[str, ...] = ()

    @functools.cached_property
    def catalog(self) -> pd.DataFrame:
        rng, numbers = self._rng(0), np.arange(self.markets * self.hotels_per_market)
        markets, places = np.divmod(numbers, self.hotels_per_market)
        styles = _STYLES.iloc[places % len(_STYLES)].reset_index(drop=True)
        turn = 2 * np.pi * places / len(_STYLES)
        centres = rng.uniform((-50, -170), (60, 170), (self.markets, 2))[markets]
        spots = centres + 0.03 * np.c_[np.sin(turn), np.cos(turn)]
        spots += rng.normal(0, 0.005, spots.shape)
        return pd.DataFrame(
            {
                "item_id": numbers + 1,
                "market": pd.Categorical.from_codes(markets, self._market_names),
                "latitude": spots[:, 0].round(5),
                "longitude": spots[:, 1].round(5),
                "type": styles["type"],
                "price": (styles["price"] * rng.lognormal(0, 0.08, len(numbers))).round(),
                "stars": np.log(styles["price"]).round() - 1,
                "rating": rng.uniform(3.5, 5, len(numbers)).round(1),
                "amenities": styles["amenities"] + np.where(numbers % 5 < 3, "|Wifi", ""),
                "style": styles["style"],
            }
        )

    @functools.cached_property
    def clicks(self) -> pd.DataFrame:
        """Sessions of two brands, some ending in a booking. The newest hotels have no clicks."""
        rng = self._rng(1)
        lengths = 1 + rng.geometric(0.25, self.sessions)
        sessions, steps = spread(lengths)
        users = rng.integers(max(self.sessions // 2, 1), size=self.sessions)
        markets = rng.integers(self.markets, size=self.sessions)[sessions]
        is_last = steps == lengths[sessions] - 1
        booked = is_last & (rng.random(len(steps)) < _BOOKED)
        hotels = self._pick(rng, markets, users[sessions], np.where(booked, 1, _OWN_STYLE))
        seconds = np.sort(rng.integers(300 * 86_400, size=self.sessions))[sessions] + 90 * steps
        return pd.DataFrame(
            {
                "session_id": sessions + 1,
                "user_id": users[sessions] + 1,
                "timestamp": _START + seconds.astype("timedelta64[s]"),
                "item_id": hotels,
                "market": pd.Categorical.from_codes(markets, self._market_names),
                "action": pd.Categorical.from_codes(
                    booked.astype("i1"), pd.Index(["click", "booking"])
                ),
                "brand": pd.Categorical.from_codes(sessions % 2, pd.Index(["A", "B"])),
            }
        )

    @functools.cached_property
    def events(self) -> pd.DataFrame:
        """The clicks, with the list shown at each booking, in an order that says nothing."""
        rng, booked = self._rng(2), self.clicks[self.clicks["action"] == "booking"]
        markets = booked["market"].cat.codes.to_numpy(int).repeat(_LIST_LENGTH)
        shown = self._pick(rng, markets, markets, 0).reshape(-1, _LIST_LENGTH)
        shown[:, 0] = booked["item_id"]
        lists = ["|".join(map(str, rng.permutation(np.unique(own)))) for own in shown]
        return self.clicks.assign(impressions=pd.Series(lists, booked.index))

    @functools.cached_property
    def inquiries(self) -> pd.DataFrame:
        """Parties of one want hostels, and of five resorts. Chalets turn down parties of three."""
        rng, count = self._rng(3), self.sessions
        users, markets = (
            rng.integers(count // 3, size=count),
            rng.integers(self.markets, size=count),
        )
        guests = np.array([5, 4, 2, 1, 2, 3])[users % len(_STYLES)]
        hotels = self._pick(rng, markets, users, _OWN_STYLE)
        refuses = (self.catalog["type"].to_numpy()[hotels - 1] == "chalet") & (guests == 3)
        rejected = rng.random(count) < np.where(refuses, 0.7, 0.05)
        return pd.DataFrame(
            {
                "user_id": users + 1,
                "timestamp": _START + (np.arange(count) * 3600).astype("timedelta64[s]"),
                "item_id": hotels,
                "market": self._market_names[markets],
                "action": np.where(rejected, "rejection", "booking"),
                "n_guests": guests,
            }
        )

    @functools.cached_property
    def reviews(self) -> pd.DataFrame:
        """Six for each hotel. Most praise its style, and every seventh hotel is not clean."""
        rng, hotels = self._rng(4), self.catalog.index.to_numpy().repeat(6)
        own = hotels % self.hotels_per_market % len(_STYLES)
        styles = np.where(
            rng.random(len(own)) < 0.9, own, rng.integers(len(_STYLES), size=len(own))
        )
        room = np.where(hotels % 7 == 0, ". The room was not clean.", ". The room was clean.")
        texts = _STYLES["praise"].to_numpy()[styles] + room.astype(object)
        return pd.DataFrame({"item_id": hotels + 1, "text": texts})

    @functools.cached_property
    def searches(self) -> pd.DataFrame:
        """Users search for their style, and for the towns of one country that have it."""
        rng = self._rng(5)
        users, steps = spread(rng.integers(2, 6, self.sessions))
        styles = _STYLES.iloc[users % len(_STYLES)].reset_index(drop=True)
        countries = np.array(_COUNTRIES)[rng.integers(len(_COUNTRIES), size=self.sessions)][users]
        numbers = users % len(_STYLES) + len(_STYLES) * rng.integers(3, size=len(users)) + 1
        is_text = rng.random(len(users)) < 0.3
        places = "Town " + pd.Series(numbers).astype("str") + ", " + countries
        return pd.DataFrame(
            {
                "user_id": users + 1,
                "step": steps,
                "query": places.mask(is_text, styles["search"]),
                "kind": np.where(is_text, "text", "place"),
                "style": styles["style"],
            }
        )

    @property
    def _market_names(self) -> pd.Index:
        return pd.Index(self.market_names or [f"Market {n + 1}" for n in range(self.markets)])

    def _pick(
        self,
        rng: np.random.Generator,
        markets: np.ndarray,
        users: np.ndarray,
        loyalty: np.ndarray | float,
    ) -> np.ndarray:
        """Hotel ids, of the user's style with the chance `loyalty`. Low numbers are popular."""
        count, kinds = len(markets), len(_STYLES)
        styles = np.where(
            rng.random(count) < loyalty, users % kinds, rng.integers(kinds, size=count)
        )
        open_per_style = max(int(self.hotels_per_market / kinds * (1 - _NEW_HOTELS)), 1)
        places = (rng.random(count) ** 1.6 * open_per_style).astype(int) * kinds + styles
        return markets * self.hotels_per_market + places + 1

    def _rng(self, table: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, table])
