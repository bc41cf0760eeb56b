"""GRU and LSTM layers over packed rows, with PyTorch's equations and gate order.

These are not Flax's cells, which multiply each step's input inside the scan. Here that product is
hoisted out and done once for all steps, and so is the gradient of the state's weights. That leaves
one product in the loop, forwards and backwards.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int

from jaxtrip.core.numerics.plan import PLAIN, Plan
from jaxtrip.core.numerics.products import product, project, transposed
from jaxtrip.trips.model.dense import dense

_LONGEST_UNROLLED = 16

CellState = tuple[Array, ...]
"""The hidden state and, for an LSTM, the cell's memory."""
Gates = list[Array]
"""An array for each gate. Sliced from one within the scan, XLA does not vectorise them on a CPU."""


class RecurrentLayer(nn.Module):
    """One layer. Its state starts afresh wherever a trip begins."""

    cell: str
    width: int
    plan: Plan = PLAIN

    @nn.compact
    def __call__(
        self, inputs: Float[Array, "step row input"], position: Int[Array, "step row"]
    ) -> Float[Array, "step row width"]:
        """The hidden state after each step."""
        gates, uniform = _CELLS[self.cell].gates, _uniform(self.width)
        from_input = dense(gates * self.width, self.plan.dtype, "from_input", uniform, uniform)
        kernel, bias = _StateWeights(self.width, gates, ("from_state",), name="step")()
        biases = jnp.broadcast_to(bias, (*position.shape, len(bias)))
        of_steps = jnp.split(from_input(inputs), gates, axis=-1), biases, position == 0
        return _states(self.cell, self.plan, kernel, *of_steps)


class _StateWeights(nn.Module):
    """Those of a dense layer, nested under the names that stored runs have for them."""

    width: int
    gates: int
    names: tuple[str, ...]

    @nn.compact
    def __call__(self) -> tuple[Array, Array]:
        if self.names:
            return _StateWeights(self.width, self.gates, self.names[1:], name=self.names[0])()
        uniform, outputs = _uniform(self.width), self.gates * self.width
        kernel = self.param("kernel", uniform, (self.width, outputs))
        return kernel, self.param("bias", uniform, (outputs,))


class _CellStep(nn.Module):
    cell: str
    plan: Plan

    def __call__(
        self,
        state: CellState,
        kernel: Float[Array, "width gates"],
        from_input: Gates,
        biases: Float[Array, "row gates"],
        begins: Bool[Array, " row"],
    ) -> tuple[CellState, Float[Array, "row width"]]:
        state = tuple(jnp.where(begins[:, None], 0, part) for part in state)
        from_state = project(state[0], kernel, self.plan.dtype) + biases
        gates = list(jnp.split(from_state, len(from_input), axis=-1))
        state = _CELLS[self.cell].update(state, from_input, gates)
        return state, state[0]


def _scan(
    cell: str, plan: Plan, kernel: Array, from_input: Gates, biases: Array, begins: Array
) -> Array:
    steps, rows = begins.shape
    unroll = steps if plan.is_unrolled and steps <= _LONGEST_UNROLLED else 1
    scanned = nn.scan(_CellStep, in_axes=(nn.broadcast, 0, 0, 0), unroll=unroll)
    zero_state = (jnp.zeros((rows, len(kernel))),) * _CELLS[cell].state_parts
    step = scanned(cell, plan, parent=None)
    _, states = step.apply({}, zero_state, kernel, from_input, biases, begins)
    return jnp.asarray(states)


def _forward(
    cell: str, plan: Plan, kernel: Array, from_input: Gates, biases: Array, begins: Array
) -> tuple[Array, tuple[Callable[[Array], tuple[Gates, Array]], Array]]:
    scan = functools.partial(_scan, cell, plan, kernel, begins=begins)
    states, pull_back = jax.vjp(scan, from_input, biases)
    return states, (pull_back, jnp.where(begins[..., None], 0, jnp.roll(states, 1, axis=0)))


def _backward(
    cell: str,
    plan: Plan,
    residuals: tuple[Callable[[Array], tuple[Gates, Array]], Array],
    cotangent: Array,
) -> tuple[Array, Gates, Array, None]:
    """Each step's biases have the gradient of its product, and the kernel's follows from that."""
    pull_back, states_before = residuals
    of_inputs, of_biases = pull_back(cotangent)
    before, of_products = (x.reshape(-1, x.shape[-1]) for x in (states_before, of_biases))
    of_kernel = product(transposed(before, plan.dtype), of_products, plan.dtype)
    return of_kernel, of_inputs, of_biases, None


_states = jax.custom_vjp(_scan, nondiff_argnums=(0, 1))
_states.defvjp(_forward, _backward)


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


def _uniform(width: int) -> Callable[..., Array]:
    def uniform(key: Array, shape: Sequence[int], dtype: DTypeLike = jnp.float32) -> Array:
        return jax.random.uniform(key, shape, dtype, -(width**-0.5), width**-0.5)

    return uniform
