"""GRU and LSTM layers over packed rows, with PyTorch's equations and gate order.

These are not Flax's cells, which multiply each step's input inside the scan. Here that product is
hoisted out and done once for all steps, which leaves only the state's product in the loop.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int

CellState = tuple[Array, ...]
"""The hidden state and, for an LSTM, the cell's memory."""


class RecurrentLayer(nn.Module):
    """One layer. Its state starts afresh wherever a trip begins."""

    cell: str
    width: int

    @nn.compact
    def __call__(
        self, inputs: Float[Array, "step row input"], position: Int[Array, "step row"]
    ) -> Float[Array, "step row width"]:
        """The hidden state after each step."""
        from_input = _gate_projection(self.cell, self.width, "from_input")(inputs)
        zero_state = (jnp.zeros((inputs.shape[1], self.width)),) * _CELLS[self.cell].state_parts
        scanned_step = nn.scan(_CellStep, variable_broadcast="params", split_rngs={"params": False})
        _, states = scanned_step(self.cell, name="step")(zero_state, from_input, position == 0)
        return states


class _CellStep(nn.Module):
    cell: str

    @nn.compact
    def __call__(
        self, state: CellState, from_input: Float[Array, "row gates"], begins: Bool[Array, " row"]
    ) -> tuple[CellState, Float[Array, "row width"]]:
        state = tuple(jnp.where(begins[:, None], 0, part) for part in state)
        from_state = _gate_projection(self.cell, state[0].shape[-1], "from_state")(state[0])
        state = _CELLS[self.cell].update(state, from_input, from_state)
        return state, state[0]


def _gru(state: CellState, from_input: Array, from_state: Array) -> CellState:
    reset_x, update_x, candidate_x = jnp.split(from_input, 3, axis=-1)
    reset_h, update_h, candidate_h = jnp.split(from_state, 3, axis=-1)
    update = nn.sigmoid(update_x + update_h)
    candidate = jnp.tanh(candidate_x + nn.sigmoid(reset_x + reset_h) * candidate_h)
    return (candidate + update * (state[0] - candidate),)


def _lstm(state: CellState, from_input: Array, from_state: Array) -> CellState:
    input_gate, forget_gate, candidate, output_gate = jnp.split(from_input + from_state, 4, axis=-1)
    memory = nn.sigmoid(forget_gate) * state[1] + nn.sigmoid(input_gate) * jnp.tanh(candidate)
    return nn.sigmoid(output_gate) * jnp.tanh(memory), memory


class _CellType(NamedTuple):
    update: Callable[[CellState, Array, Array], CellState]
    gates: int
    state_parts: int


_CELLS = {
    "gru": _CellType(_gru, gates=3, state_parts=1),
    "lstm": _CellType(_lstm, gates=4, state_parts=2),
}


def _gate_projection(cell: str, width: int, name: str) -> nn.Dense:
    def uniform(key: Array, shape: Sequence[int], dtype: DTypeLike = jnp.float32) -> Array:
        return jax.random.uniform(key, shape, dtype, -(width**-0.5), width**-0.5)

    return nn.Dense(_CELLS[cell].gates * width, kernel_init=uniform, bias_init=uniform, name=name)
