"""What each method does its own way. All else is shared."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jaxtrip.data.event_logs import read_events
from jaxtrip.data.events import Events
from jaxtrip.hotels import als, bpr, coldstart, concepts, hotel2vec, listing2vec, queries, usertypes
from jaxtrip.hotels.embedding import Embedding, Lesson
from jaxtrip.hotels.inventory import Inventory


def _mean_profiles(
    _: Any, embedding: Embedding, inventory: Inventory, events: Events
) -> np.ndarray:
    return embedding.mean_profiles(inventory.interests(events))


class Recipe(NamedTuple):
    fit: Callable[[Any, Lesson], Embedding]
    profiles: Callable[[Any, Embedding, Inventory, Events], np.ndarray] = _mean_profiles
    """One vector for each session, to multiply with the keys. Zero means nothing is known."""
    impute: Callable[..., coldstart.Imputed] = coldstart.impute
    read: Callable[..., Events] = read_events
    read_with_rules: Callable[..., Events] | None = None
    """Reads its training table, where that is not a table of events."""
    takes_source: bool = False
    rules: str | None = None
    """The file of rules that ships with it."""


RECIPES = {
    "item2vec": Recipe(listing2vec.fit, takes_source=True),
    "listing2vec": Recipe(listing2vec.fit, takes_source=True),
    "hotel2vec": Recipe(hotel2vec.fit, impute=hotel2vec.impute, takes_source=True),
    "als": Recipe(als.fit, als.profiles),
    "bpr": Recipe(bpr.fit, bpr.profiles),
    "types": Recipe(
        usertypes.fit,
        usertypes.profiles,
        usertypes.impute,
        read=functools.partial(read_events, by_user=True),
        rules="types.toml",
    ),
    "concepts": Recipe(
        concepts.fit, read_with_rules=concepts.read, takes_source=True, rules="concepts.toml"
    ),
    "queries": Recipe(queries.fit, queries.profiles, read=queries.read),
}
