import pandas as pd
import pytest

import jaxtrip

TRUTH = pd.DataFrame({"utrip_id": ["1_1", "1_2", "2_1", "3_1"], "city_id": [5, 6, 7, 8]})
PREDICTIONS = pd.DataFrame(
    {"utrip_id": ["2_1", "9_9", "1_1", "1_2"], "city_id_1": [1, 8, 5, 1], "city_id_2": [7, 8, 2, 2]}
)


def test_by_hand_with_a_missing_prediction_as_a_miss():
    figures = jaxtrip.score(PREDICTIONS, TRUTH)
    assert (figures["accuracy"], figures["mrr"], figures["k"]) == (0.5, 1.5 / 4, 2)
    assert (figures["without_prediction"], figures["without_truth"]) == (1, 1)


def test_a_trip_cannot_be_answered_twice():
    with pytest.raises(jaxtrip.JaxtripError, match="'2_1' occurs more than once"):
        jaxtrip.score(pd.concat([PREDICTIONS, PREDICTIONS[:1]]), TRUTH)


def test_the_organisers_example(real_data):
    official = real_data / "booking_official"
    figures = jaxtrip.score(official / "submission.csv.gz", official / "ground_truth.csv.gz")
    assert figures["accuracy"] == 0.05271574537941185
