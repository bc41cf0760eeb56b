import dataclasses

import numpy as np
import pandas as pd
import pytest
import scipy.stats

import jaxtrip
from jaxtrip import JaxtripError
from jaxtrip.core.numerics.paired import differences
from tests.helpers import TINY


@pytest.fixture(scope="module")
def brief(world, tmp_path_factory):
    config = dataclasses.replace(TINY, epochs=1, k=6)
    return jaxtrip.train(world.train, config, workdir=tmp_path_factory.mktemp("brief"))


def test_the_interval_is_scipys_and_counts_a_trip_once():
    a, b = np.random.default_rng(0).integers(0, 3, (2, 4000))
    found = differences(a, b, np.arange(4000))["accuracy"]
    expected = scipy.stats.ttest_rel((b > 0) * 1.0, (a > 0) * 1.0).confidence_interval()
    np.testing.assert_allclose(found.interval, expected, atol=1e-4)
    twice = differences(a.repeat(2), b.repeat(2), np.arange(4000).repeat(2))["accuracy"]
    np.testing.assert_allclose(twice.interval, found.interval)
    assert differences(a[:19], b[:19], np.arange(19))["accuracy"].interval is None


def test_it_gives_each_runs_own_scores(brief, one_fold, world):
    found = jaxtrip.compare(brief.workdir.path, one_fold)
    own, accuracy = one_fold.out_of_fold(), found.overall["accuracy"]
    ranks = brief.out_of_fold().ranks["model"]
    assert (found.k, accuracy.b) == (4, own.scores["model"].accuracy)
    assert accuracy.a == ((ranks > 0) & (ranks <= 4)).mean()
    assert found.by_length["4"]["mrr"].b == own.by_length["4"]["model"].mrr
    for targets in ("final", "all"):
        found = jaxtrip.compare(brief, one_fold, world.test, world.truth, 10, targets)
        a, b = (m.evaluate(world.test, world.truth, 10, targets) for m in (brief, one_fold))
        expected = b.scores["model"].ndcg - a.scores["model"].ndcg
        assert found.overall["ndcg"].difference == pytest.approx(expected)
    assert found.better == "b"


def test_only_targets_that_neither_has_seen_count(one_fold, world, tmp_path):
    later = jaxtrip.generate(0.002, seed=1).train
    later = later.assign(utrip_id="x" + later["utrip_id"], user_id=later["user_id"] + 10**6)
    trips = later["utrip_id"].unique()
    both = pd.concat([world.train, later[later["utrip_id"].isin(trips[:100])]])
    newer = jaxtrip.train(both, dataclasses.replace(TINY, epochs=1), workdir=tmp_path)
    found = jaxtrip.compare(one_fold, newer, later)
    assert found.targets == newer.evaluate(later).scores["model"].targets
    assert found.left_out["seen_by_either_run"] == 100
    with pytest.raises(JaxtripError, match="not scored on the same targets"):
        jaxtrip.compare(one_fold, newer)
    with pytest.raises(JaxtripError, match="no target is left"):
        jaxtrip.compare(one_fold, newer, world.train)
