"""What the hotel experiments take from inside the library still means the same."""

import numpy as np
import pandas as pd

from experiments.hotels import internals
from jaxtrip import hotels
from tests.helpers import sessions


def test_concept_scores_order_hotels_as_search_does(stored):
    model = hotels.load(stored / "concepts")
    best = internals.concept_scores(model)["beach"].nlargest(3)
    assert best.index.tolist() == model.search("beach", k=3)["item_id"].tolist()


def test_reviews_are_tagged():
    reviews = pd.DataFrame({"item_id": [7], "text": ["It was not clean."]})
    assert internals.tag_reviews(reviews).to_numpy().tolist() == [["7", "clean", -1]]


def test_pairs_are_counted_both_ways_within_a_session():
    assert internals.count_pairs(np.array([0, 0, 0, 1]), np.array([1, 2, 3, 4]), window=1) == 4


def test_a_fits_epochs_are_timed_once():
    log = sessions({number: [number % 5, number % 5 + 1] for number in range(20)})
    with internals.timing_epochs() as seconds:
        model = hotels.fit(log, hotels.Item2Vec(width=4, epochs=2))
    assert len(seconds) == 1
    assert internals.context_vectors(model).shape == model.vectors().shape
