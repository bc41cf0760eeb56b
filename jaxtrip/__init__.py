"""Travel recommendation in JAX."""

from typing import TYPE_CHECKING

from jaxtrip import hotels
from jaxtrip.core import lazy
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

_HOMES = {
    "Cluster": "core.cluster",
    "Recommender": "trips.recommender",
    "as_submission": "trips.submission",
    "date_order": "data.dates",
    "generate": "data.synthetic",
    "score": "trips.submission",
    "train": "trips.training",
}
__getattr__ = lazy.attributes(__name__, _HOMES)
__dir__ = __all__.copy
