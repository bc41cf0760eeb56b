"""A generated world of hotels, for demos, tests and scale. It is never evidence of accuracy.

Each hotel has a style, which decides its district, type, price and amenities, and what reviews
praise. Each user has a style too, and mostly clicks hotels of that style within one market.
"""

import dataclasses
import functools

import numpy as np
import pandas as pd

from jaxtrip.core.dtypes import TEXT
from jaxtrip.core.numerics.sparse import ragged_indices

STYLES = pd.DataFrame(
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
COUNTRIES = ("Alvonia", "Brétland", "Corvia", "Dalmark", "Estmere")
_SEARCHED_COUNTRIES = 4
_PARTY_SIZE_BY_STYLE = np.array([5, 4, 2, 1, 2, 3])
_LOYALTY = 0.8
"""The chance that a user keeps to their style. Otherwise the style is drawn at random."""
_NEW_HOTEL_SHARE = 0.05
_BOOKING_RATE = 0.4
_LIST_LENGTH = 10
_REVIEWS_PER_HOTEL = 6
_START = np.datetime64("2024-01-01T00:00:00")


@dataclasses.dataclass(frozen=True)
class HotelWorld:
    """Generated hotels and their users, with a table for every hotel method to learn from.

    Each table is made on first use. Its `style` column, if it has one, holds the planted truth.

    Args:
        markets: The number of markets.
        hotels_per_market: The number of hotels in each.
        sessions: The number of sessions of clicks, and also of inquiries and of users who search.
        seed: The same seed gives the same tables.
        market_names: A name for each market. By default "Market 1", "Market 2" and so on.

    Example:
        >>> hotel_world = hotels.HotelWorld(markets=2, hotels_per_market=24, sessions=300)
        >>> len(hotel_world.catalog), hotel_world.clicks["session_id"].nunique()
        (48, 300)
    """

    markets: int = 8
    hotels_per_market: int = 60
    sessions: int = 6000
    seed: int = 0
    market_names: tuple[str, ...] = ()

    @functools.cached_property
    def catalog(self) -> pd.DataFrame:
        """The hotels. Those of one style share a district of their market.

        Returns:
            A row per hotel, with its place, type, price, stars, rating, amenities and style.

        Example:
            >>> list(hotels.HotelWorld(sessions=100).catalog.columns)
            ['item_id', 'market', 'latitude', 'longitude', 'type', 'price', ..., 'style']
        """
        rng, numbers = self._rng(0), np.arange(self.markets * self.hotels_per_market)
        markets, places = np.divmod(numbers, self.hotels_per_market)
        styles = STYLES.iloc[places % len(STYLES)].reset_index(drop=True)
        angle = 2 * np.pi * places / len(STYLES)
        centres = rng.uniform((-50, -170), (60, 170), (self.markets, 2))[markets]
        coordinates = centres + 0.03 * np.c_[np.sin(angle), np.cos(angle)]
        coordinates += rng.normal(0, 0.005, coordinates.shape)
        return pd.DataFrame(
            {
                "item_id": numbers + 1,
                "market": pd.Categorical.from_codes(markets, self._market_names),
                "latitude": coordinates[:, 0].round(5),
                "longitude": coordinates[:, 1].round(5),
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
        """Sessions of two brands, some ending in a booking. The newest hotels have no clicks.

        Returns:
            A row per click or booking.

        Example:
            >>> list(hotels.HotelWorld(sessions=100).clicks.columns)
            ['session_id', 'user_id', 'timestamp', 'item_id', 'market', 'action', 'brand']
        """
        rng = self._rng(1)
        lengths = 1 + rng.geometric(0.25, self.sessions)
        sessions, steps = ragged_indices(lengths)
        users = rng.integers(max(self.sessions // 2, 1), size=self.sessions)
        markets = rng.integers(self.markets, size=self.sessions)[sessions]
        is_last = steps == lengths[sessions] - 1
        booked = is_last & (rng.random(len(steps)) < _BOOKING_RATE)
        hotels = self._pick(rng, markets, users[sessions], np.where(booked, 1, _LOYALTY))
        session_starts = np.sort(rng.integers(300 * 86_400, size=self.sessions))
        seconds = session_starts[sessions] + 90 * steps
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
        """The clicks, with the list that was shown at each booking, in random order.

        Returns:
            The rows of `clicks`. `impressions` has hotel ids separated by |.

        Example:
            >>> list(hotels.HotelWorld(sessions=100).events.columns)
            ['session_id', 'user_id', 'timestamp', 'item_id', ..., 'impressions']
        """
        rng, booked = self._rng(2), self.clicks[self.clicks["action"] == "booking"]
        markets = booked["market"].cat.codes.to_numpy(int).repeat(_LIST_LENGTH)
        shown = self._pick(rng, markets, users=markets, loyalty=0).reshape(-1, _LIST_LENGTH)
        shown[:, 0] = booked["item_id"]
        lists = ["|".join(map(str, rng.permutation(np.unique(hotels)))) for hotels in shown]
        return self.clicks.assign(impressions=pd.Series(lists, booked.index))

    @functools.cached_property
    def inquiries(self) -> pd.DataFrame:
        """Requests to stay, each booked or rejected.

        Parties of one want hostels, and parties of five want resorts. Chalets mostly reject
        parties of three.

        Returns:
            A row per request.

        Example:
            >>> list(hotels.HotelWorld(sessions=100).inquiries.columns)
            ['user_id', 'timestamp', 'item_id', 'market', 'action', 'n_guests']
        """
        rng, count = self._rng(3), self.sessions
        users = rng.integers(count // 3, size=count)
        markets = rng.integers(self.markets, size=count)
        guests = _PARTY_SIZE_BY_STYLE[users % len(STYLES)]
        hotels = self._pick(rng, markets, users, _LOYALTY)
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
        """Six reviews of each hotel. Most praise its style; every seventh hotel is not clean.

        Returns:
            A row per review.

        Example:
            >>> list(hotels.HotelWorld(sessions=100).reviews.columns)
            ['item_id', 'text']
        """
        rng, hotels = self._rng(4), self.catalog.index.to_numpy().repeat(_REVIEWS_PER_HOTEL)
        hotel_styles = hotels % self.hotels_per_market % len(STYLES)
        styles = _mostly(rng, hotel_styles, chance=0.9)
        room = np.where(hotels % 7 == 0, ". The room was not clean.", ". The room was clean.")
        texts = STYLES["praise"].to_numpy()[styles] + room.astype(object)
        return pd.DataFrame({"item_id": hotels + 1, "text": texts})

    @functools.cached_property
    def searches(self) -> pd.DataFrame:
        """Users search for their style, and for the towns of one country that have it.

        Returns:
            A row per search. Its `kind` is "text" or "place".

        Example:
            >>> list(hotels.HotelWorld(sessions=100).searches.columns)
            ['user_id', 'step', 'query', 'kind', 'style']
        """
        rng = self._rng(5)
        users, steps = ragged_indices(rng.integers(2, 6, self.sessions))
        styles = STYLES.iloc[users % len(STYLES)].reset_index(drop=True)
        country_of_user = np.array(COUNTRIES)[rng.integers(_SEARCHED_COUNTRIES, size=self.sessions)]
        # A country has three towns of each style.
        towns = users % len(STYLES) + len(STYLES) * rng.integers(3, size=len(users)) + 1
        is_text = rng.random(len(users)) < 0.3
        places = "Town " + pd.Series(towns).astype(TEXT) + ", " + country_of_user[users]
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
        styles = _mostly(rng, users % len(STYLES), loyalty)
        open_per_style = max(int(self.hotels_per_market / len(STYLES) * (1 - _NEW_HOTEL_SHARE)), 1)
        rank_in_style = (rng.random(len(markets)) ** 1.6 * open_per_style).astype(int)
        places = rank_in_style * len(STYLES) + styles
        return markets * self.hotels_per_market + places + 1

    def _rng(self, table: int) -> np.random.Generator:
        """Each table has a separate stream, so the order of first use does not matter."""
        return np.random.default_rng([self.seed, table])


def _mostly(rng: np.random.Generator, styles: np.ndarray, chance: np.ndarray | float) -> np.ndarray:
    """Keeps each style with this chance, and otherwise draws one at random."""
    is_kept = rng.random(len(styles)) < chance
    return np.where(is_kept, styles, rng.integers(len(STYLES), size=len(styles)))
