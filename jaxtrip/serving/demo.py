"""Generated trips and hotels in one world, to serve when no workdir is given."""

import importlib.util
import itertools
from pathlib import Path

import numpy as np
from fastapi import FastAPI

from jaxtrip.core.dtypes import TEXT
from jaxtrip.core.progress import log
from jaxtrip.data.synthetic.bookings import demo_world
from jaxtrip.data.synthetic.hotel_world import HotelWorld
from jaxtrip.hotels import demo
from jaxtrip.hotels.config import MethodName
from jaxtrip.hotels.fitting import fit
from jaxtrip.hotels.recommender import HotelRecommender
from jaxtrip.serving.app import create_app
from jaxtrip.trips.config import DEMO_SETTINGS, Config
from jaxtrip.trips.training.loop import train

_FOLDER = Path("runs", "serve-demo")
_MARKETS = 60
_SYLLABLES = (
    ("Al", "Bel", "Cor", "Dun", "El", "Fal", "Gar", "Hol", "Ist", "Lun", "Mar", "Nor", "Os", "Pel"),
    ("a", "en", "i", "o", "ar", "el", "u", "in", "es", "or"),
    ("by", "dal", "ford", "grad", "mont", "na", "port", "ria", "vik", "zo"),
)


def app() -> FastAPI:
    """Trains the demo's models, unless they are there already, and returns an app of them."""
    log.info("No workdir was given: serving demos on generated data, kept in %s", _FOLDER)
    trips = train(demo_world().train, Config(**DEMO_SETTINGS), workdir=_FOLDER / "tours")
    cities = trips.items().sort_values("stays", ascending=False, kind="stable").index
    city_names = dict(zip(cities, _invented_names(), strict=False))
    # The most visited cities are the hotels' markets, so the page can go from one to the other.
    market_names = tuple(city_names.values())[:_MARKETS]
    world = HotelWorld(_MARKETS, hotels_per_market=24, sessions=12_000, market_names=market_names)
    return create_app(trips, _hotel_models(world), city_names, _hotel_names(world), is_demo=True)


def _invented_names() -> list[str]:
    names = ["".join(syllables) for syllables in itertools.product(*_SYLLABLES)]
    return np.random.default_rng(0).permutation(names).tolist()


def _hotel_models(world: HotelWorld) -> list[HotelRecommender]:
    methods: list[MethodName] = ["best", "queries"]
    if importlib.util.find_spec("vaderSentiment"):  # Tagging reviews needs this extra.
        methods.append("concepts")
    models = []
    for method in methods:
        tables, workdir = demo.tables(method, world), _FOLDER / method
        models.append(fit(tables["train"], method, catalog=tables.get("catalog"), workdir=workdir))
    return models


def _hotel_names(world: HotelWorld) -> dict[str, str]:
    catalog, ids = world.catalog, world.catalog["item_id"].astype(TEXT)
    names = (catalog["style"] + " " + catalog["type"] + " " + ids).str.title()
    return dict(zip(ids, names, strict=True))
