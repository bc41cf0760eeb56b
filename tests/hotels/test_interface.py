"""What a newcomer meets first: the methods' names, their help, and what a mistake is told."""

from typing import get_args

import pandas as pd
import pytest

from jaxtrip import JaxtripError, hotels
from jaxtrip.hotels.config import METHODS, MethodName
from jaxtrip.hotels.methods.registry import RECIPES
from jaxtrip.hotels.model.embedding import ORIGIN_NAMES, Origin
from tests.helpers import sessions


def test_every_method_has_a_name_a_config_and_a_recipe():
    assert set(get_args(MethodName)) == set(METHODS) == set(RECIPES)
    for config_type in METHODS.values():
        assert getattr(hotels, config_type.__name__) is config_type
        assert "epochs: Passes over the data." in config_type.__doc__


def test_each_origin_has_its_name():
    assert ORIGIN_NAMES.tolist() == [origin.name.lower() for origin in sorted(Origin)]


@pytest.mark.parametrize(
    ("method", "advice"),
    [
        ("ALS", "one of best, item2vec"),
        (hotels.ALS, r"write hotels.ALS\(\)"),
        (3, 'a name such as "als"'),
        (pd.DataFrame({"item_id": [1]}), "catalog="),
    ],
)
def test_what_is_no_method_is_told_what_to_write(method, advice):
    with pytest.raises(JaxtripError, match=advice):
        hotels.fit(sessions({0: "ab"}), method)
