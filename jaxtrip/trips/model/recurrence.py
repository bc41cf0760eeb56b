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

from jaxtrip.core.numerics.products import Precision
from jaxtrip.trips.model.dense import dense

CellState = tuple[Array, ...]
"""The hidden state and, for an LSTM, the cell's memory."""
Gates = list[Array]
"""An array for each gate. Sliced from one within the scan, XLA does not vectorise them on a CPU."""


class RecurrentLayer(nn.Module):
    """One layer. Its state starts afresh wherever a trip begins."""

    cell: str
    width: int
    precision: Precision = "float32"

    @nn.compact
    def __call__(
        self, inputs: Float[Array, "step row input"], position: Int[Array, "step row"]
    ) -> Float[Array, "step row width"]:
        """The hidden state after each step."""
        from_input = _gates(inputs, self.cell, self.width, self.precision, "from_input")
        zero_state = (jnp.zeros((inputs.shape[1], self.width)),) * _CELLS[self.cell].state_parts
        scanned_step = nn.scan(_CellStep, variable_broadcast="params", split_rngs={"params": False})
        step = scanned_step(self.cell, self.precision, name="step")
        _, states = step(zero_state, from_input, position == 0)
        return states


class _CellStep(nn.Module):
    cell: str
    precision: Precision

    @nn.compact
    def __call__(
        self, state: CellState, from_input: Gates, begins: Bool[Array, " row"]
    ) -> tuple[CellState, Float[Array, "row width"]]:
        state = tuple(jnp.where(begins[:, None], 0, part) for part in state)
        from_state = _gates(state[0], self.cell, state[0].shape[-1], self.precision, "from_state")
        state = _CELLS[self.cell].update(state, from_input, from_state)
        return state, state[0]


def _gru(state: CellState, from_input: Gates, from_state: Gates) -> CellState:
    (reset_x, update_x, candidate_x), (reset_h, update_h, candidate_h) = from_input, from_state
    update = nn.sigmoid(update_x + update_h)
    candidate = jnp.tanh(candidate_x + nn.sigmoid(reset_x + reset_h) * candidate_h)
    return (candidate + update * (state[0] - candidate),)


def _lstm(state: CellState, from_input: Gates, from_state: Gates) -> CellState:
    input_gate, forget_gate, candidate, output_gate = map(jnp.add, from_input, from_state)
    memory = nn.sigmoid(forget_gate) * state[1] + nn.sigmoid(input_gate) * jnp.tanh(candidate)
    return nn.sigmoid(output_gate) * jnp.tanh(memory), memory


class _CellType(NamedTuple):
    update: Callable[[CellState, Gates, Gates], CellState]
    gates: int
    state_parts: int


_CELLS = {
    "gru": _CellType(_gru, gates=3, state_parts=1),
    "lstm": _CellType(_lstm, gates=4, state_parts=2),
}


def _gates(inputs: Array, cell: str, width: int, precision: Precision, name: str) -> Gates:
    def uniform(key: Array, shape: Sequence[int], dtype: DTypeLike = jnp.float32) -> Array:
        return jax.random.uniform(key, shape, dtype, -(width**-0.5), width**-0.5)

    layer = dense(_CELLS[cell].gates * width, precision, name, uniform, uniform)
    return list(jnp.split(layer(inputs), _CELLS[cell].gates, axis=-1))
