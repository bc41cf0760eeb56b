"""The softmax normaliser over a catalogue, which is nearly all of training's arithmetic.

Each query's exponentials are taken relative to an anchor, its target's logit, which spares a pass
for the maxima. The same pass sums the items' vectors, and that is the gradient of the queries. So
the backward pass is one product. A `Plan` picks one of three methods for the two passes.
"""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxtrip.core.numerics.plan import Plan
from jaxtrip.core.numerics.products import padded, product, transposed

MASKED_LOGIT = -1e30
GREATEST_EXPONENT = 50
"""An item counts as at most e^50 times as likely as the anchor, so no sum can overflow."""
_LEAST_TOTAL = math.exp(-GREATEST_EXPONENT)
TILE_ITEMS, _TILE_QUERIES = 128, 16
"""Without whole tiles, XLA would copy all the logits to pad them for a GPU's tensor cores."""


class _Problem(NamedTuple):
    queries: Array
    table: Array
    weights: Array
    skipped: Array | None
    anchors: Array


class _Sums(NamedTuple):
    """Of the weighted exponentials."""

    totals: Float[Array, " query"]
    vectors: Float[Array, "query width"]
    """The items' vectors, each times its weighted exponential."""
    kept: Array | None
    """The exponentials, for the backward pass."""


@functools.partial(jax.custom_vjp, nondiff_argnums=(5,))
def log_normaliser(
    queries: Float[Array, "query width"],
    table: Float[Array, "item width"],
    weights: Float[Array, " item"],
    skipped: Int[Array, "query skip"] | None,
    anchors: Float[Array, " query"],
    plan: Plan,
) -> Float[Array, " query"]:
    """log Σ_i weights[i] · exp(query · table[i]), without the items that the query skips.

    A weight of 0 excludes an item, and a skipped item of -1 is none. The result is exact while it
    is within `GREATEST_EXPONENT` of the query's anchor. Weights and anchors get no gradient.
    """
    return _forward(queries, table, weights, skipped, anchors, plan)[0]


class _Blocks:
    """Equal blocks of the table. The last is moved back to fit, and owns the rows it overlaps."""

    def __init__(self, problem: _Problem, plan: Plan) -> None:
        self._problem, self._plan = problem, plan
        queries, table, _, skipped, _ = problem
        # Each block goes through all the skipped items, which must not outweigh its products.
        items = max(plan.block_items, 0 if skipped is None else 8 * skipped.shape[1])
        self._size = math.ceil(len(table) / math.ceil(len(table) / items))
        self._count = math.ceil(len(table) / self._size)
        self._query_columns = transposed(queries, plan.dtype)

    def sums(self) -> _Sums:
        (count, width), precision = self._problem.queries.shape, self._plan.dtype

        def add_block(
            block: Array, so_far: tuple[Array, Array | None]
        ) -> tuple[Array, Array | None]:
            sums, kept = so_far
            exponentials, column = self._exponentials(block), self._weights(block)
            rows = jnp.concatenate([(self._vectors(block) * column).T, column.T])
            if kept is not None:
                kept = lax.dynamic_update_index_in_dim(
                    kept, exponentials.view(kept.dtype), block, 0
                )
            return sums + product(rows, exponentials, precision), kept

        # On a CPU, XLA widens a whole bfloat16 buffer to store a block, but not an integer one.
        dtype, kept = jnp.dtype(jnp.float32 if precision == "float32" else jnp.uint16), None
        if len(self._problem.table) * count * dtype.itemsize <= self._plan.kept_bytes:
            kept = jnp.zeros((self._count, self._size, count), dtype)
        sums, kept = lax.fori_loop(0, self._count, add_block, (jnp.zeros((width + 1, count)), kept))
        return _Sums(sums[width], sums[:width].T, kept)

    def table_gradient(self, scaled_queries: Array, kept: Array | None) -> Array:
        precision = self._plan.dtype

        def put_block(block: Array, gradient: Array) -> Array:
            values = self._exponentials(block) if kept is None else kept[block].view(precision)
            rows = product(values, scaled_queries, precision) * self._weights(block)
            return lax.dynamic_update_slice_in_dim(gradient, rows, self._start(block), axis=0)

        return lax.fori_loop(0, self._count, put_block, jnp.zeros_like(self._problem.table))

    def _start(self, block: Array) -> Array:
        return jnp.minimum(block * self._size, len(self._problem.table) - self._size)

    def _weights(self, block: Array) -> Float[Array, "item 1"]:
        items = self._start(block) + jnp.arange(self._size)
        last_start = len(self._problem.table) - self._size
        weights = lax.dynamic_slice_in_dim(self._problem.weights, self._start(block), self._size)
        return jnp.where((items < last_start) | (block == self._count - 1), weights, 0)[:, None]

    def _vectors(self, block: Array) -> Float[Array, "item width"]:
        return lax.dynamic_slice_in_dim(self._problem.table, self._start(block), self._size)

    def _exponentials(self, block: Array) -> Float[Array, "item query"]:
        logits = product(self._vectors(block), self._query_columns, self._plan.dtype)
        if (skipped := self._problem.skipped) is not None:
            logits = _masked(logits, (skipped - self._start(block), _row_numbers(skipped)))
        exponents = jnp.minimum(logits - self._problem.anchors[None], GREATEST_EXPONENT)
        if self._plan.dtype == "bfloat16" and not self._plan.for_accelerator:
            return exp_bfloat16(exponents)
        return jnp.exp(exponents).astype(self._plan.dtype)


