import functools

import pytest

from jaxtrip import hotels
from jaxtrip.hotels import demo


@pytest.fixture(scope="session")
def fitted(tmp_path_factory):
    """Each method's demo model and tables, fitted on first use."""

    @functools.cache
    def of(method):
        tables, workdir = demo.tables(method), tmp_path_factory.mktemp(method)
        model = hotels.fit(tables["train"], method, catalog=tables.get("catalog"), workdir=workdir)
        return model, tables

    return of
