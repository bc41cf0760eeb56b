"""The blocked and the sampled loss against the plain cross-entropy of the module's own logits."""

import itertools

import jax
import numpy as np
import optax
import pytest

from jaxtrip import Config
from jaxtrip.core.numerics.plan import Plan
from jaxtrip.core.numerics.repeatable import repeatable_jit
from jaxtrip.core.numerics.sampling import Proposal
from jaxtrip.trips.inputs.dataset import load_dataset
from jaxtrip.trips.model.loss import Negatives, loss
from tests.helpers import (
    NO_FOLD,
    assert_trees_close,
    batch_of,
    bookings,
    examples_of,
    first_trips,
    random_model,
    summed_loss_and_gradient,
)


def padded_batch(dataset):
    trips = first_trips(dataset, 12)
    batch = batch_of([trips[:5], trips[5:]], padding=1)
    assert not batch.is_scored[-1]
    return batch


def plain_loss(params, model, examples):
    logits = model.apply({"params": params}, examples.codes, examples.position)
    of_cities = logits.reshape(-1, logits.shape[-1])[examples.slots, 1:]  # Item 0 is "unknown".
    losses = optax.softmax_cross_entropy_with_integer_labels(of_cities, examples.targets - 1)
    return examples.weights @ losses


def draw(dataset, size, key):
    items, weights = Proposal.of_counts(dataset.counts(NO_FOLD)["item"], size).draw(key, size)
    return Negatives(weights, items)


@pytest.mark.gpu
@pytest.mark.parametrize(("preset", "tolerance"), [("paper", 1e-5), ("best", 1e-4)])
def test_both_fast_decoders_give_the_plain_loss_and_gradient(dataset, preset, tolerance):
    """A sample of everything holds every target, which would count twice if it were not masked."""
    model, params = random_model(dataset, Config.preset(preset, width=16))
    batch = padded_batch(dataset)
    plain = repeatable_jit(jax.value_and_grad(plain_loss), static_argnums=1)
    expected = plain(params, model, examples_of(model, dataset, batch))
    samples = None, draw(dataset, dataset.sizes[0], jax.random.key(0))
    plans = None, Plan(decoder="whole", for_accelerator=True)
    for negatives, plan in itertools.product(samples, plans):
        found = summed_loss_and_gradient(model, params, dataset, batch, negatives, plan)
        assert_trees_close(found, expected, rtol=tolerance, atol=tolerance)


def test_a_small_sample_gives_the_plain_loss_on_average(dataset):
    model, params = random_model(dataset, Config(width=16))
    examples = examples_of(model, dataset, padded_batch(dataset))

    def sampled(key):
        return loss(params, model, examples, draw(dataset, 32, key), None)

    losses = jax.jit(jax.vmap(sampled))(jax.random.split(jax.random.key(0), 300))
    assert losses.std() > 0.01 * losses.mean()
    assert losses.mean() == pytest.approx(float(plain_loss(params, model, examples)), rel=0.005)


def test_the_country_loss_by_hand():
    """With a head of zeros, each of 3 countries and "unknown" has a probability of a quarter."""
    frame = bookings({trip: [1, 2, 3, 4] for trip in range(10)})
    frame["hotel_country"] = ["A", "B", None, "C"] * 10
    dataset = load_dataset(frame, Config())
    model, params = random_model(dataset, Config(width=8, layers=1, country_head=0.3))
    params["country_head"] *= 0
    batch = batch_of([first_trips(dataset, 1)])
    with_head, _ = summed_loss_and_gradient(model, params, dataset, batch)
    without = plain_loss(params, model, examples_of(model, dataset, batch))
    assert with_head - without == pytest.approx(0.3 * 2 * np.log(4), rel=1e-4)  # Of B and of C.
