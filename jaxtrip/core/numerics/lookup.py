"""Reads and adds to the rows of tables, quickly on a GPU and with the same result in every run.

To add floats to rows that repeat, a GPU either uses atomic sums, whose order varies, or sorts the
rows and takes dozens of passes over them. Products and sums of integers have neither fault.
"""

import itertools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxtrip.core.numerics.plan import Plan
from jaxtrip.core.numerics.products import Precision, product

_SMALL_TABLE = 512
_GREATEST_SUM, _LEAST_UNIT = 2.0**30, 1e-30


def first_places(rows: Int[Array, " place"], table_size: int) -> Int[Array, " place"]:
    """For each place, the first that holds the same row. `jnp.unique` would sort them."""
    return jnp.full(table_size, len(rows)).at[rows].min(jnp.arange(len(rows)))[rows]


def add_rows(table: Array, rows: Array, values: Array, for_accelerator: bool) -> Array:
    """table.at[rows].add(values). For an accelerator, each row is summed in a unit of its own."""
    if not for_accelerator:
        return table.at[rows].add(values)
    rows, values, count = rows.ravel(), values.reshape(rows.size, -1), rows.size
    places, sizes = jnp.arange(count), jnp.abs(values).max(axis=1)
    # A row's first place takes the sum of all its places. The others go past the table's end.
    firsts = first_places(rows, len(table))
    terms = jnp.bincount(firsts, 1 * (sizes > 0), length=count)
    bounds = jnp.zeros(count).at[firsts].max(sizes) * terms
    units = jnp.maximum(bounds / _GREATEST_SUM, _LEAST_UNIT)[:, None]
    in_units = jnp.round(values / units[firsts]).astype(jnp.int32)
    sums = units * jnp.zeros_like(in_units).at[firsts].add(in_units)
    distinct = table.at[jnp.where(firsts == places, rows, len(table) + places)]
    return distinct.add(sums.reshape(count, *table.shape[1:]), unique_indices=True, mode="drop")


def look_up(
    table: Float[Array, "item width"], rows: Int[Array, "*any"], plan: Plan
) -> Float[Array, "*any width"]:
    """table[rows], with a gradient that suits the plan."""
    return look_up_each([table], [rows], plan)[0]


def look_up_each(tables: Sequence[Array], rows: Sequence[Array], plan: Plan) -> list[Array]:
    """`look_up` in several tables, with rows of one shape."""
    if not plan.for_accelerator:
        return _look_up_each(tables, rows, plan.dtype)
    found = _for_accelerator(list(tables), [of_table.ravel() for of_table in rows], plan.dtype)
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
    of_small = iter(_of_small_tables(small, precision) if small else ())
    gradients = [
        next(of_small)
        if len(table) <= _SMALL_TABLE
        else add_rows(jnp.zeros_like(table), rows, cotangent, for_accelerator=True)
        for table, rows, cotangent in lookups
    ]
    return gradients, None


def _of_small_tables(
    lookups: list[tuple[Array, Array, Array]], precision: Precision
) -> list[Array]:
    """They share one product, and have the blocks along its diagonal."""
    tables, rows, cotangents = zip(*lookups, strict=True)
    tops, lefts = ([0, *itertools.accumulate(t.shape[axis] for t in tables)] for axis in (0, 1))
    one_hots = [jnp.arange(len(t))[:, None] == r[None] for t, r in zip(tables, rows, strict=True)]
    sums = product(jnp.vstack(one_hots), jnp.hstack(cotangents), precision)
    return [sums[tops[n] : tops[n + 1], lefts[n] : lefts[n + 1]] for n in range(len(tables))]


_for_accelerator = jax.custom_vjp(_look_up_each, nondiff_argnums=(2,))
_for_accelerator.defvjp(_forward, _backward)