class _Whole:
    """All the logits at once. On a GPU they cross memory in any case, so they are rounded too."""

    def __init__(self, problem: _Problem, plan: Plan) -> None:
        self._problem, self._precision = problem, plan.dtype

    def sums(self) -> _Sums:
        (queries, table, weights, skipped, anchors), precision = self._problem, self._precision
        table, weights = padded(table.astype(precision), TILE_ITEMS), padded(weights, TILE_ITEMS)
        logits = product(padded(queries, _TILE_QUERIES), table.T, precision, precision)
        if skipped is not None:
            logits = _masked(logits, (_row_numbers(skipped), skipped))
        exponents = jnp.minimum(logits - padded(anchors, _TILE_QUERIES)[:, None], GREATEST_EXPONENT)
        kept = (weights[None] * jnp.exp(exponents)).astype(precision)
        totals, vectors = kept.sum(axis=1, dtype=float), product(kept, table, precision)
        return _Sums(totals[: len(queries)], vectors[: len(queries)], kept)

    def table_gradient(self, scaled_queries: Array, kept: Array | None) -> Array:
        assert kept is not None
        gradient = product(kept.T, padded(scaled_queries, _TILE_QUERIES), self._precision)
        return gradient[: len(self._problem.table)]


class _Fused:
    """The logits never leave the GPU's registers. Queries cannot skip items."""

    def __init__(self, problem: _Problem, plan: Plan) -> None:
        from jaxtrip.core.numerics.hopper import sum_by_exponentials  # Pallas is slow to import.

        assert problem.skipped is None
        self._sum = functools.partial(sum_by_exponentials, cap=GREATEST_EXPONENT)
        self._queries = problem.queries, -problem.anchors
        self._items = problem.table, jnp.log(problem.weights)

    def sums(self) -> _Sums:
        return _Sums(*self._sum(*self._queries, *self._items, self._items[0]), None)

    def table_gradient(self, scaled_queries: Array, kept: Array | None) -> Array:
        return self._sum(*self._items, *self._queries, scaled_queries)[1]


_METHODS: dict[str, type[_Blocks | _Whole | _Fused]] = {
    "blocks": _Blocks,
    "whole": _Whole,
    "fused": _Fused,
}


def exp_bfloat16(exponents: Float[Array, "*any"]) -> Float[Array, "*any"]:
    """exp of values up to 88, within 0.7%. It is for CPUs: compiled for an H100, it gave NaN.

    A bfloat16's bits are 128 · (127 + its base-2 logarithm), but for a bend between powers of two
    that a parabola follows. Adding 2^16 to a float32 leaves just those bits in its lower half.
    """
    powers = jnp.maximum(exponents * math.log2(math.e), -127)
    fractions = powers - jnp.floor(powers)
    placed = powers + 0.3431 * (fractions * fractions - fractions) + (127 + 2**16)
    return placed.view(jnp.uint32).astype(jnp.uint16).view(jnp.bfloat16)


def _row_numbers(matrix: Array) -> Array:
    return jnp.arange(len(matrix))[:, None]


def _masked(logits: Array, cells: tuple[Array, Array]) -> Array:
    # The least of two values is the same in any order, so a GPU need not sort the cells.
    return logits.at[cells].min(MASKED_LOGIT, mode="drop", wrap_negative_indices=False)


def _forward(
    queries: Array, table: Array, weights: Array, skipped: Array | None, anchors: Array, plan: Plan
) -> tuple[Array, tuple[_Problem, _Sums]]:
    problem = _Problem(queries, table, weights, skipped, anchors)
    sums = _METHODS[plan.decoder](problem, plan).sums()
    sums = sums._replace(totals=sums.totals + _LEAST_TOTAL)
    return anchors + jnp.log(sums.totals), (problem, sums)


def _backward(
    plan: Plan, residuals: tuple[_Problem, _Sums], cotangent: Array
) -> tuple[Array, Array, None, None, None]:
    problem, sums = residuals
    scale = (cotangent / sums.totals)[:, None]
    scaled_queries = (problem.queries * scale).astype(plan.dtype)
    of_table = _METHODS[plan.decoder](problem, plan).table_gradient(scaled_queries, sums.kept)
    return scale * sums.vectors, of_table, None, None, None


log_normaliser.defvjp(_forward, _backward)
