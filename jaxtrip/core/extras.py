"""Optional dependencies."""

import contextlib
from collections.abc import Iterator

from jaxtrip.core.errors import JaxtripError


@contextlib.contextmanager
def requires_extra(extra: str, purpose: str) -> Iterator[None]:
    """Wraps the imports of an extra, to say how to install it if it is missing."""
    try:
        yield
    except ImportError as error:
        raise JaxtripError(
            f"{purpose} needs the {extra} extra ({error}). "
            f'In a clone of jaxtrip, run: pip install ".[{extra}]"'
        ) from None
