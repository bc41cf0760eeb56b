import pytest

from tests.helpers import bookings


@pytest.fixture
def clean():
    frame = bookings({"1000027_1": [8183, 15626, 0], "1000033_1": [55, 8183]}, start="2016-08-11")
    return frame.assign(hotel_country=["NA", "Côte, Haute", None, "NA", "NA"])
