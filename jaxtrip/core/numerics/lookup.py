"""Rows of a table, with a gradient that is quick on a GPU and the same in every run.

The usual gradient is a scatter-add. A GPU either adds atomically, in an order that varies, or
sorts the rows and adds them up in a dozen further kernels. One product does the same work.
"""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxtrip.core.numerics.plan import Plan
from jaxtrip.core.numerics.products import Precision, product

_MOST_COMPARISONS = 1 << 25


def look_up(
    table: Float[Array, "item width"], rows: Int[Array, "*any"], plan: Plan
) -> Float[Array, "*any width"]:
    """table[rows]"""
    if not plan.for_accelerator or rows.size * min(rows.size, len(table)) > _MOST_COMPARISONS:
        return table[rows]
    return _look_up(table, rows.ravel(), plan.dtype).reshape(*rows.shape, table.shape[1])


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def _look_up(table: Array, rows: Array, precision: Precision) -> Array:
    return table[rows]


def _forward(table: Array, rows: Array, precision: Precision) -> tuple[Array, tuple[Array, Array]]:
    return table[rows], (table, rows)


def _backward(
    precision: Precision, residuals: tuple[Array, Array], cotangent: Array
) -> tuple[Array, None]:
    table, rows = residuals
    if len(table) <= len(rows):
        return product(jnp.arange(len(table))[:, None] == rows[None], cotangent, precision), None
    # Each row's first place takes the sum of all its places. The others go past the table's end.
    is_same, places = rows[:, None] == rows[None], jnp.arange(len(rows))
    distinct = jnp.where(is_same.argmax(axis=1) == places, rows, len(table) + places)
    sums = product(is_same, cotangent, precision)
    return jnp.zeros_like(table).at[distinct].add(sums, unique_indices=True, mode="drop"), None


_look_up.defvjp(_forward, _backward)
