import numpy as np

from jaxtrip.trips.inference.scoring import TopK
from jaxtrip.trips.training.validation import Validation


def test_out_of_fold_scores_do_not_gain_from_choosing_among_lucky_epochs(dataset):
    """Every epoch is right by a coin toss, so the honest score is a half."""
    rng, honest, maxima = np.random.default_rng(0), [], []

    def toss(prefixes, k):
        items, answers = np.full((len(prefixes), k), -1), dataset.items[prefixes.last + 1]
        items[:, 0] = np.where(rng.random(len(answers)) < 0.5, answers, -1)
        return TopK(items, np.ones_like(items) / np.arange(2, k + 2))

    for fold in range(10):
        validation = Validation(dataset, fold)
        for _ in range(50):
            is_best = validation.add_epoch(1.0, toss)
            accuracy = validation.curve()["accuracy"]
            assert is_best == (accuracy.iloc[-1] == accuracy.max())
        honest.append(
            [(getattr(validation.state, name) > 0).mean() for name in ("rank", "live_rank")]
        )
        maxima.append(accuracy.max())
    assert np.abs(np.mean(honest, axis=0) - 0.5).max() < 0.06
    assert np.mean(maxima) > 0.62
