"""A fused kernel for Hopper GPUs (H100, H200), in Pallas's Mosaic GPU.

It is attention without the softmax's maxima. Each block of the grid holds some rows and streams a
share of the columns past them, so the logits never reach memory. Nothing is summed atomically.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jaxtyping import Array, Float

from jaxtrip.core.numerics.products import padded

_WARPGROUPS, _WARPGROUP_ROWS, _COLUMNS, _STAGES = 2, 64, 128, 2
_STEPS_PER_SHARE = 24
_LOG2_E = math.log2(math.e)


def sum_by_exponentials(
    rows: Float[Array, "row width"],
    row_biases: Float[Array, " row"],
    columns: Float[Array, "column width"],
    column_biases: Float[Array, " column"],
    values: Float[Array, "column width"],
    cap: float,
) -> tuple[Float[Array, " row"], Float[Array, "row width"]]:
    """For each row, Σ e and Σ e · value, where e = exp(min(row · column + both biases, cap)).

    The vectors and the exponentials are rounded to bfloat16.
    """
    count, width = rows.shape
    block_rows, steps = _WARPGROUPS * _WARPGROUP_ROWS, math.ceil(len(columns) / _COLUMNS)
    shares = math.ceil(steps / _STEPS_PER_SHARE)
    steps = math.ceil(steps / shares)
    all_columns = shares * steps * _COLUMNS
    operands = (
        padded(rows.astype(jnp.bfloat16), block_rows),
        padded(_LOG2_E * row_biases, block_rows),
        padded(columns.astype(jnp.bfloat16), all_columns),
        padded(_LOG2_E * column_biases, all_columns, -jnp.inf),
        padded(values.astype(jnp.bfloat16), all_columns),
    )
    all_rows, in_block = len(operands[0]), (_WARPGROUPS, _WARPGROUP_ROWS)
    totals, sums = plgpu.kernel(
        functools.partial(_kernel, steps, _LOG2_E * cap),
        out_type=(
            jax.ShapeDtypeStruct((shares, all_rows), jnp.float32),
            jax.ShapeDtypeStruct((shares, all_rows, width), jnp.float32),
        ),
        scratch_types=(
            plgpu.SMEM((*in_block, width), jnp.bfloat16),
            plgpu.Barrier(num_barriers=_WARPGROUPS),
            plgpu.Barrier(num_arrivals=_WARPGROUPS),
        ),
        grid=(shares, all_rows // block_rows),
        grid_names=("share", "block"),
        num_threads=_WARPGROUPS + 1,  # The last one only copies.
        thread_name="warpgroup",
        compiler_params=plgpu.CompilerParams(approx_math=True),
    )(*operands)
    return totals.sum(axis=0)[:count], sums.sum(axis=0)[:count]


def _kernel(steps: int, cap: float, *refs: Any) -> None:
    rows, row_biases, columns, column_biases, values, totals, sums, *scratch = refs
    shared_rows, rows_arrived, turn = scratch
    share, group = lax.axis_index("share"), lax.axis_index("warpgroup")
    own = pl.ds((lax.axis_index("block") * _WARPGROUPS + group) * _WARPGROUP_ROWS, _WARPGROUP_ROWS)
    width, tile = rows.shape[-1], (_WARPGROUP_ROWS, _COLUMNS)
    along_rows, along_columns = plgpu.Layout.WGMMA.reduce(1), plgpu.Layout.WGMMA.reduce(0)

    def take_turns() -> None:
        """One warpgroup's exponentials overlap the other's products."""
        plgpu.barrier_arrive(turn)
        plgpu.barrier_wait(turn)

    def compute(run_steps: Callable[[tuple[Array, ...]], tuple[Array, ...]]) -> None:
        plgpu.copy_gmem_to_smem(rows.at[own], shared_rows.at[group], rows_arrived.at[group])
        biases = plgpu.load(row_biases.at[own], layout=along_rows, optimized=False)
        plgpu.barrier_wait(rows_arrived.at[group])
        pl.when(group == 1)(take_turns)
        zeros = jnp.zeros(_WARPGROUP_ROWS), jnp.zeros((_WARPGROUP_ROWS, width))
        _, totals[share, own], sums[share, own] = run_steps((biases, *zeros))
        pl.when(group == 0)(take_turns)

    def step(_: object, columns: Any, biases: Any, values: Any, so_far: Any) -> tuple[Array, ...]:
        of_rows, totals, sums = so_far

        def multiply(logits: Any) -> Array:
            plgpu.wgmma(logits, shared_rows.at[group], columns.transpose((1, 0)))
            take_turns()
            return logits[...]

        powers = _LOG2_E * pl.run_scoped(multiply, plgpu.ACC(tile, jnp.float32))
        powers += lax.broadcast_in_dim(plgpu.load(biases, layout=along_columns), tile, [1])
        powers += lax.broadcast_in_dim(of_rows, tile, [0])
        exponentials = jnp.exp2(jnp.minimum(powers, cap))
        rounded = exponentials.astype(jnp.bfloat16)
        take_turns()
        add = pl.run_state(lambda sums: plgpu.wgmma(sums, rounded, values))
        return of_rows, totals + exponentials.sum(axis=1), add(plgpu.ACC.init(sums))

    vectors = plgpu.BlockSpec((_COLUMNS, width), lambda index: (share * steps + index, 0))
    numbers = plgpu.BlockSpec((_COLUMNS,), lambda index: (share * steps + index,))
    plgpu.emit_pipeline_warp_specialized(
        step,
        grid=(steps,),
        in_specs=[vectors, numbers, vectors],
        out_specs=[],
        max_concurrent_steps=_STAGES,
        num_compute_wgs=_WARPGROUPS,
        memory_registers=40,
        wg_axis="warpgroup",
        compute_context=compute,
    )(columns, column_biases, values)
