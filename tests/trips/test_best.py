import jax.numpy as jnp
import numpy as np
import pytest

import jaxtrip
from jaxtrip import Config, Recommender
from jaxtrip.trips import prior
from jaxtrip.trips.witness import Evidence
from tests.helpers import sessions


def test_the_prior_finds_a_planted_factor():
    """The model is uniform over 8 items, but the one with the sign is 7 times as likely."""
    rng, count = np.random.default_rng(0), 4000
    signed = rng.integers(1, 9, count)
    answers = np.where(rng.random(count) < 3 / 7, signed, rng.integers(1, 9, count))
    items = np.c_[signed, signed % 8 + 1, np.zeros(count, int)]
    signs = np.tile(np.array([[1], [0], [0]], "f"), (count, 1, 1))
    uniform = jnp.tile(np.r_[0, np.full(8, 1 / 8)].astype("f"), (count, 1))
    evidence = Evidence(items, signs, np.zeros((count, 1), "f"))
    candidates = prior.gather_candidates(evidence, uniform, jnp.ones(9, int))
    assert sorted(set(candidates.items[0].tolist())) == list(range(9))
    params = prior.fit(candidates, answers, answers > 0)
    reweighed = np.asarray(prior.reweigh(params, candidates, uniform))
    np.testing.assert_allclose(reweighed.sum(axis=1), 1, rtol=1e-5)
    np.testing.assert_allclose(
        np.take_along_axis(reweighed, items, 1)[0], [0.5, 1 / 14, 0], atol=0.03
    )


def test_on_noise_it_scores_chance_so_no_count_has_seen_its_answer(tmp_path):
    items = np.random.default_rng(0).integers(400, size=(3000, 2))
    config = Config.preset("best", width=16, epochs=2, refit_lone_fold=False)
    report = jaxtrip.train(sessions(dict(enumerate(items))), config, workdir=tmp_path).out_of_fold()
    assert max(own.accuracy for own in report.scores.values()) < 0.04  # Chance is 0.01.


def test_it_beats_every_baseline_on_a_small_world_and_answers_alike_after_loading(tmp_path):
    world = jaxtrip.generate(0.02)
    small = world.train[world.train["utrip_id"].isin(world.train["utrip_id"].unique()[:600])]
    jaxtrip.train(small, Config.preset("best", width=32), fold=[0, 1], workdir=tmp_path)
    model = Recommender.load(tmp_path)
    figures = model.evaluate(world.test, world.truth).as_json()
    assert figures["mrr"] > max(own["mrr"] for own in figures["baselines"].values())
    assert figures["contest"]["mrr"] > figures["live"]["mrr"]
    found = model.recommend(world.test)
    assert jaxtrip.score(jaxtrip.as_submission(found), world.truth)["mrr"] == pytest.approx(
        figures["mrr"]
    )
    first = found["utrip_id"][0]
    alone = model.recommend(world.test[world.test["utrip_id"] == first])
    np.testing.assert_allclose(alone["probability"], found["probability"][:4], rtol=1e-4)


def test_sizes_follow_the_data_unless_given():
    best = Config.preset("best")
    small, large = best.sized_for(1000, 4000), best.sized_for(200_000, 700_000)
    assert small.epochs > large.epochs
    assert small.batch_size < large.batch_size
    assert Config.preset("best", epochs=7).sized_for(1000, 4000).epochs == 7
    assert Config.preset("paper").sized_for(1000, 4000) == Config()
