"""Rows of a table, with a gradient that is quick on a GPU and the same in every run.

The usual gradient is a scatter-add. A GPU either adds atomically, in an order that varies, or
sorts the rows and adds them up in a dozen further kernels. One product does the same work.
"""

import itertools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxtrip.core.numerics.plan import Plan
from jaxtrip.core.numerics.products import Precision, product

_SMALL_TABLE, _MOST_COMPARED = 512, 8192


def look_up(
    table: Float[Array, "item width"], rows: Int[Array, "*any"], plan: Plan
) -> Float[Array, "*any width"]:
    """table[rows]"""
    return look_up_each([table], [rows], plan)[0]


def look_up_each(tables: Sequence[Array], rows: Sequence[Array], plan: Plan) -> list[Array]:
    """`look_up` in several tables, with rows of one shape."""
    if not plan.for_accelerator or rows[0].size > _MOST_COMPARED:
        return _look_up_each(tables, rows, plan.dtype)
    found = _with_products(list(tables), [of_table.ravel() for of_table in rows], plan.dtype)
    return [vectors.reshape(*rows[0].shape, -1) for vectors in found]


def _look_up_each(tables: Sequence[Array], rows: Sequence[Array], _: Precision) -> list[Array]:
    return [table[of_table] for table, of_table in zip(tables, rows, strict=True)]


def _forward(
    tables: list[Array], rows: list[Array], precision: Precision
) -> tuple[list[Array], tuple[list[Array], list[Array]]]:
    return _look_up_each(tables, rows, precision), (tables, rows)


def _backward(
    precision: Precision, residuals: tuple[list[Array], list[Array]], cotangents: list[Array]
) -> tuple[list[Array], None]:
    lookups = list(zip(*residuals, cotangents, strict=True))
    small = [lookup for lookup in lookups if len(lookup[0]) <= _SMALL_TABLE]
    of_small = iter(_of_small_tables(*zip(*small, strict=True), precision) if small else ())
    return [
        next(of_small) if len(lookup[0]) <= _SMALL_TABLE else _of_large_table(*lookup, precision)
        for lookup in lookups
    ], None


def _of_small_tables(
    tables: Sequence[Array],
    rows: Sequence[Array],
    cotangents: Sequence[Array],
    precision: Precision,
) -> list[Array]:
    """They share one product, and have the blocks along its diagonal."""
    tops, lefts = ([0, *itertools.accumulate(t.shape[axis] for t in tables)] for axis in (0, 1))
    one_hots = [jnp.arange(len(t))[:, None] == r[None] for t, r in zip(tables, rows, strict=True)]
    sums = product(jnp.vstack(one_hots), jnp.hstack(cotangents), precision)
    return [sums[tops[n] : tops[n + 1], lefts[n] : lefts[n + 1]] for n in range(len(tables))]


def _of_large_table(table: Array, rows: Array, cotangent: Array, precision: Precision) -> Array:
    """Each row's first place takes the sum of all its places. The others go past the end."""
    is_same, places = rows[:, None] == rows[None], jnp.arange(len(rows))
    distinct = jnp.where(is_same.argmax(axis=1) == places, rows, len(table) + places)
    sums = product(is_same, cotangent, precision)
    return jnp.zeros_like(table).at[distinct].add(sums, unique_indices=True, mode="drop")


_with_products = jax.custom_vjp(_look_up_each, nondiff_argnums=(2,))
_with_products.defvjp(_forward, _backward)
