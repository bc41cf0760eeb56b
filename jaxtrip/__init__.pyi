from . import hotels as hotels
from .core.errors import JaxtripError as JaxtripError
from .core.runs.cluster import Cluster as Cluster
from .data.inspection import inspect as inspect
from .data.io.options import date_order as date_order
from .data.io.options import reading as reading
from .data.schema import Columns as Columns
from .data.synthetic.bookings import generate as generate
from .trips.comparison import compare as compare
from .trips.config import Config as Config
from .trips.recommender import Recommender as Recommender
from .trips.submission import as_submission as as_submission
from .trips.submission import score as score
from .trips.training.loop import train as train

__version__: str
