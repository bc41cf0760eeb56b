import pandas as pd
import pytest

from jaxtrip.core.text import NameSearch
from jaxtrip.data.names import distinct_names

NAMES = ["New York", "Buffalo", "Yorkton", "York", "Malaga", "Málaga", "Las Vegas", "Lasa", "?"]
IDS = ["JFK", "BUF", "YQV", "4", "5", "6", "7", "LAS", "9"]


@pytest.mark.parametrize(
    ("query", "found"),
    [
        (" yORK", ["York", "New York", "Yorkton", "Buffalo"]),
        ("MÁLAGA", ["Málaga", "Malaga"]),
        ("malaga", ["Malaga", "Málaga"]),
        ("las", ["Lasa", "Las Vegas"]),
        ("york buf", ["Buffalo"]),
        ("?", ["?"]),
        ("!", []),
        ("", NAMES),
    ],
)
def test_an_exact_name_or_id_comes_first_and_a_region_last(query, found):
    search = NameSearch(NAMES, IDS, ["", "New York", *[""] * 7])
    assert [NAMES[n] for n in search(query)] == found


def test_namesakes_get_the_first_fact_that_tells_them_apart():
    facts = {"country": ["FR", "US", "US", "US", "US"], "state": [None, "TX", "KY", "KY", "KY"]}
    names = dict(zip("abcde", ["Paris", "PARIS", "Paris", "Paris", "Rome"], strict=True))
    assert [*distinct_names(names, pd.DataFrame(facts, [*"abcde"])).values()] == [
        *("Paris (FR)", "PARIS (TX)", "Paris (id c)", "Paris (id d)", "Rome")
    ]
