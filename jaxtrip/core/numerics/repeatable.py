"""Compiles functions so that a GPU gives the same results in every run, and a CPU's to rounding."""

import functools
from collections.abc import Callable
from typing import Any

import jax

REPEATABLE = {"xla_gpu_exclude_nondeterministic_ops": True, "xla_gpu_enable_triton_gemm": False}
"""No atomic sums of floats, and no choosing among kernels by timing them. Other devices ignore it.

Products then go to cuBLAS in any case, but by way of Triton they would leave needless copies.
"""


def repeatable_jit(function: Callable[..., Any], **options: Any) -> jax.stages.Wrapped:
    """`jax.jit` of a function that no other compiled function calls."""
    return jax.jit(without_tf32(function), compiler_options=REPEATABLE, **options)


def without_tf32(function: Callable[..., Any]) -> Callable[..., Any]:
    """By default, a GPU rounds the operands of float32 products to ten bits."""

    @functools.wraps(function)
    def traced(*arguments: Any, **keywords: Any) -> Any:
        with jax.default_matmul_precision("highest"):
            return function(*arguments, **keywords)

    return traced
