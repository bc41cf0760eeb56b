"""The softmax normaliser over a catalogue, computed one block of items at a time.

It is nearly all of training's arithmetic. Blocks keep the logits in cache. Their exponentials are
taken as they are, which spares a pass for the maxima. Only if a sum then leaves the range of floats
is it all done again, with each query's greatest logit subtracted.
"""

import dataclasses
import functools
import math
from typing import NamedTuple, get_args

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxtrip.core.numerics.products import Precision, product, transposed

_MASKED_LOGIT = -1e30
_GREATEST_EXPONENT = 80
_LEAST_TOTAL, _GREATEST_TOTAL = math.exp(-45), math.exp(60)
"""Between these, no term that matters has underflowed or been capped, and nor will a gradient."""


@dataclasses.dataclass(frozen=True)
class Blocking:
    """How the catalogue is cut into blocks. It changes the speed and memory, not the result."""

    items: int = 1024
    """The most items in a block, unless queries skip very many."""
    kept_bytes: int = 512 << 20
    """Exponentials up to this size are kept for the backward pass; more are recomputed."""
    dtype: Precision = "float32"
    """What the products' operands are rounded to. Sums are always float32."""

    def __post_init__(self) -> None:
        if self.items < 1 or self.kept_bytes < 0 or self.dtype not in get_args(Precision):
            raise ValueError(f"{self} is not a way to cut a catalogue")


@functools.partial(jax.custom_vjp, nondiff_argnums=(4,))
def log_normaliser(
    queries: Float[Array, "query width"],
    table: Float[Array, "item width"],
    weights: Float[Array, " item"],
    skipped: Int[Array, "query skip"] | None,
    blocking: Blocking,
) -> Float[Array, " query"]:
    """log Σ_i weights[i] · exp(query · table[i]), without the items that the query skips.

    A weight of 0 excludes an item, and a skipped item of -1 is none. Weights get no gradient.
    """
    return _forward(queries, table, weights, skipped, blocking)[0]


class _Blocks:
    """Equal blocks of the table. The last is moved back to fit, and owns the rows it overlaps."""

    def __init__(
        self,
        queries: Array,
        table: Array,
        weights: Array,
        skipped: Array | None,
        blocking: Blocking,
    ) -> None:
        self._table, self._weights, self._skipped = table, weights, skipped
        # Each block goes through all the skipped items, which must not outweigh its products.
        items = max(blocking.items, 0 if skipped is None else 8 * skipped.shape[1])
        self.size = math.ceil(len(table) / math.ceil(len(table) / items))
        self.count = math.ceil(len(table) / self.size)
        self._precision = blocking.dtype
        self._query_columns = transposed(queries, blocking.dtype)

    def start(self, block: Array) -> Array:
        return jnp.minimum(block * self.size, len(self._table) - self.size)

    def weights(self, block: Array) -> Float[Array, "item 1"]:
        items = self.start(block) + jnp.arange(self.size)
        is_counted_here = (items < len(self._table) - self.size) | (block == self.count - 1)
        weights = lax.dynamic_slice_in_dim(self._weights, self.start(block), self.size)
        return jnp.where(is_counted_here, weights, 0)[:, None]

    def vectors(self, block: Array) -> Float[Array, "item width"]:
        return lax.dynamic_slice_in_dim(self._table, self.start(block), self.size)

    def logits(self, block: Array) -> Float[Array, "item query"]:
        logits = product(self.vectors(block), self._query_columns, self._precision)
        if self._skipped is None:
            return logits
        cells = self._skipped - self.start(block), jnp.arange(len(self._skipped))[:, None]
        return logits.at[cells].set(_MASKED_LOGIT, mode="drop", wrap_negative_indices=False)

    def maxima(self, count: Array) -> Float[Array, " query"]:
        """Over the included items of the first `count` blocks."""

        def add_block(block: Array, maxima: Array) -> Array:
            logits = jnp.where(self.weights(block) > 0, self.logits(block), _MASKED_LOGIT)
            return jnp.maximum(maxima, logits.max(axis=0))

        return lax.fori_loop(
            0, count, add_block, jnp.full(self._query_columns.shape[1], _MASKED_LOGIT)
        )

    def exponentials(self, block: Array, shifts: Array) -> Array:
        exponents = jnp.minimum(self.logits(block) - shifts[None], _GREATEST_EXPONENT)
        return exp_bfloat16(exponents) if self._precision == "bfloat16" else jnp.exp(exponents)


