"""One fold's optimisation, as pure functions that `crossval` maps over folds."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PyTree

from jaxtrip.core.softmax import Blocking
from jaxtrip.trips.batching import Batch
from jaxtrip.trips.loss import loss, make_examples
from jaxtrip.trips.model import Counts, Steps, TripModel, decoder_bias


class State(NamedTuple):
    params: PyTree
    adam: optax.ScaleByAdamState
    loss: Any
    """Summed over the epoch so far."""


class Fold(NamedTuple):
    """What stays the same throughout a fold's training."""

    number: Any
    counts: Counts
    weights: Float[Array, " position"]


@dataclasses.dataclass(frozen=True)
class Stepper:
    model: TripModel
    blocking: Blocking

    def initial_state(self, fold: Int[Array, ""]) -> State:
        one_step = Steps(jnp.zeros((1, 1, len(self.model.features.inputs)), int), jnp.zeros((1, 1)))
        params = self.model.init(self._key(fold, 0), one_step)["params"]
        return State(params, optax.scale_by_adam().init(params), jnp.zeros(()))

    def run(self, state: State, own: tuple[Fold, Batch], shared: tuple[Array, Array]) -> State:
        """Steps through the first `count` of a stack of batches, in one dispatch."""
        (fold, batches), (stays, count) = own, shared

        def body(index: Array, state: State) -> State:
            return self.step(state, fold, stays, jax.tree.map(lambda x: x[index], batches))

        return jax.lax.fori_loop(0, count, body, state)

    def step(self, state: State, fold: Fold, stays: Array, batch: Batch) -> State:
        config = self.model.config
        hiding, dropout = jax.random.split(self._key(fold.number, state.adam.count + 1))
        examples = make_examples(self.model, fold.counts, fold.weights, stays, batch, hiding)
        value, gradient = jax.value_and_grad(loss)(
            state.params, self.model, examples, decoder_bias(fold.counts), self.blocking, dropout
        )
        directions, adam = optax.scale_by_adam().update(gradient, state.adam)
        params = jax.tree.map(
            lambda old, way: old - config.learning_rate * (way + config.weight_decay * old),
            state.params,
            directions,
        )
        return State(params, adam, state.loss + value)

    def _key(self, fold: Array, step: Array | int) -> Array:
        """From the seed, fold and step alone, so a run resumes exactly and in any company."""
        key = jax.random.key(jnp.uint32(self.model.config.seed))
        return jax.random.fold_in(jax.random.fold_in(key, fold), step)
