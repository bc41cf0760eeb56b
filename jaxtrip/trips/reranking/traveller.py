"""The traveller network: where this user goes next, from their history, the time and the map.

It knows no item by name, and all that it reads precedes the stay to predict. So unlike the
reranker it can learn from the training trips, and it can favour a place that nobody has visited.
"""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxtrip.core.numerics.repeatable import repeatable_jit
from jaxtrip.core.numerics.sparse import padded_rows
from jaxtrip.core.numerics.topk import padded_sizes
from jaxtrip.core.reranking.adam import minimise
from jaxtrip.core.vocabulary import UNKNOWN
from jaxtrip.trips.inputs.histories import Histories
from jaxtrip.trips.inputs.places import PlaceTable
from jaxtrip.trips.inputs.prefixes import Prefixes
from jaxtrip.trips.model.weights import Params
from jaxtrip.trips.reranking.history_features import HistoryFeatures
from jaxtrip.trips.reranking.place_features import place_features

PREFIXES_AT_ONCE = 256
_FAVOURITES, _NEAREST = 56, 16
_HIDDEN, _L2_PENALTY, _LEARNING_RATE = 48, 8.0, 0.01
_PREFIXES_PER_STEP, _PASSES = 128, 5


class TravellerInputs(NamedTuple):
    """The user's favourites and the nearest places, with all that is known of each."""

    items: Int[np.ndarray, "prefix candidate"]
    features: Float[np.ndarray, "prefix candidate feature"]
    prefix_features: Float[np.ndarray, "prefix feature"]


class TravellerNetwork(nn.Module):
    """Two hidden layers for each candidate, and a last logit for "none of them"."""

    @nn.compact
    def __call__(
        self,
        is_candidate: Bool[Array, "prefix candidate"],
        features: Float[Array, "prefix candidate feature"],
        prefix_features: Float[Array, "prefix prefix_feature"],
    ) -> Float[Array, "prefix candidate+1"]:
        """Log probabilities."""
        context = nn.gelu(nn.Dense(_HIDDEN)(prefix_features))
        hidden = nn.relu(nn.Dense(_HIDDEN)(features) + nn.Dense(_HIDDEN)(context)[:, None])
        hidden = nn.relu(nn.Dense(_HIDDEN // 2)(hidden))
        logits = nn.Dense(1)(hidden)[..., 0]
        # How much each feature counts depends on the prefix, as on whether the time is known.
        slopes = nn.Dense(features.shape[-1], kernel_init=nn.initializers.zeros)(context)
        logits += jnp.einsum("pcf,pf->pc", features, slopes)
        logits = jnp.hstack([jnp.where(is_candidate, logits, -1e9), nn.Dense(1)(context)])
        return nn.log_softmax(logits)


def traveller_inputs(
    history: HistoryFeatures, places: PlaceTable | None, is_offered: np.ndarray
) -> TravellerInputs:
    """For one chunk of prefixes."""
    items = padded_rows(history.favourites(is_offered, _FAVOURITES), _FAVOURITES)
    if places is not None and places.points is not None:
        near = places.nearest(history.last_items, _NEAREST)
        is_repeat = (near[..., None] == items[:, None]).any(axis=-1)
        items = np.hstack([items, np.where(is_repeat, UNKNOWN, near)])
    features = [history.of_candidates(items)]
    if places is not None:
        features.append(place_features(places, history, items))
    # Half precision halves the memory of a fit.
    return TravellerInputs(items, np.concatenate(features, -1, dtype="f2"), history.of_prefixes())


def probabilities(params: Params, inputs: TravellerInputs) -> np.ndarray:
    """Of each candidate. What they lack of 1 is the chance of some other item."""
    count = len(inputs.items)
    padding = padded_sizes(count, 1)[-1] - count  # To one of few shapes.
    padded = jax.tree.map(lambda x: np.pad(x, [(0, padding)] + [(0, 0)] * (x.ndim - 1)), inputs)
    return np.exp(np.asarray(_compiled_log_probabilities(params, *padded))[:count, :-1])


def fit(
    histories: Histories,
    places: PlaceTable | None,
    is_offered: np.ndarray,
    prefixes: Prefixes,
    targets: np.ndarray,
) -> Params:
    """Maximises the likelihood of the targets."""
    arrays: list[np.ndarray] = []
    for start in range(0, len(targets), PREFIXES_AT_ONCE):
        rows = np.s_[start : start + PREFIXES_AT_ONCE]
        inputs = traveller_inputs(HistoryFeatures(histories, prefixes[rows]), places, is_offered)
        arrays = arrays or [np.zeros((len(targets), *x.shape[1:]), x.dtype) for x in inputs]
        for array, part in zip(arrays, inputs, strict=True):
            array[rows] = part
    is_target = (arrays[0] == targets[:, None]) & (arrays[0] != UNKNOWN)
    answers = np.where(is_target.any(axis=1), is_target.argmax(axis=1), is_target.shape[1])
    items, features, prefix_features = (array[:1] for array in arrays)
    first = items != UNKNOWN, features.astype("f"), prefix_features
    params = dict(jax.jit(TravellerNetwork().init)(jax.random.key(0), *first))
    steps = max(_PASSES * len(targets) // _PREFIXES_PER_STEP, 300)
    batches = np.random.default_rng(0).integers(len(targets), size=(steps, _PREFIXES_PER_STEP))
    penalty = _L2_PENALTY / len(targets)
    return minimise(_loss, params, (*arrays, answers), batches, _LEARNING_RATE, penalty)


def _log_probabilities(
    params: Params, items: Array, features: Array, prefix_features: Array
) -> Array:
    inputs = items != UNKNOWN, features.astype(float), prefix_features
    return jnp.asarray(TravellerNetwork().apply(params, *inputs))


_compiled_log_probabilities = repeatable_jit(_log_probabilities)


def _loss(params: Params, batch: tuple[Array, ...]) -> Array:
    *inputs, answers = batch
    logs = _log_probabilities(params, *inputs)
    return (
        -jnp.where(answers[:, None] == jnp.arange(logs.shape[1])[None], logs, 0).sum(axis=1).mean()
    )
