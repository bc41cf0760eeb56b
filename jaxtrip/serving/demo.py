"""Generated trips and hotels in one world, to serve when no workdir is given."""

import importlib.util
import itertools
from pathlib import Path

import numpy as np
from fastapi import FastAPI

from jaxtrip.core.progress import log
from jaxtrip.data.hotel_world import HotelWorld
from jaxtrip.data.synthetic import generate
from jaxtrip.hotels import demo
from jaxtrip.hotels.fitting import fit
from jaxtrip.serving.app import create_app
from jaxtrip.trips.config import DEMO_SCALE, DEMO_SETTINGS, Config
from jaxtrip.trips.training import train

_FOLDER = Path("runs", "demo-serve")
_MARKETS = 60
_SYLLABLES = (
    ("Al", "Bel", "Cor", "Dun", "El", "Fal", "Gar", "Hol", "Ist", "Lun", "Mar", "Nor", "Os", "Pel"),
    ("a", "en", "i", "o", "ar", "el", "u", "in", "es", "or"),
    ("by", "dal", "ford", "grad", "mont", "na", "port", "ria", "vik", "zo"),
)


def app() -> FastAPI:
    log.info("No workdir was given: serving demos on generated data, kept in %s", _FOLDER)
    stays = generate(DEMO_SCALE).train
    trips = train(stays, Config(**DEMO_SETTINGS), workdir=_FOLDER / "trips")
    cities = trips.items().sort_values("stays", ascending=False, kind="stable").index
    invented = ["".join(parts) for parts in itertools.product(*_SYLLABLES)]
    names = dict(zip(cities, np.random.default_rng(0).permutation(invented).tolist(), strict=False))
    world = HotelWorld(_MARKETS, 24, 12_000, market_names=tuple(names.values())[:_MARKETS])
    methods = [
        "listing2vec",
        "queries",
        *["concepts"] * bool(importlib.util.find_spec("vaderSentiment")),
    ]
    hotels = []
    for method in methods:
        tables = demo.tables(method, world)
        hotels.append(
            fit(tables["train"], method, catalog=tables.get("catalog"), workdir=_FOLDER / method)
        )
    listed = world.catalog.astype({"item_id": "str"}).set_index("item_id")
    hotel_names = (listed["style"] + " " + listed["type"] + " " + listed.index).str.title()
    return create_app(
        trips, hotels, names, dict(zip(listed.index, hotel_names, strict=True)), is_demo=True
    )
