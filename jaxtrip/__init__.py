"""Travel recommendation in JAX.

`train` and `Recommender` answer "where next?", and `hotels` answers "where to stay?".
"""

import lazy_loader

__version__ = "0.2.0"

# The names in __init__.pyi are imported on first use, so `jaxtrip --help` does not wait for JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
