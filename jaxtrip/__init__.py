"""Travel recommendation in JAX.

`train` and `Recommender` answer "where next?", and `hotels` answers "where to stay?".
"""

import os

import lazy_loader

# Otherwise JAX takes three quarters of a GPU when it starts, and a server leaves no room to train.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

__version__ = "0.2.0"

# The names in __init__.pyi are imported on first use, so `jaxtrip --help` does not wait for JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
