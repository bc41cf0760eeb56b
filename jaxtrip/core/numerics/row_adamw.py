"""AdamW that updates only the touched rows of an embedding table. Optax updates every row."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

_BETA_2, _EPSILON = 0.999, 1e-8


class RowAdamState(NamedTuple):
    """The optimiser's state for one table. Checkpoints store it under these names."""

    nu: Float[Array, "item width"]
    """The running mean of squared gradients."""
    visited: Int[Array, " item"]
    """The step at which each row was last updated."""


def init(table: Float[Array, "item width"]) -> RowAdamState:
    """The state before any step."""
    return RowAdamState(jnp.zeros_like(table), jnp.zeros(len(table), jnp.int32))


def update(
    table: Float[Array, "item width"],
    rows: Int[Array, " row"],
    gradient: Float[Array, "row width"],
    state: RowAdamState,
    step: Int[Array, ""],
    learning_rate: float | Float[Array, ""],
    weight_decay: float,
) -> tuple[Float[Array, "item width"], RowAdamState]:
    """Updates distinct `rows`, and ignores any past the table's end. `step` counts from 1.

    A row moves as far as dense AdamW would move it. The decays that it missed are caught up, and
    what momentum would spread over the next steps is applied at once. Keeping momentum but
    applying it lazily would instead move a rare row a tenth as far.
    """
    idle_steps = (step - state.visited[rows])[:, None]
    nu = state.nu[rows] * _BETA_2**idle_steps + (1 - _BETA_2) * gradient**2
    direction = gradient / (jnp.sqrt(nu / (1 - _BETA_2**step)) + _EPSILON)
    decayed = table[rows] * jnp.exp(-learning_rate * weight_decay * idle_steps)
    moved = decayed - learning_rate * direction
    # All reads come before any write, or XLA would copy the tables to keep them apart.
    moved, nu, rows = lax.optimization_barrier((moved, nu, rows))

    def with_rows(array: Array, values: Array) -> Array:
        return array.at[rows].set(values, mode="drop", unique_indices=True)

    return with_rows(table, moved), RowAdamState(
        with_rows(state.nu, nu), with_rows(state.visited, step)
    )
