"""Where to stay? Hotel embeddings from clicks, bookings, reviews and searches."""

import importlib
from typing import TYPE_CHECKING, Any

from jaxtrip.data.schema import EventColumns
from jaxtrip.hotels.config import (
    ALS,
    BPR,
    Concepts,
    Hotel2Vec,
    Item2Vec,
    Listing2Vec,
    Queries,
    Types,
)

if TYPE_CHECKING:
    from jaxtrip.data.hotel_world import HotelWorld
    from jaxtrip.hotels.fitting import add, fit, load
    from jaxtrip.hotels.recommender import HotelRecommender, as_lists

__all__ = [
    "ALS",
    "BPR",
    "Concepts",
    "EventColumns",
    "Hotel2Vec",
    "HotelRecommender",
    "HotelWorld",
    "Item2Vec",
    "Listing2Vec",
    "Queries",
    "Types",
    "add",
    "as_lists",
    "fit",
    "load",
]

# Imported on first use, so that `jaxtrip --help` does not wait for JAX.
_HOMES = {
    "HotelRecommender": "hotels.recommender",
    "HotelWorld": "data.hotel_world",
    "add": "hotels.fitting",
    "as_lists": "hotels.recommender",
    "fit": "hotels.fitting",
    "load": "hotels.fitting",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'jaxtrip.hotels' has no attribute {name!r}")
    return getattr(importlib.import_module(f"jaxtrip.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
