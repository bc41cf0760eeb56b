import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jaxtyping import TypeCheckError

from jaxtrip import Config
from jaxtrip.core.vocabulary import UNKNOWN
from jaxtrip.trips.model.attention import RevisitShift
from jaxtrip.trips.model.network import ManyToManyRNN
from jaxtrip.trips.model.weights import offered_items
from tests.helpers import (
    assert_trees_close,
    batch_of,
    examples_of,
    first_trips,
    random_model,
    summed_loss_and_gradient,
)

MODELS = {
    "gru": Config(width=16),
    "lstm": Config(cell="lstm", width=16),
    "best": Config.preset("best", width=16),
    "transformer": Config(cell="transformer", width=16, layers=1),
}


def logits_of(model, params, dataset, batch, codes=None):
    examples = examples_of(model, dataset, batch, codes)
    return np.asarray(jax.jit(model.apply)({"params": params}, examples.codes, examples.position))


def test_the_papers_module_by_itself_gives_tied_logits_at_every_step(dataset):
    model = ManyToManyRNN(Config(width=8), dataset.features, dataset.sizes)
    codes, position = jnp.ones((3, 2, 14), int), jnp.array([[0, 0], [1, 1], [2, 0]])
    logits, variables = jax.jit(model.init_with_output)(jax.random.key(0), codes, position)
    assert logits.shape == (3, 2, dataset.sizes[0])
    # City 5 is no input, so doubling its row of the one city table doubles only its logits.
    params = variables["params"] | {"item": variables["params"]["item"].at[5].multiply(2)}
    doubled = jax.jit(model.apply)({"params": params}, codes, position)
    np.testing.assert_allclose(doubled, logits.at[..., 5].multiply(2), atol=1e-7)
    with pytest.raises(TypeCheckError):  # The tests do check shapes.
        model.apply(variables, codes, position[:2])


@pytest.mark.parametrize(
    ("cell", "tied", "merge"),
    [
        ("gru", True, "concat"),
        ("lstm", True, "concat"),
        ("gru", False, "multiply"),
    ],
)
def test_logits_loss_and_gradients_agree_with_pytorch(dataset, cell, tied, merge):
    torch = pytest.importorskip("torch", reason="the parity test needs PyTorch: the parity extra")
    from experiments.benchmarks.torch_reference import PaperModel, pad_trips

    model, params = random_model(dataset, Config(cell=cell, tied=tied, merge=merge, width=24))
    reference = PaperModel(dataset.sizes, cell, tied, merge, width=24).eval()

    def twin(path):
        """The PyTorch parameter at one of our paths."""
        name, *rest = (key.key for key in path)
        if name.startswith("layer_"):
            kind = "weight" if rest[-1] == "kernel" else "bias"
            source = "ih" if rest[0] == "from_input" else "hh"
            return getattr(reference.rnn, f"{kind}_{source}_l{name[-1]}")
        others = {"mix": reference.mix, "decoder": reference.decoder.weight}
        return others[name] if name in others else reference.tables[name].weight

    def oriented(path, array):
        return array.T if path[-1].key == "kernel" else array

    for path, value in jax.tree.leaves_with_path(params):
        twin(path).data.copy_(torch.from_numpy(np.array(oriented(path, value))))
    assert len(jax.tree.leaves(params)) == len(list(reference.parameters()))

    stays = dataset.stays
    logits, targets = reference(pad_trips(dataset.codes, stays.starts[:6], stays.lengths[:6]))
    # PyTorch has no unknown city to exclude, so its column is cut off.
    expected = torch.nn.functional.cross_entropy(logits[:, 1:], targets - 1, reduction="sum")
    expected.backward()

    trips = first_trips(dataset, 6)
    side_by_side = batch_of([[trip] for trip in trips])
    ours = logits_of(model, params, dataset, side_by_side)[side_by_side.current >= 0]
    np.testing.assert_allclose(ours[:, 1:], logits.detach()[:, 1:], atol=1e-4)
    packed = batch_of([trips[:4], trips[4:]])
    value, gradient = summed_loss_and_gradient(model, params, dataset, packed)
    assert value == pytest.approx(expected.item(), abs=1e-4)
    theirs = jax.tree.map_with_path(lambda path, _: oriented(path, twin(path).grad.numpy()), params)
    assert_trees_close(gradient, theirs, atol=1e-4)