def exp_bfloat16(exponents: Float[Array, "*any"]) -> Float[Array, "*any"]:
    """exp of values up to 88, within 0.7% and in a third of the time.

    A bfloat16's bits are 128 · (127 + its base-2 logarithm), but for a bend between powers of two
    that a parabola follows. Adding 2^16 to a float32 leaves just those bits in its lower half.
    """
    powers = jnp.maximum(exponents * math.log2(math.e), -127)
    fractions = powers - jnp.floor(powers)
    placed = powers + 0.3431 * (fractions * fractions - fractions) + (127 + 2**16)
    return placed.view(jnp.uint32).astype(jnp.uint16).view(jnp.bfloat16)


class _Sums(NamedTuple):
    """The outcome of a pass over the blocks."""

    passes: Array
    shifts: Float[Array, " query"]
    sums: Array
    """[width + 1, query]: of the vectors and, in the last row, of 1, by weighted exponential."""
    kept: Array | None
    """[block, item, query]: the exponentials."""


_Residuals = tuple[tuple[Array, Array, Array, Array | None], _Sums]


def _forward(
    queries: Array, table: Array, weights: Array, skipped: Array | None, blocking: Blocking
) -> tuple[Array, _Residuals]:
    count, width = queries.shape
    blocks, precision = _Blocks(queries, table, weights, skipped, blocking), blocking.dtype

    def add_block(block: Array, so_far: _Sums) -> _Sums:
        passes, shifts, sums, kept = so_far
        exponentials, column = blocks.exponentials(block, shifts), blocks.weights(block)
        rows = jnp.concatenate([(blocks.vectors(block) * column).T, column.T])
        if kept is not None:
            kept = lax.dynamic_update_index_in_dim(kept, exponentials.view(kept.dtype), block, 0)
        return _Sums(passes, shifts, sums + product(rows, exponentials, precision), kept)

    def make_pass(last: _Sums) -> _Sums:
        shifts = last.passes * blocks.maxima(last.passes * blocks.count)
        start = _Sums(last.passes + 1, shifts, jnp.zeros_like(last.sums), last.kept)
        return lax.fori_loop(0, blocks.count, add_block, start)

    def needs_pass(last: _Sums) -> Array:
        is_in_range = (last.sums[width] > _LEAST_TOTAL) & (last.sums[width] < _GREATEST_TOTAL)
        return ~is_in_range.all() & (last.passes < 2)

    # On a CPU, XLA widens a whole bfloat16 buffer to store one block in it, but not an integer one.
    dtype, kept = jnp.dtype(jnp.float32 if precision == "float32" else jnp.uint16), None
    if len(table) * count * dtype.itemsize <= blocking.kept_bytes:
        kept = jnp.zeros((blocks.count, blocks.size, count), dtype)
    nothing = _Sums(jnp.int32(0), jnp.zeros(count), jnp.zeros((width + 1, count)), kept)
    found = lax.while_loop(needs_pass, make_pass, nothing)
    return found.shifts + jnp.log(found.sums[width]), ((queries, table, weights, skipped), found)


def _backward(
    blocking: Blocking, residuals: _Residuals, cotangent: Array
) -> tuple[Array, Array, None, None]:
    (queries, table, weights, skipped), (_, shifts, sums, kept) = residuals
    blocks, precision = _Blocks(queries, table, weights, skipped, blocking), blocking.dtype
    scale = (cotangent / sums[-1])[:, None]
    scaled = (queries * scale).astype(precision)

    def put_block(block: Array, gradient: Array) -> Array:
        values = blocks.exponentials(block, shifts) if kept is None else kept[block].view(precision)
        rows = product(values, scaled, precision) * blocks.weights(block)
        return lax.dynamic_update_slice_in_dim(gradient, rows, blocks.start(block), axis=0)

    table_gradient = lax.fori_loop(0, blocks.count, put_block, jnp.zeros_like(table))
    return scale * sums[:-1].T, table_gradient, None, None


log_normaliser.defvjp(_forward, _backward)
