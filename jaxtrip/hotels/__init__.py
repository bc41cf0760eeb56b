"""Where to stay? Hotel embeddings from clicks, bookings, reviews and searches."""

from typing import TYPE_CHECKING

from jaxtrip.core import lazy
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

_HOMES = {
    "HotelRecommender": "hotels.recommender",
    "HotelWorld": "data.hotel_world",
    "add": "hotels.fitting",
    "as_lists": "hotels.recommender",
    "fit": "hotels.fitting",
    "load": "hotels.fitting",
}
__getattr__ = lazy.attributes(__name__, _HOMES)
__dir__ = __all__.copy
