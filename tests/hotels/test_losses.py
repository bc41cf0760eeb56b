"""Each objective against a value worked out by hand, or a dense solve."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

from jaxtrip import hotels
from jaxtrip.hotels.methods import als, bpr
from jaxtrip.hotels.methods.concepts import fit as concepts
from jaxtrip.hotels.methods.hotel2vec.network import enrich
from jaxtrip.hotels.model.attributes import Attributes
from jaxtrip.hotels.ranking import ranker
from jaxtrip.hotels.training import sampling, skipgram
from jaxtrip.hotels.training.adagrad import RowBatch, train_adagrad
from jaxtrip.hotels.training.epochs import EpochRunner

LOG2, LOG3 = math.log(2), math.log(3)


@pytest.mark.parametrize(
    ("weight", "shift", "expected"),
    [
        (2, 0, 2 * (math.log(4 / 3) + 0.5 * LOG2 + 1 * LOG3)),
        (2, LOG3, 2 * (LOG2 + 0.5 * math.log(4 / 3) + 1 * math.log(5 / 3))),
        (-2, 0, 2 * math.log(4)),  # A rejection has no negatives.
        (0, 0, 0),
    ],
)
def test_skip_gram(weight, shift, expected):
    """The context scores log 3, and the negatives 0 and log 2."""
    centre, context = jnp.array([[[1.0, 0]]]), jnp.array([[[LOG3, 7]]])
    negatives, negative_weights = jnp.array([[[0, 5], [LOG2, 1]]]), jnp.array([[[0.5, 1]]])
    found = skipgram.pair_loss(
        centre, context, jnp.array([[weight]]), negatives, negative_weights, shift
    )
    assert found == pytest.approx(expected, rel=1e-5)


def test_alignment_is_not_squared_and_has_a_gradient_at_zero():
    assert skipgram.distances(jnp.array([4.0, 6]), jnp.array([1.0, 2])) == pytest.approx(5)
    assert jax.grad(skipgram.distances)(jnp.ones(2), jnp.ones(2)).tolist() == [0, 0]


def test_the_enriched_vector():
    """The parts are (2, -2) / 3, (1, 1, 1) / 2 and 0, and the fusion adds up what is positive."""
    kernels = {"amenity": jnp.ones((2, 3)) / 2, "geo": jnp.ones((1, 1)), "fusion": jnp.ones((6, 1))}
    attributes = Attributes(jnp.ones((1, 1)), jnp.ones((1, 1)), jnp.zeros((1, 1)))
    for clicks, expected in (([2.0, -2], 2 / 3 + 1.5), ([0.0, 0], 1.5)):
        found = enrich(kernels, jnp.array([clicks]), attributes)
        assert found.item() == pytest.approx(expected)


def test_bpr_the_margin_and_the_ranker():
    pair, bias = jnp.array([[[LOG2], [0.0]]]), jnp.array([[0, math.log(4 / 3)]])
    found = bpr.ranking_loss(jnp.array([[2.0]]), pair, bias, jnp.ones((1, 1)))
    assert found == pytest.approx(math.log(4 / 3))
    negatives = jnp.array([[0.0, 1.5, 3]])
    assert concepts.margin_loss(jnp.array([2.0]), negatives, jnp.ones((1, 3)), 1) == 0 + 0.5 + 2
    found = ranker.pairwise_loss(jnp.array([LOG3]), jnp.array([[0, 0, -jnp.inf]]))
    assert found == pytest.approx(math.log(5 / 3))


def dense_solve(counts, fixed, confidence, decay):
    weights, ridge = 1 + confidence * counts, decay * np.eye(fixed.shape[1])
    return np.stack(
        [
            np.linalg.solve(fixed.T * weight @ fixed + ridge, fixed.T @ (weight * (row > 0)))
            for weight, row in zip(weights, counts, strict=True)
        ]
    )


@pytest.mark.parametrize("chunk", [64, 8192], ids=["rows longer than a chunk", "usual"])
@pytest.mark.parametrize("as_on_a_gpu", [False, True])
def test_als_equals_a_dense_solve(monkeypatch, chunk, as_on_a_gpu):
    monkeypatch.setattr(als, "_ENTRIES_PER_CHUNK", chunk)
    monkeypatch.setattr(als, "_ENTRIES_PER_ACCELERATOR_CHUNK", chunk)
    monkeypatch.setattr(als, "is_accelerator", lambda: as_on_a_gpu)
    als._solve_part.clear_cache()
    rng = np.random.default_rng(0)
    counts, fixed = rng.poisson(0.4, (300, 90)).astype("f"), rng.normal(size=(90, 5)).astype("f")
    start = rng.normal(size=(300, 5)).astype("f")
    counts[7], counts[100:130] = 1, 0
    entries = als.Entries.of(csr_array(counts), 3)
    assert len(entries.rows) > 1
    found, loss = als.solve(jnp.array(start), fixed, entries.parts(), 2.0, 10)
    np.testing.assert_allclose(found, dense_solve(counts, fixed, 3, 2), atol=1e-4)
    errors = (1 + 3 * counts) * ((counts > 0) - start @ fixed.T) ** 2
    assert loss == pytest.approx(errors.sum() + 2 * ((start**2).sum() + (fixed**2).sum()), rel=1e-4)


@pytest.mark.parametrize("clicks", [2, 70])
def test_folding_in_equals_a_dense_solve(fitted, clicks):
    model = fitted("als")[0]
    config = model.config
    learned = model.hotels().query("origin == 'learned'")["item_id"]
    vectors, seen = model.vectors().loc[learned].to_numpy(float), np.arange(len(learned)) < clicks
    decay = config.decay * model.hotels().query("sessions > 0")["sessions"].mean()
    user = dense_solve(seen[None] * 1.0, vectors, config.confidence, decay)[0]
    events = pd.DataFrame({"session_id": 0, "step": range(clicks), "item_id": learned[:clicks]})
    candidates = pd.DataFrame({"session_id": 0, "item_id": learned})
    found = model.rank(events, candidates).sort_values("position")["affinity"]
    np.testing.assert_allclose(found, vectors @ user, atol=1e-4)


def test_a_step_touches_only_its_rows():
    batch = RowBatch({"table": np.array([1, 1, 3])}, None, 1)
    config = hotels.Item2Vec(epochs=1, learning_rate=1)
    params = {"table": np.zeros((5, 1), "f")}
    found = train_adagrad(
        EpochRunner(),
        params,
        ["table"],
        lambda p, _: p["table"].sum(),
        lambda _: [batch],
        config,
    )
    np.testing.assert_allclose(found["table"][:, 0], [0, -2 / 2.1**0.5, 0, -1 / 1.1**0.5, 0], 1e-6)


def test_dense_params_take_adagrad_steps_at_a_quarter_of_the_rate():
    batch, config = RowBatch({}, None, 1), hotels.Item2Vec(epochs=2, learning_rate=1)
    params = {"dense": np.zeros(1, "f")}
    found = train_adagrad(
        EpochRunner(), params, [], lambda p, _: 2 * p["dense"].sum(), lambda _: [batch], config
    )
    np.testing.assert_allclose(found["dense"], -(2 / 4.1**0.5 + 2 / 8.1**0.5) / 4, 1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_blocks_hold_every_pair_in_the_window_once_and_one_market_each(seed):
    rng = np.random.default_rng(seed)
    sessions, tokens = np.sort(rng.integers(30, size=200)), rng.integers(1, 40, 200)
    market_of = rng.integers(4, size=40)
    parts = sampling.window_pairs(sessions, tokens, np.ones(200), 3)
    pairs, markets = sampling.in_blocks(parts, market_of)
    kept = pairs.weights > 0
    assert sorted(zip(pairs.centres[kept], pairs.contexts[kept], strict=True)) == sorted(
        (tokens[a], tokens[b])
        for a in range(200)
        for b in range(200)
        if abs(a - b) <= 3 and sessions[a] == sessions[b] and tokens[a] != tokens[b]
    )
    assert ((market_of[pairs.centres] == markets[:, None]) | ~kept).all()


def test_negatives_follow_the_counts_within_a_market():
    negatives = sampling.NegativeSampler(
        np.array([0, 16, 5, 81, 0]), np.array([0, 1, 2, 1, 1]), 0.75
    )
    drawn = negatives.within(np.random.default_rng(0), np.array([1]), 50_000)[0]
    np.testing.assert_allclose(np.bincount(drawn) / 50_000, [0, 8 / 35, 0, 27 / 35], atol=0.01)
