"""One fold's optimisation, as pure functions that `crossval` maps over folds."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int, PyTree

from jaxtrip.core.numerics import row_adamw
from jaxtrip.core.numerics.lookup import first_places
from jaxtrip.core.numerics.plan import BATCH_AXIS
from jaxtrip.core.numerics.products import padded
from jaxtrip.core.numerics.row_adamw import RowAdamState
from jaxtrip.core.numerics.sampling import Proposal
from jaxtrip.core.numerics.softmax import TILE_ITEMS
from jaxtrip.core.vocabulary import UNKNOWN
from jaxtrip.trips.config import Config
from jaxtrip.trips.inputs.batching import Batch
from jaxtrip.trips.inputs.features import ITEM
from jaxtrip.trips.model.examples import Examples, make_examples
from jaxtrip.trips.model.loss import Negatives, loss, sample_size
from jaxtrip.trips.model.network import DECODER, ManyToManyRNN
from jaxtrip.trips.model.weights import FieldCounts, Params, init_params, offered_items

_CITY_TABLES = ITEM, DECODER
_WARM_UP_PARTS = 20
"""The one-cycle schedule warms up for one of this many parts of the run."""


class TrainState(NamedTuple):
    """All that a step changes."""

    params: Params
    adam: optax.ScaleByAdamState
    """AdamW's step count and moments, for the params that are updated whole."""
    row_adam: dict[str, RowAdamState]
    """With the sampled softmax, the state of each city table, which is updated by rows."""
    loss: Float[Array, ""]
    """Summed over the epoch so far."""

    @classmethod
    def from_stored(cls, stored: Mapping[str, PyTree]) -> "TrainState":
        """From the "training" part of a checkpoint."""
        moments = dict(stored["moments"])
        adam = optax.ScaleByAdamState(**moments.pop("dense"))
        row_adam = {name: RowAdamState(**state) for name, state in moments.items()}
        return cls(stored["params"], adam, row_adam, jnp.zeros(()))

    def to_stored(self) -> dict[str, PyTree]:
        """As the "training" part of a checkpoint."""
        moments = {name: state._asdict() for name, state in self.row_adam.items()}
        return {"params": self.params, "moments": moments | {"dense": self.adam._asdict()}}


class FoldConstants(NamedTuple):
    """What stays the same throughout a fold's training."""

    number: int | Array
    counts: FieldCounts
    weight_by_position: np.ndarray | Array
    proposal: Proposal | None
    """Draws the negatives of the sampled softmax."""
    steps: int | Array
    peak_rate: float | Array
    """These two are not compiled in, so that a refit can use its fold's program."""


def learning_rate(config: Config, fold: FoldConstants, step: Array) -> Array:
    """At a step, counted from 1."""
    if config.schedule in (None, "constant"):
        return jnp.asarray(fold.peak_rate)
    share_of_peak = optax.warmup_cosine_decay_schedule(0, 1, 1, _WARM_UP_PARTS)
    return jnp.asarray(fold.peak_rate * share_of_peak(_WARM_UP_PARTS * step / (fold.steps + 1)))