@pytest.mark.parametrize("name", MODELS)
def test_many_to_many_equals_every_prefix_run_many_to_one(dataset, name):
    model, params = random_model(dataset, MODELS[name])
    trips = first_trips(dataset, 4)
    prefixes = [[(first, count)] for first, length in trips for count in range(1, length + 1)]
    at_once = summed_loss_and_gradient(model, params, dataset, batch_of([trips[:2], trips[2:]]))
    by_prefix = summed_loss_and_gradient(model, params, dataset, batch_of(prefixes, True))
    assert_trees_close(at_once, by_prefix, rtol=1e-5, atol=1e-4 if name == "best" else 1e-5)


@pytest.mark.parametrize("name", MODELS)
def test_a_prediction_sees_only_its_own_past(dataset, name):
    model, params = random_model(dataset, MODELS[name])
    before, trip, beside = first_trips(dataset, 3)
    batch = batch_of([[before, trip], [beside]])
    current = trip[0] + 1
    other = np.where(dataset.codes == 1, 2, 1).clip(max=np.array(dataset.sizes) - 1)

    def prediction(*changed):
        codes = dataset.codes.copy()
        for cells in changed:
            codes[cells] = other[cells]
        return logits_of(model, params, dataset, batch, codes)[before[1] + 1, 0]

    earlier_trip, later_stays_and_trips = np.s_[: trip[0]], np.s_[current + 2 :]
    target_and_its_country = np.s_[current + 1, :2]
    unchanged = prediction(earlier_trip, later_stays_and_trips, target_and_its_country)
    np.testing.assert_array_equal(unchanged, prediction())
    for seen in (np.s_[trip[0], 0], np.s_[current, 0], np.s_[current + 1, 2:]):
        assert np.abs(prediction(seen) - prediction()).max() > 1e-3


def test_each_visited_item_is_shifted_once_at_its_latest_visit():
    codes, position = np.array([[5, 6, 5, 6, 7]]).T, np.array([[0, 1, 2, 0, 1]]).T
    inputs = jnp.zeros((5, 1, 2)), jnp.zeros((5, 1, 2)), jnp.array(codes), jnp.array(position)
    (visited, _), _ = RevisitShift().init_with_output(jax.random.key(0), *inputs)
    assert visited[:, 0].tolist() == [
        [5, 0, 0, 0, 0],
        [5, 6, 0, 0, 0],
        [0, 6, 5, 0, 0],
        [0, 0, 0, 6, 0],
        [0, 0, 0, 6, 7],
    ]


def test_a_missing_column_is_missing_from_a_whole_trip(dataset):
    model, _ = random_model(dataset, Config(missing_rate=0.5))
    batch = batch_of([[trip] for trip in first_trips(dataset, 400)])
    codes = np.asarray(examples_of(model, dataset, batch, key=jax.random.key(0)).codes)
    item, device = (dataset.features.inputs.index(name) for name in ("item", "device"))
    first, second = (codes[step, :, device] == UNKNOWN for step in (0, 1))
    assert first.mean() == pytest.approx(0.75, abs=0.06)
    assert (first == second).mean() > 0.97
    assert (codes[0, :, item] == UNKNOWN).mean() < 0.05


def test_training_shows_every_feature_as_unknown_but_never_a_target(dataset):
    model, _ = random_model(dataset, Config(missing_rate=0))
    batch = batch_of([[trip] for trip in first_trips(dataset, 400)])
    examples = examples_of(model, dataset, batch, key=jax.random.key(0))
    unknown = np.asarray(examples.codes)[batch.current >= 0] == UNKNOWN
    assert (unknown[:, :9].mean(axis=0) > 0.002).all()
    assert (unknown[:, :9].mean(axis=0) < 0.05).all()
    assert unknown[:, 9:].all(axis=1).mean() == pytest.approx(0.1, abs=0.03)
    assert (examples.targets != UNKNOWN).all()


def test_what_only_held_out_trips_hold_is_unknown_to_the_fold(dataset):
    model, _ = random_model(dataset, Config())
    trained_on = set(dataset.items[dataset.fold_of_row != 0])
    batch = batch_of([[trip] for trip in first_trips(dataset, 500)])
    shown = examples_of(model, dataset, batch, fold=0).codes[..., 0]
    assert set(dataset.items) > trained_on
    assert set(np.ravel(shown)) <= trained_on | {UNKNOWN}
    assert set(np.flatnonzero(offered_items(dataset.counts(0)))) == trained_on
