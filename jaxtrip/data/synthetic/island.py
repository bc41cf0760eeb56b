"""The served demo's world: one generated island, with trips round it and hotels in every city."""

import itertools
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxtrip.core.numerics.sparse import ragged_indices
from jaxtrip.data.synthetic.bookings import demo_world
from jaxtrip.data.synthetic.hotel_world import COUNTRIES, STYLES, HotelWorld

_CENTRE, _RADIUS = (38.0, -42.0), 4.0
"""In degrees. It is open sea, so that no real place is meant."""
_HOTELS_PER_CITY, _SESSIONS, _SEARCHERS, _MENTIONS_PER_HOTEL = 30, 20_000, 6000, 12
_SYLLABLES = (
    ("Al", "Bel", "Cor", "Dun", "El", "Fal", "Gar", "Hol", "Ist", "Lun", "Mar", "Nor", "Os", "Pel"),
    ("a", "en", "i", "o", "ar", "el", "u", "in", "es", "or"),
    ("by", "dal", "ford", "grad", "mont", "na", "port", "ria", "vik", "zo"),
)
_HOTEL_WORDS = (
    ("Amber", "Blue", "Copper", "Golden", "Green", "Grey", "Little", "Old", "Red", "Silver"),
    ("Anchor", "Bridge", "Cedar", "Fox", "Garden", "Heron", "Lantern", "Mill", "Oak", "Swan"),
)
_PRAISED_FOR = {
    "beach": ("beach", "pool", "views"),
    "family": ("family friendly", "spacious", "pet friendly"),
    "business": ("business", "wifi", "fitness"),
    "budget": ("good value", "nightlife", "public transport"),
    "luxury": ("luxury", "spa", "romantic"),
    "ski": ("skiing", "views", "parking"),
}
_SAID_OF_ANY = ("clean", "quiet", "breakfast", "friendly staff")


class Island(NamedTuple):
    """Its tables. A market, and a place that is searched for, is "city, country"."""

    bookings: pd.DataFrame
    places: pd.DataFrame
    catalog: pd.DataFrame
    clicks: pd.DataFrame
    mentions: pd.DataFrame
    searches: pd.DataFrame


def make_island() -> Island:
    """The same every time."""
    rng, (generated, ring) = np.random.default_rng(0), demo_world()
    numbered = {f"Country {n + 1}": name for n, name in enumerate(COUNTRIES)}
    bookings = generated.train.replace(dict.fromkeys(["hotel_country", "booker_country"], numbered))
    places = _places(rng, ring, bookings.groupby("city_id")["hotel_country"].first())
    markets = places["name"] + ", " + places["hotel_country"]
    world = HotelWorld(len(places), _HOTELS_PER_CITY, _SESSIONS, market_names=tuple(markets))
    hotels = world.catalog[world.catalog["item_id"].isin(world.clicks["item_id"])]
    return Island(
        bookings,
        places,
        _catalog(rng, hotels, places),
        world.clicks,
        _mentions(rng, hotels),
        _searches(rng, markets, places["hotel_country"]),
    )


def _places(rng: np.random.Generator, ring: np.ndarray, countries: pd.Series) -> pd.DataFrame:
    """The ring of the bookings becomes the coast, and some cities lie a little inland."""
    angle = 2 * np.pi * np.arange(len(ring)) / len(ring)
    coast = 1 + 0.18 * np.sin(2 * angle + 1) + 0.12 * np.sin(3 * angle) + 0.06 * np.cos(7 * angle)
    radius = _RADIUS * coast * (1 - 0.3 * rng.random(len(ring)) ** 2)
    return pd.DataFrame(
        {
            "city_id": ring,
            "name": _names(rng, _SYLLABLES, "")[: len(ring)],
            "hotel_country": countries[ring].to_numpy(),
            "latitude": (_CENTRE[0] + 0.7 * radius * np.sin(angle)).round(3),
            "longitude": (_CENTRE[1] + 1.3 * radius * np.cos(angle)).round(3),
        }
    )


def _catalog(rng: np.random.Generator, hotels: pd.DataFrame, places: pd.DataFrame) -> pd.DataFrame:
    """Each market moves to its city, and gets a level of prices of its own."""
    city, axes = hotels["market"].cat.codes.to_numpy(), ["latitude", "longitude"]
    offsets = hotels[axes] - hotels[axes].groupby(city).transform("mean")
    points = (offsets + places[axes].to_numpy()[city]).round(5)
    names = np.concatenate([_names(rng, _HOTEL_WORDS, " ")[:count] for count in np.bincount(city)])
    return (
        hotels.drop(columns=["style", *axes])
        .join(points)
        .assign(
            name=names + (" " + hotels["type"].str.title()).to_numpy(object),
            price=(hotels["price"] * rng.lognormal(0, 0.15, len(places))[city]).round(),
        )
    )


def _mentions(rng: np.random.Generator, hotels: pd.DataFrame) -> pd.DataFrame:
    """Guests praise what a hotel's style is good for. Of the rest, they speak as they rate it."""
    said = hotels.loc[hotels.index.repeat(_MENTIONS_PER_HOTEL)]
    of_style = [rng.choice(_PRAISED_FOR[style]) for style in said["style"]]
    is_of_style = rng.random(len(said)) < 0.6
    is_praise = rng.random(len(said)) < np.where(is_of_style, 0.95, (said["rating"] - 3) / 2)
    return pd.DataFrame(
        {
            "hotel": said["item_id"],
            "concept": np.where(is_of_style, of_style, rng.choice(_SAID_OF_ANY, len(said))),
            "sentiment": np.where(is_praise, "positive", "negative"),
        }
    )


def _searches(rng: np.random.Generator, markets: pd.Series, countries: pd.Series) -> pd.DataFrame:
    """Each city is known for one style. Users search for a style, and its cities in one country."""
    styles = np.arange(len(markets)) % len(STYLES)
    alike = markets.groupby([countries, styles]).transform(lambda names: [list(names)] * len(names))
    users, steps = ragged_indices(rng.integers(2, 6, _SEARCHERS))
    wanted = rng.integers(len(markets), size=_SEARCHERS)[users]
    places = [rng.choice(names) for names in alike.to_numpy()[wanted]]
    is_text = rng.random(len(users)) < 0.3
    return pd.DataFrame(
        {
            "user_id": users + 1,
            "step": steps,
            "query": np.where(is_text, STYLES["search"].to_numpy()[styles[wanted]], places),
            "kind": np.where(is_text, "text", "place"),
        }
    )


def _names(rng: np.random.Generator, parts: tuple[tuple[str, ...], ...], joint: str) -> np.ndarray:
    return rng.permutation([joint.join(chosen) for chosen in itertools.product(*parts)]).astype(
        object
    )
