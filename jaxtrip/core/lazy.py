"""Names that a package imports on first use, so that `jaxtrip --help` does not wait for JAX."""

import importlib
from collections.abc import Callable, Mapping
from typing import Any


def attributes(package: str, homes: Mapping[str, str]) -> Callable[[str], Any]:
    """The package's `__getattr__`, given each name's module within jaxtrip."""

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"jaxtrip.{homes[name]}"), name)

    return find
