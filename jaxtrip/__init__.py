"""Travel recommendation in JAX."""

import importlib
from typing import TYPE_CHECKING, Any

from jaxtrip import hotels
from jaxtrip.core.errors import JaxtripError
from jaxtrip.data.schema import Columns
from jaxtrip.trips.config import Config

if TYPE_CHECKING:
    from jaxtrip.core.cluster import Cluster
    from jaxtrip.data.dates import date_order
    from jaxtrip.data.synthetic import generate
    from jaxtrip.trips.recommender import Recommender
    from jaxtrip.trips.submission import as_submission, score
    from jaxtrip.trips.training import train

__all__ = [
    "Cluster",
    "Columns",
    "Config",
    "JaxtripError",
    "Recommender",
    "as_submission",
    "date_order",
    "generate",
    "hotels",
    "score",
    "train",
]

# Imported on first use, so that `jaxtrip --help` does not wait for JAX.
_HOMES = {
    "Cluster": "core.cluster",
    "Recommender": "trips.recommender",
    "as_submission": "trips.submission",
    "date_order": "data.dates",
    "generate": "data.synthetic",
    "score": "trips.submission",
    "train": "trips.training",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'jaxtrip' has no attribute {name!r}")
    return getattr(importlib.import_module(f"jaxtrip.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
