"""GRU and LSTM layers over packed rows, with PyTorch's equations and gate order.

These are not Flax's cells, which multiply each step's input inside the scan. Here that product is
hoisted out and done once for all steps, which leaves only the state's product in the loop. The
backward pass is written out to the same end. JAX's own would store every gate at every step, and
would sum the weights' gradient within the loop.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int, PyTree

from jaxtrip.core.numerics.dense import dense
from jaxtrip.core.numerics.plan import PLAIN, Plan
from jaxtrip.core.numerics.products import product, project, transposed

_LONGEST_UNROLLED = 16

CellState = tuple[Array, ...]
"""The hidden state and, for an LSTM, the cell's memory."""
Gates = list[Array]
"""An array for each gate. Sliced from one within the scan, XLA does not vectorise them on a CPU."""


class _Dense(NamedTuple):
    kernel: Float[Array, "width gates"]
    bias: Float[Array, " gates"]

    def gates(self, hidden: Array, plan: Plan) -> Gates:
        outputs = project(hidden, self.kernel, plan.dtype)
        outputs += jnp.broadcast_to(self.bias, outputs.shape)
        return list(jnp.split(outputs, len(self.bias) // len(self.kernel), axis=-1))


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
        from_state = _StateWeights(self.width, gates, ("from_state",), name="step")()
        of_inputs = list(jnp.split(from_input(inputs), gates, axis=-1))
        return _hidden_states(self.cell, self.plan, from_state, of_inputs, position[..., None] == 0)


class _StateWeights(nn.Module):
    """Those of a dense layer, nested under the names that stored runs have for them."""

    width: int
    gates: int
    names: tuple[str, ...]

    @nn.compact
    def __call__(self) -> _Dense:
        if self.names:
            return _StateWeights(self.width, self.gates, self.names[1:], name=self.names[0])()
        uniform, outputs = _uniform(self.width), self.gates * self.width
        kernel = self.param("kernel", uniform, (self.width, outputs))
        return _Dense(kernel, self.param("bias", uniform, (outputs,)))


class _CellStep(nn.Module):
    cell: str
    plan: Plan

    def __call__(
        self, state: CellState, from_state: _Dense, from_input: Gates, begins: Bool[Array, "row 1"]
    ) -> tuple[CellState, CellState]:
        state = _afresh(state, begins)
        state = _CELLS[self.cell].update(state, from_input, from_state.gates(state[0], self.plan))
        return state, state


_Residuals = tuple[_Dense, Gates, Array, CellState]


@functools.partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _hidden_states(
    cell: str, plan: Plan, from_state: _Dense, from_input: Gates, begins: Array
) -> Array:
    return _forward(cell, plan, from_state, from_input, begins)[0]


def _forward(
    cell: str, plan: Plan, from_state: _Dense, from_input: Gates, begins: Array
) -> tuple[Array, _Residuals]:
    scanned = nn.scan(_CellStep, in_axes=(nn.broadcast, 0, 0), unroll=_unroll(plan, len(begins)))
    zero_state = (jnp.zeros_like(from_input[0][0]),) * _CELLS[cell].state_parts
    step = scanned(cell, plan, parent=None)
    states: PyTree = step.apply({}, zero_state, from_state, from_input, begins)[1]
    return states[0], (from_state, from_input, begins, states)


def _backward(
    cell: str, plan: Plan, residuals: _Residuals, of_hidden: Array
) -> tuple[_Dense, Gates, None]:
    """A name that starts with `of_` is the gradient of that thing."""
    from_state, from_input, begins, states = residuals
    # The barriers keep XLA from taking whole arrays apart again, step by step.
    barrier = jax.lax.optimization_barrier
    before = barrier(_afresh(tuple(jnp.roll(part, 1, axis=0) for part in states), begins))
    kernel_columns = transposed(from_state.kernel, plan.dtype)

    def step_back(of_state: CellState, step: PyTree) -> tuple[CellState, tuple[Gates, Gates]]:
        of_output, is_first, *arguments = step
        _, pull_back = jax.vjp(_CELLS[cell].update, *arguments)
        of_before, of_input, of_gates = pull_back((of_state[0] + of_output, *of_state[1:]))
        through_gates = product(jnp.hstack(of_gates), kernel_columns, plan.dtype)
        of_before = _afresh((of_before[0] + through_gates, *of_before[1:]), is_first)
        return of_before, (of_input, of_gates)

    steps = barrier((of_hidden, begins, before, from_input, from_state.gates(before[0], plan)))
    zeros, unroll = tuple(jnp.zeros_like(part[0]) for part in states), _unroll(plan, len(begins))
    _, by_step = jax.lax.scan(step_back, zeros, steps, reverse=True, unroll=unroll)
    of_inputs, of_gates = barrier(by_step)
    of_outputs = jnp.concatenate(of_gates, axis=-1).reshape(begins.size, -1)
    hidden_columns = transposed(before[0].reshape(begins.size, -1), plan.dtype)
    of_weights = _Dense(product(hidden_columns, of_outputs, plan.dtype), of_outputs.sum(axis=0))
    return of_weights, of_inputs, None


_hidden_states.defvjp(_forward, _backward)


def _afresh(state: CellState, begins: Array) -> CellState:
    return tuple(jnp.where(begins, 0, part) for part in state)


def _unroll(plan: Plan, steps: int) -> int:
    return steps if plan.is_unrolled and steps <= _LONGEST_UNROLLED else 1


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
