"""Models of one generated island, to serve when no workdir is given."""

from pathlib import Path

from fastapi import FastAPI

from jaxtrip.core.progress import log
from jaxtrip.data.synthetic.island import make_island
from jaxtrip.hotels.fitting import fit
from jaxtrip.serving.app import create_app
from jaxtrip.trips.config import Config
from jaxtrip.trips.training.loop import train

_FOLDER = Path("runs", "demo-island")


def app() -> FastAPI:
    """Trains the demo's models, unless they are there already, and returns an app of them."""
    log.info("No workdir was given: serving demos on generated data, kept in %s", _FOLDER)
    island, config = make_island(), Config.preset("best", width=64, epochs=6)
    trips = train(
        island.bookings, config, places=island.places, refit=False, workdir=_FOLDER / "trips"
    )
    hotels = [
        fit(island.clicks, "best", catalog=island.catalog, workdir=_FOLDER / "clicks"),
        fit(island.mentions, "concepts", catalog=island.catalog, workdir=_FOLDER / "concepts"),
        fit(island.searches, "queries", workdir=_FOLDER / "queries"),
    ]
    return create_app(trips, hotels)
