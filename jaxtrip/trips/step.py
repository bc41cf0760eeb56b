"""One fold's optimisation, as pure functions that `crossval` maps over folds."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, PyTree

from jaxtrip.core import adamw
from jaxtrip.core.sampling import Proposal
from jaxtrip.core.softmax import Blocking
from jaxtrip.trips.batching import Batch
from jaxtrip.trips.loss import Examples, Rivals, loss, make_examples, sample_size
from jaxtrip.trips.model import ITEM_TABLES, Counts, Steps, TripModel, offered_items

_DENSE = "dense"


class State(NamedTuple):
    params: PyTree
    moments: PyTree
    """AdamW's: one entry for each table updated by rows, and one for all other params."""
    loss: Any
    """Summed over the epoch so far."""


class Fold(NamedTuple):
    """What stays the same throughout a fold's training."""

    number: Any
    counts: Counts
    weights: Any
    """By position in the trip."""
    proposal: Proposal | None


@dataclasses.dataclass(frozen=True)
class Stepper:
    model: TripModel
    blocking: Blocking
    steps_per_epoch: int

    def initial_state(self, fold: Array) -> State:
        one_step = Steps(
            jnp.zeros((1, 1, len(self.model.features.inputs)), int), jnp.zeros((1, 1), int)
        )
        params = self.model.init(self._key(fold, 0), one_step)["params"]
        by_rows, dense = self._split(params)
        moments = {name: adamw.init_rows(table) for name, table in by_rows.items()}
        return State(params, moments | {_DENSE: adamw.init_dense(dense)}, jnp.zeros(()))

    def run(self, state: State, own: tuple[Fold, Batch], shared: tuple[Array, Array]) -> State:
        """Steps through the first `count` of a stack of batches, in one dispatch."""
        (fold, batches), (stays, count) = own, shared

        def body(index: Array, state: State) -> State:
            return self.step(state, fold, stays, jax.tree.map(lambda x: x[index], batches))

        return jax.lax.fori_loop(0, count, body, state)

    def step(self, state: State, fold: Fold, stays: Array, batch: Batch) -> State:
        model, step = self.model, state.moments[_DENSE]["count"] + 1
        hiding, dropout, sampling = jax.random.split(self._key(fold.number, step), 3)
        examples = make_examples(model, fold.counts, fold.weights, stays, batch, hiding)
        tables, params = self._split(state.params)
        if fold.proposal is None:
            rivals, touched = Rivals(offered_items(fold.counts).astype(float)), {}
        else:
            items, mass = fold.proposal.draw(sampling, sample_size(model))
            rows, examples, rivals = _renumber(examples, Rivals(mass, items), model.sizes[0])
            model = model.clone(sizes=(len(rows), *model.sizes[1:]))
            touched = {name: table[rows] for name, table in tables.items()}
        value, gradient = jax.value_and_grad(loss)(
            params | touched, model, examples, rivals, self.blocking, dropout
        )
        of_rows, of_dense = self._split(gradient)
        rates, moments = adamw.Rates(self._learning_rate(step), model.config.weight_decay), {}
        params, moments[_DENSE] = adamw.update_dense(params, of_dense, state.moments[_DENSE], rates)
        for name, table in tables.items():
            params[name], moments[name] = adamw.update_rows(
                table, rows, of_rows[name], state.moments[name], step, rates
            )
        return State(params, moments, state.loss + value)

    def _learning_rate(self, step: Array) -> Any:
        config = self.model.config
        if config.schedule == "constant":
            return config.learning_rate
        steps = config.epochs * self.steps_per_epoch + 1
        return optax.warmup_cosine_decay_schedule(0, config.learning_rate, steps // 20, steps)(step)

    def _split(self, params: PyTree) -> tuple[PyTree, PyTree]:
        """The tables that are updated by rows, and the rest."""
        names = ITEM_TABLES if sample_size(self.model) else ()
        by_rows = {name: params[name] for name in names if name in params}
        return by_rows, {name: own for name, own in params.items() if name not in by_rows}

    def _key(self, fold: Array, step: Array | int) -> Array:
        """From the seed, fold and step alone, so a run resumes exactly and in any company."""
        key = jax.random.key(jnp.uint32(self.model.config.seed))
        return jax.random.fold_in(jax.random.fold_in(key, fold), step)


def _renumber(examples: Examples, rivals: Rivals, catalogue: int) -> tuple[Array, Examples, Rivals]:
    """The distinct cities that a step touches, and its inputs numbered by place among them."""
    codes = examples.steps.codes
    parts = [codes[..., 0].ravel(), examples.targets, jnp.asarray(rivals.items)]
    cities = jnp.concatenate(parts)
    rows, places = jnp.unique(
        cities, return_inverse=True, size=min(len(cities), catalogue), fill_value=catalogue
    )
    inputs, targets, items = jnp.split(places, [len(parts[0]), len(parts[0]) + len(parts[1])])
    steps = examples.steps._replace(codes=codes.at[..., 0].set(inputs.reshape(codes.shape[:-1])))
    return rows, examples._replace(steps=steps, targets=targets), rivals._replace(items=items)
