"""AdamW for whole arrays, and a form of it that visits only some rows of a table."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import lax
from jaxtyping import Array, Float, Int, PyTree

_SECOND_DECAY, _EPSILON = 0.999, 1e-8


class Rates(NamedTuple):
    learning: Any
    decay: Any


def init_dense(params: PyTree) -> PyTree:
    return optax.scale_by_adam().init(params)._asdict()


def update_dense(
    params: PyTree, gradient: PyTree, moments: PyTree, rates: Rates
) -> tuple[PyTree, PyTree]:
    adam = optax.scale_by_adam(b2=_SECOND_DECAY, eps=_EPSILON)
    ways, state = adam.update(gradient, optax.ScaleByAdamState(**moments))
    moved = jax.tree.map(lambda x, way: x - rates.learning * (way + rates.decay * x), params, ways)
    return moved, state._asdict()


def init_rows(table: Array) -> PyTree:
    return {"nu": jnp.zeros_like(table), "visited": jnp.zeros(len(table), jnp.int32)}


def update_rows(
    table: Float[Array, "item width"],
    rows: Int[Array, " row"],
    gradient: Float[Array, "row width"],
    moments: PyTree,
    step: Array,
    rates: Rates,
) -> tuple[Array, PyTree]:
    """Updates distinct `rows`, ignoring any past the table's end. `step` counts from 1.

    A row moves as far as dense AdamW would move it. The decays that it missed are caught up, and
    what momentum would spread over the next steps is applied at once. Keeping momentum but
    visiting lazily would instead give a rare row a tenth of its due.
    """
    idle = (step - moments["visited"][rows])[:, None]
    nu = moments["nu"][rows] * _SECOND_DECAY**idle + (1 - _SECOND_DECAY) * gradient**2
    way = gradient / (jnp.sqrt(nu / (1 - _SECOND_DECAY**step)) + _EPSILON)
    moved = table[rows] * jnp.exp(-rates.learning * rates.decay * idle) - rates.learning * way
    # All reads come before any write, or XLA would copy the tables to keep them apart.
    moved, nu, rows = lax.optimization_barrier((moved, nu, rows))

    def put(whole: Array, part: Array) -> Array:
        return whole.at[rows].set(part, mode="drop")

    return put(table, moved), {
        "nu": put(moments["nu"], nu),
        "visited": put(moments["visited"], step),
    }