@dataclasses.dataclass(frozen=True)
class TrainStep:
    """The static half of a training step. Its methods are pure functions of their arguments."""

    model: ManyToManyRNN

    def initial_state(self, fold: Array) -> TrainState:
        """Fresh params, from the seed and the fold."""
        params = init_params(self.model, self._key(fold, 0))
        tables, dense = self._split(params)
        row_adam = {name: row_adamw.init(table) for name, table in tables.items()}
        return TrainState(params, optax.scale_by_adam().init(dense), row_adam, jnp.zeros(()))

    def run(
        self,
        state: TrainState,
        per_fold: tuple[FoldConstants, Batch],
        shared: tuple[Array, Array],
        steps: int | None = None,
    ) -> TrainState:
        """Steps through a stack of batches until `end`: from its start, or for so many `steps`.

        With a loop whose length is not compiled in, a host would wait for its GPU at every turn.
        """
        (fold, batches), (stays, end) = per_fold, shared
        first, count = (0, end) if steps is None else (end - steps, steps)

        def body(index: Array, state: TrainState) -> TrainState:
            batch = jax.tree.map(lambda x: x[first + index], batches)
            return _traced_once(self, state, fold, stays, batch)

        return jax.lax.fori_loop(0, count, body, state)

    def step(
        self, state: TrainState, fold: FoldConstants, stays: Int[Array, "stay field"], batch: Batch
    ) -> TrainState:
        """One AdamW step. With the sampled softmax, the model gets only the touched city rows."""
        model, config, step = self.model, self.model.config, state.adam.count + 1
        masking_key, dropout_key, sampling_key = jax.random.split(self._key(fold.number, step), 3)
        weights = jnp.asarray(fold.weight_by_position)
        examples = make_examples(model, fold.counts, weights, stays, batch, masking_key)
        tables, params = self._split(state.params)
        if fold.proposal is None:
            # With whole tiles of cities, a GPU need not copy the table's gradient to trim it.
            pad = functools.partial(
                padded, multiple=TILE_ITEMS if model.plan.for_accelerator else 1
            )
            negatives = Negatives(pad(offered_items(fold.counts).astype(float)))
            cities = {name: pad(params[name]) for name in _CITY_TABLES if name in params}
        else:
            items, importance_weights = fold.proposal.draw(sampling_key, sample_size(model))
            rows, examples, items = _renumber_cities(examples, items, model.sizes[0])
            negatives = Negatives(importance_weights, items)
            cities = {name: table[rows] for name, table in tables.items()}

        model = model.clone(sizes=(len(cities[ITEM]), *model.sizes[1:]))
        value, gradient = _loss_and_gradient(
            params | cities, model, examples, negatives, dropout_key
        )
        row_gradients, dense_gradient = self._split(gradient)
        if model.plan.for_accelerator:  # So that the padding is trimmed as Adam reads it.
            dense_gradient = jax.lax.optimization_barrier(dense_gradient)
        dense_gradient = jax.tree.map(lambda x, param: x[: len(param)], dense_gradient, params)

        rate = learning_rate(config, fold, step)
        optimiser = optax.adamw(rate, weight_decay=config.weight_decay)
        # AdamW is a chain of which only the first link, Adam, has any state.
        _, *stateless = optimiser.init(params)
        updates, (adam, *_) = optimiser.update(dense_gradient, (state.adam, *stateless), params)
        params, row_adam = optax.apply_updates(params, updates), {}
        for name, table in tables.items():
            params[name], row_adam[name] = row_adamw.update(
                table,
                rows,
                row_gradients[name],
                state.row_adam[name],
                step,
                rate,
                config.weight_decay,
            )
        return TrainState(params, adam, row_adam, state.loss + value)

    def _split(self, params: Params) -> tuple[Params, Params]:
        """The tables that are updated by rows, and the rest."""
        names = _CITY_TABLES if sample_size(self.model) else ()
        by_rows = {name: params[name] for name in names if name in params}
        return by_rows, {name: value for name, value in params.items() if name not in by_rows}

    def _key(self, fold: Array | int, step: Array | int) -> Array:
        """From the seed, fold and step, so a fold is the same alone, under vmap or resumed."""
        key = jax.random.key(jnp.uint32(self.model.config.seed))
        return jax.random.fold_in(jax.random.fold_in(key, fold), step)


_traced_once = jax.jit(TrainStep.step, static_argnums=0, inline=True)


def _loss_and_gradient(
    params: Params, model: ManyToManyRNN, examples: Examples, negatives: Negatives, key: Array
) -> tuple[Array, Params]:
    """Devices that share a fold each take some rows of the batch, and add up their results.

    That is all they exchange. With the sampled softmax, `params` has only the touched cities.
    """
    parts = jax.sharding.get_abstract_mesh().shape.get(BATCH_AXIS, 1)
    if parts > 1:
        model = model.clone(all_rows=examples.position.shape[1])
        examples = examples.part(jax.lax.axis_index(BATCH_AXIS), parts)
    of_part = jax.value_and_grad(loss)(params, model, examples, negatives, key)
    return jax.lax.psum(of_part, BATCH_AXIS) if parts > 1 else of_part


def _renumber_cities(
    examples: Examples, negatives: Int[Array, " negative"], catalogue: int
) -> tuple[Int[Array, " touched"], Examples, Int[Array, " negative"]]:
    """The distinct cities that a step touches, and its cities as indices into those.

    `UNKNOWN` keeps its number, by which the model and the loss know it.
    """
    inputs = examples.codes[..., 0]
    parts = jnp.array([UNKNOWN]), inputs.ravel(), examples.targets, negatives
    cities = jnp.concatenate(parts)
    firsts = first_places(cities, catalogue)
    indices = (jnp.cumsum(firsts == jnp.arange(len(cities))) - 1)[firsts]
    # Spare places get distinct rows past the table's end.
    touched = (catalogue + jnp.arange(min(len(cities), catalogue))).at[indices].min(cities)
    _, new_inputs, targets, negatives = jnp.split(indices, np.cumsum([len(p) for p in parts[:-1]]))
    codes = examples.codes.at[..., 0].set(new_inputs.reshape(inputs.shape))
    return touched, examples._replace(codes=codes, targets=targets), negatives
