"""Matrix products whose operands may be rounded to bfloat16, and whose sums are float32.

XLA's fast CPU kernels need the left operand to be contiguous along the summed axis. JAX's own
gradient of a layer's weights is not laid out so, and is much slower.
"""

import functools
from typing import Literal

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

Precision = Literal["float32", "bfloat16"]


def product(
    left: Array, right: Array, precision: Precision, result: Precision = "float32"
) -> Array:
    """left @ right, with both rounded to `precision`. A GPU does not round float32 to TF32."""
    left, right = left.astype(precision), right.astype(precision)
    return jnp.matmul(left, right, precision="highest", preferred_element_type=result)


def padded(rows: Array, multiple: int, fill: float = 0) -> Array:
    """With rows added, up to the next multiple."""
    widths = [(0, -len(rows) % multiple)] + [(0, 0)] * (rows.ndim - 1)
    return jnp.pad(rows, widths, constant_values=fill)


def transposed(matrix: Array, precision: Precision) -> Array:
    """A rounded copy of the transpose, which XLA will not fold back into a slower product."""
    return lax.optimization_barrier(matrix.T.astype(precision))


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def project(
    inputs: Float[Array, "*any input"], kernel: Float[Array, "input output"], precision: Precision
) -> Float[Array, "*any output"]:
    """inputs @ kernel, whose gradients are such products too."""
    return _forward(inputs, kernel, precision)[0]


def _forward(
    inputs: Array, kernel: Array, precision: Precision
) -> tuple[Array, tuple[Array, Array]]:
    outputs = product(inputs.reshape(-1, len(kernel)), kernel, precision)
    return outputs.reshape(*inputs.shape[:-1], -1), (inputs, kernel)


def _backward(
    precision: Precision, residuals: tuple[Array, Array], cotangent: Array
) -> tuple[Array, Array]:
    inputs, kernel = residuals
    cotangent = cotangent.reshape(-1, kernel.shape[1])
    of_inputs = product(cotangent, transposed(kernel, precision), precision).reshape(inputs.shape)
    columns = transposed(inputs.reshape(-1, len(kernel)), precision)
    return of_inputs, product(columns, cotangent, precision)


project.defvjp(_forward, _backward)
