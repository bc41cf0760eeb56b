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
        validation = Validation(dataset, fold, 4)
        for _ in range(50):
            is_best = validation.add_epoch(1.0, toss)
            accuracy = validation.curve()["accuracy"]
            assert is_best == (accuracy.iloc[-1] == accuracy.max())
        state = validation.snapshot()()
        honest.append([(state.rank > 0).mean(), (state.live_rank > 0).mean()])
        maxima.append(accuracy.max())
    assert np.abs(np.mean(honest, axis=0) - 0.5).max() < 0.06
    assert np.mean(maxima) > 0.62


def test_a_snapshot_ranks_live_with_its_own_epoch_and_only_when_asked(dataset):
    def ranker(epoch, is_right):
        def rank(prefixes, k):
            asked.append(epoch)
            items = np.full((len(prefixes), k), -1)
            items[:, is_right - 1] = dataset.items[prefixes.last + 1]
            return TopK(items, np.ones_like(items) / np.arange(2, k + 2))

        return rank

    asked, snapshots, validation = [], [], Validation(dataset, 0, 4)
    for epoch, place in enumerate([3, 2, 1, 4], 1):
        validation.add_epoch(1.0, ranker(epoch, place))
        snapshots.append(validation.snapshot())
    assert asked == [1, 2, 3, 4]
    assert [set(snapshots[n]().live_rank) for n in (1, 3, 2)] == [{2}, {1}, {1}]
    assert asked[4:] == [2, 3]
