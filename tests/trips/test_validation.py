import numpy as np

from jaxtrip.trips.baselines import Baselines, count_moves
from jaxtrip.trips.dataset import load_dataset
from jaxtrip.trips.scoring import Lists
from jaxtrip.trips.validation import Validation
from tests.helpers import bookings


def test_out_of_fold_scores_do_not_gain_from_choosing_among_lucky_epochs(dataset):
    """Every epoch is right by a coin toss, so the honest score is a half."""
    rng, honest, maxima = np.random.default_rng(0), [], []
    for fold in range(10):
        validation = Validation(dataset, fold)
        answers = dataset.items[validation.questions.following]
        for _ in range(50):
            items = np.full((len(answers), 5), -1)
            items[:, 0] = np.where(rng.random(len(answers)) < 0.5, answers, -1)
            is_best = validation.add_epoch(1.0, Lists(items, np.ones_like(items) / np.arange(2, 7)))
            accuracy = validation.curve()["accuracy"]
            assert is_best == (accuracy.iloc[-1] == accuracy.max())
        honest.append((validation.record["rank"] > 0).mean())
        maxima.append(accuracy.max())
    assert abs(np.mean(honest) - 0.5) < 0.06
    assert np.mean(maxima) > 0.62


def test_baselines_by_hand():
    routes = ["ab"] * 5 + ["ac"] * 2 + ["ad"] * 2 + ["ed"] * 4 + ["fg"]
    dataset = load_dataset(bookings({f"{n:02}": route for n, route in enumerate(routes)}), 0)
    moves = count_moves(dataset)

    def ranks(folds, last, answers):
        codes = (np.array([ord(city) - ord("a") + 1 for city in own]) for own in (last, answers))
        found = Baselines.fit(moves, folds).ranks(*codes, k=4)
        return {name: own.tolist() for name, own in found.items()}

    # Stays: a 9, d 6, b 5, e 4, c 2. After a: b, then d before c by popularity, then a to fill up.
    assert ranks([0, 1], "aaaaaf", "bdcaeg") == {
        "popularity": [3, 2, 0, 1, 4, 0],
        "transitions": [1, 2, 3, 4, 0, 1],
    }
    assert ranks([dataset.folds[-1]], "f", "g")["transitions"] == [0]
