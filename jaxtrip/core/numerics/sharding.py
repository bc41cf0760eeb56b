"""Splits a batch over the devices that train one model. With one device, these change nothing.

The step is still written for the whole batch, so it draws the same dropout and negatives on any
number of devices. XLA partitions it from these hints, and sums the gradients.
"""

import functools
from collections.abc import Callable

import jax
from jaxtyping import Array, PyTree

from jaxtrip.core.numerics.products import padded

BATCH_AXIS = "batch"


def split_along(axis: int, arrays: PyTree) -> PyTree:
    """Gives each device a part of this axis."""
    if _device_count() == 1:
        return arrays
    return jax.lax.with_sharding_constraint(arrays, jax.P(*[None] * axis, BATCH_AXIS))


def by_parts(function: Callable[[PyTree, PyTree], Array], parted: PyTree, shared: PyTree) -> Array:
    """`function(parted, shared)`, where each device takes some of the rows of `parted`.

    It is for what XLA cannot partition well: a loop, or a fused kernel.
    """
    if (count := _device_count()) == 1:
        return function(parted, shared)
    rows, whole = jax.P(BATCH_AXIS), jax.P()
    of_part = jax.shard_map(function, in_specs=(rows, whole), out_specs=rows, check_vma=False)
    results = of_part(jax.tree.map(functools.partial(padded, multiple=count), parted), shared)
    return results[: len(jax.tree.leaves(parted)[0])]


def _device_count() -> int:
    return jax.sharding.get_abstract_mesh().shape.get(BATCH_AXIS, 1)
