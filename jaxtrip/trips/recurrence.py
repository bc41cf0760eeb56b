"""GRU and LSTM layers over packed rows, with PyTorch's equations and gate order."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

State = tuple[Array, ...]


def _gru(state: State, from_input: Array, from_state: Array) -> State:
    (reset_x, update_x, new_x), (reset_h, update_h, new_h) = (
        jnp.split(gates, 3, axis=-1) for gates in (from_input, from_state)
    )
    update = nn.sigmoid(update_x + update_h)
    new = jnp.tanh(new_x + nn.sigmoid(reset_x + reset_h) * new_h)
    return (new + update * (state[0] - new),)


def _lstm(state: State, from_input: Array, from_state: Array) -> State:
    admit, forget, new, emit = jnp.split(from_input + from_state, 4, axis=-1)
    memory = nn.sigmoid(forget) * state[1] + nn.sigmoid(admit) * jnp.tanh(new)
    return nn.sigmoid(emit) * jnp.tanh(memory), memory


_CELLS = {"gru": (_gru, 3, 1), "lstm": (_lstm, 4, 2)}
"""Each cell's update, its number of gates and its number of state vectors."""


def _gates(cell: str, width: int, name: str) -> nn.Dense:
    def uniform(key: Array, shape: Any, dtype: Any = jnp.float32) -> Array:
        return jax.random.uniform(key, shape, dtype, -(width**-0.5), width**-0.5)

    return nn.Dense(_CELLS[cell][1] * width, kernel_init=uniform, bias_init=uniform, name=name)


class _Step(nn.Module):
    cell: str

    @nn.compact
    def __call__(self, state: State, from_input: Array, begins: Array) -> tuple[State, Array]:
        state = tuple(jnp.where(begins[:, None], 0, part) for part in state)
        from_state = _gates(self.cell, state[0].shape[-1], "from_state")(state[0])
        state = _CELLS[self.cell][0](state, from_input, from_state)
        return state, state[0]


class RecurrentLayer(nn.Module):
    """The state starts afresh wherever a trip `begins`."""

    cell: str
    width: int

    @nn.compact
    def __call__(
        self, inputs: Float[Array, "step row input"], begins: Bool[Array, "step row"]
    ) -> Float[Array, "step row width"]:
        # One large product for all steps, which leaves only the state's inside the scan.
        from_input = _gates(self.cell, self.width, "from_input")(inputs)
        start = (jnp.zeros((inputs.shape[1], self.width)),) * _CELLS[self.cell][2]
        scan = nn.scan(_Step, variable_broadcast="params", split_rngs={"params": False})
        return scan(self.cell, name="step")(start, from_input, begins)[1]
