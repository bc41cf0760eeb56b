"""Adagrad whose steps touch only the rows of their batch.

A table keeps one sum of squared gradients for each row, and a dense param one for each value.
Optax has no such sparse update.
"""

import functools
import math
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Generic, NamedTuple, Protocol, TypedDict, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree

from jaxtrip.core.numerics.lookup import add_rows
from jaxtrip.core.numerics.repeatable import repeatable_jit
from jaxtrip.core.runs.accelerators import is_accelerator
from jaxtrip.hotels.training.epochs import EpochRunner

_INITIAL_ACCUMULATOR = 0.1
"""Keeps a row's first steps from being full-sized whatever its gradient."""
_DENSE_RATE_FACTOR = 0.25
"""Dense params move at every step, and so by less."""
_SMALL_MARKET = 100
_STEPS_PER_EPOCH, _ACCELERATOR_FACTOR = 32, 8

Params = dict[str, Array]
DataT = TypeVar("DataT")


class RowBatch(NamedTuple, Generic[DataT]):
    """One step's rows of each table, and whatever else its loss needs."""

    rows: Mapping[str, np.ndarray | tuple[np.ndarray, ...]]
    """For each table, the rows to look up, or several sets of them. They may repeat."""
    data: DataT
    size: float
    """How many examples the loss sums over, to report its mean."""


class AdagradSettings(Protocol):
    """The part of a method's config that `train_adagrad` reads."""

    @property
    def seed(self) -> int:
        """Decides each epoch's batches."""

    @property
    def epochs(self) -> int:
        """Passes over the data."""

    @property
    def learning_rate(self) -> float:
        """The step size of the tables."""


class _AdagradState(TypedDict):
    """The layout of saved checkpoints, from which an interrupted fit resumes."""

    params: Params
    squares: Params


def train_adagrad(
    runner: EpochRunner,
    params: dict[str, np.ndarray],
    tables: Collection[str],
    loss: Callable[[Params, DataT], Array],
    batches: Callable[[np.random.Generator], Iterable[RowBatch[DataT]]],
    settings: AdagradSettings,
    earlier_squares: Mapping[str, np.ndarray] | None = None,
) -> dict[str, np.ndarray]:
    """Minimises a loss, and returns the trained params.

    Args:
        runner: Runs the epochs, and keeps their losses.
        params: The initial values. The dict is emptied, so that no table is in memory twice.
        tables: The params that are looked up by row. The others are dense.
        loss: Takes the params, with only the batch's rows of each table, and the batch's data.
        batches: Gives one epoch's batches.
        settings: The seed, the epochs and the learning rate.
        earlier_squares: For params that were trained before, their sums of squared gradients.
    """
    step = repeatable_jit(functools.partial(_step, loss, settings.learning_rate), donate_argnums=0)

    def train_epoch(state: _AdagradState, rng: np.random.Generator) -> tuple[_AdagradState, float]:
        total, examples, last_loss = 0.0, 0.0, np.float32(0)
        for batch in batches(rng):
            # A loss is read a step late, so that the next batch is made while the device works.
            total += float(last_loss)
            examples += batch.size
            state, last_loss = step(state, batch.rows, batch.data)
        return state, (total + float(last_loss)) / examples

    shapes = {name: value.shape for name, value in params.items()}
    shapes |= {name: shapes[name][:1] for name in tables}
    squares = {
        name: np.full(shape, _INITIAL_ACCUMULATOR, np.float32) for name, shape in shapes.items()
    }
    for name, earlier in (earlier_squares or {}).items():
        squares[name] += earlier
    on_device = {name: jnp.array(params.pop(name)) for name in list(params)}
    state = {"params": on_device, "squares": squares}
    return runner.run(state, settings.epochs, settings.seed, train_epoch)["params"]


def batch_size_for(examples: int, most_on_cpu: int) -> int:
    """The examples in a step: few enough for 32 steps an epoch, and for a CPU's cache."""
    most = most_on_cpu * (_ACCELERATOR_FACTOR if is_accelerator() else 1)
    return int(np.clip(examples // _STEPS_PER_EPOCH, 1, most))


def initial_table(rng: np.random.Generator, rows: int, width: int) -> np.ndarray:
    """Random vectors of a length near 0.3."""
    table = rng.standard_normal((rows, width), np.float32)
    table *= 0.3 / width**0.5
    return table


def initial_kernel(rng: np.random.Generator, inputs: int, outputs: int) -> np.ndarray:
    """A dense layer's matrix with LeCun's variance, drawn from NumPy as the tables are."""
    return rng.standard_normal((inputs, outputs), np.float32) / np.float32(inputs**0.5)


def market_decays(decay: float, market_of: np.ndarray, is_trained: np.ndarray) -> np.ndarray:
    """Each market's decay: less in large ones, where singling hotels out takes longer vectors."""
    sizes = np.maximum(np.bincount(market_of, is_trained), _SMALL_MARKET)
    return (decay * (sizes / _SMALL_MARKET) ** -0.4).astype(np.float32)


def shuffled_batches(rng: np.random.Generator, examples: np.ndarray | int, size: int) -> np.ndarray:
    """[step, size]: the examples in a random order. The first ones fill up the last step."""
    order = rng.permutation(examples)
    return np.resize(order, (math.ceil(len(order) / size), size))


def _step(
    loss: Callable[[Params, DataT], Array],
    learning_rate: float,
    state: _AdagradState,
    rows: Mapping[str, PyTree],
    data: DataT,
) -> tuple[_AdagradState, Array]:
    params, squares = dict(state["params"]), dict(state["squares"])
    looked_up = {name: jax.tree.map(params[name].__getitem__, sets) for name, sets in rows.items()}
    value, gradients = jax.value_and_grad(loss)(params | looked_up, data)
    # All reads come before any write, or XLA would copy the tables to keep them apart.
    value, gradients, params = jax.lax.optimization_barrier((value, gradients, params))
    for name, gradient in gradients.items():
        if name in rows:
            params[name], squares[name] = _update_rows(
                params[name], squares[name], rows[name], gradient, learning_rate
            )
        else:
            params[name], squares[name] = _update_dense(
                params[name], squares[name], gradient, learning_rate * _DENSE_RATE_FACTOR
            )
    return {"params": params, "squares": squares}, value


def _update_rows(
    table: Array, squares: Array, rows: PyTree, gradients: PyTree, learning_rate: float
) -> tuple[Array, Array]:
    sets = list(zip(jax.tree.leaves(rows), jax.tree.leaves(gradients), strict=True))
    add = functools.partial(add_rows, for_accelerator=is_accelerator())
    for indices, gradient in sets:
        squares = add(squares, indices, jnp.square(gradient).sum(axis=-1))
    for indices, gradient in sets:
        step_sizes = learning_rate * jax.lax.rsqrt(squares[indices])
        table = add(table, indices, -step_sizes[..., None] * gradient)
    return table, squares


def _update_dense(
    param: Array, squares: Array, gradient: Array, learning_rate: float
) -> tuple[Array, Array]:
    # Not optax.adagrad: it rounds in another order, and the hinge and ReLU losses amplify that
    # until a seed no longer gives the lists that it gave.
    squares += jnp.square(gradient)
    return param - learning_rate * jax.lax.rsqrt(squares) * gradient, squares
