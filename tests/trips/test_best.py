import jax.numpy as jnp
import numpy as np
import pytest

import jaxtrip
from jaxtrip import Config, Recommender
from jaxtrip.core.reranking.network import fit
from jaxtrip.data.stays import read_stays
from jaxtrip.trips.config import sized_for
from jaxtrip.trips.inference.ensemble import Ensemble
from jaxtrip.trips.inference.scoring import Scorer
from jaxtrip.trips.inputs.dataset import EncodedStays
from jaxtrip.trips.inputs.prefixes import open_prefixes
from jaxtrip.trips.reranking import network as reranker
from jaxtrip.trips.reranking.features import CandidateFeatures
from jaxtrip.trips.workdir import Workdir
from tests.helpers import sessions


def test_the_reranker_finds_a_planted_factor():
    """The model is uniform over 8 items, but the one that is marked is 7 times as likely."""
    rng, count = np.random.default_rng(0), 4000
    marked = rng.integers(1, 9, count)
    answers = np.where(rng.random(count) < 3 / 7, marked, rng.integers(1, 9, count))
    items = np.c_[marked, marked % 8 + 1, np.zeros(count, int)]
    features = np.tile(np.array([[1], [0], [0]], "f"), (count, 1, 1))
    uniform = jnp.where(items > 0, 1 / 8, 0)
    counted = CandidateFeatures(items, features, *np.zeros((2, count, 1), "f"))
    candidates = reranker.gather_inputs(counted, jnp.array(items), uniform, jnp.ones(9, int))
    params = fit(candidates, answers, answers > 0)
    listed, factor = reranker.rerank(params, counted, candidates, jnp.ones(9, int))
    np.testing.assert_allclose(listed.sum(axis=1) + 6 / 8 * factor, 1, rtol=1e-5)
    np.testing.assert_allclose(listed[0], [0.5, 1 / 14, 0], atol=0.03)


def test_the_reranker_is_sure_where_every_held_out_trip_follows_the_counts(tmp_path):
    """The model has learned nothing, so all that it says comes from the reranker's targets."""
    firsts = np.random.default_rng(0).integers(400, size=4000)
    log = sessions({n: [first, (first + 1) % 400] for n, first in enumerate(firsts)})
    config = Config(width=4, layers=1, epochs=1, learning_rate=1e-9, count_prior=True)
    model = jaxtrip.train(log, config, workdir=tmp_path)
    top = model.recommend(sessions({first: [first] for first in range(399)}), k=1)
    assert (top["item_id"] == top["session_id"] + 1).mean() > 0.99
    assert top["probability"].median() > 0.9


def test_on_noise_it_scores_chance_so_no_count_has_seen_its_answer(tmp_path):
    items = np.random.default_rng(0).integers(400, size=(3000, 2))
    config = Config.preset("best", width=16, epochs=2, refit_lone_fold=False)
    report = jaxtrip.train(sessions(dict(enumerate(items))), config, workdir=tmp_path).out_of_fold()
    assert max(scores.accuracy for scores in report.scores.values()) < 0.04  # Chance is 0.01.


def test_it_beats_every_baseline_on_a_small_world_and_answers_alike_after_loading(tmp_path):
    world = jaxtrip.generate(0.02)
    small = world.train[world.train["utrip_id"].isin(world.train["utrip_id"].unique()[:600])]
    jaxtrip.train(small, Config.preset("best", width=32), fold=[0, 1], workdir=tmp_path)
    model = Recommender.load(tmp_path)
    figures = model.evaluate(world.test, world.truth).as_json()
    assert figures["mrr"] > max(scores["mrr"] for scores in figures["baselines"].values())
    assert figures["contest"]["mrr"] != figures["live"]["mrr"]  # 600 trips cannot rank the two.
    found = model.recommend(world.test)
    assert jaxtrip.score(jaxtrip.as_submission(found), world.truth)["mrr"] == pytest.approx(
        figures["mrr"]
    )
    first = found["utrip_id"][0]
    alone = model.recommend(world.test[world.test["utrip_id"] == first])
    np.testing.assert_allclose(alone["probability"], found["probability"][:4], rtol=1e-4)


def test_sizes_follow_the_data_unless_given():
    best = Config.preset("best")
    small, large = sized_for(best, 1000, 4000), sized_for(best, 200_000, 700_000)
    assert small.epochs > large.epochs
    assert small.batch_size < large.batch_size
    assert sized_for(Config.preset("best", epochs=7), 1000, 4000).epochs == 7
    assert sized_for(best, 1000, 255_000).batch_size == 20


def test_the_papers_values_hold_at_the_challenges_size():
    full, sample = (sized_for(Config(), trips, 4 * trips) for trips in (217_686, 1000))
    assert (full.batch_size, full.learning_rate, full.schedule) == (256, 0.001, "constant")
    assert (sample.batch_size, sample.schedule, sample.epochs) == (32, "annealed", 50)


def test_live_lists_are_the_same_whether_or_not_they_share_their_counts(stored):
    ensemble = Ensemble.of(Workdir.open(stored / "best"))
    stays = read_stays(jaxtrip.generate(0.002).test)
    prefixes, scorer = open_prefixes(stays), Scorer(ensemble.models())
    encoded = EncodedStays({ensemble.workdir.features: ensemble.encode(stays, prefixes)})
    told, live = scorer.rank_also_live(encoded, prefixes, 4, lambda _: None)
    np.testing.assert_array_equal(told, scorer.rank(encoded, prefixes, 4))
    np.testing.assert_array_equal(live, scorer.rank(encoded, prefixes.live(), 4))
    assert not np.allclose(told.probabilities, live.probabilities)
