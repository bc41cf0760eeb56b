"""The dense layer of the model."""

from collections.abc import Callable

import flax.linen as nn
from jaxtyping import Array

from jaxtrip.core.numerics.products import Precision, project


def dense(
    outputs: int,
    precision: Precision,
    name: str,
    kernel_init: Callable[..., Array] = nn.initializers.zeros,
    bias_init: Callable[..., Array] = nn.initializers.zeros,
) -> nn.Dense:
    """`nn.Dense`, with its products made by `project`."""

    def multiply(inputs: Array, kernel: Array, *_: object, **__: object) -> Array:
        return project(inputs, kernel, precision)

    return nn.Dense(
        outputs, kernel_init=kernel_init, bias_init=bias_init, dot_general=multiply, name=name
    )
