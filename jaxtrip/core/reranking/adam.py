"""Fits a small network on arrays that are all on the device."""

import functools
from collections.abc import Callable

import jax
import numpy as np
import optax
from jaxtyping import Array, PyTree

from jaxtrip.core.numerics.repeatable import repeatable_jit
from jaxtrip.core.numerics.topk import padded_sizes

Params = dict[str, PyTree]
Loss = Callable[[Params, PyTree], Array]


def minimise(
    loss: Loss, params: Params, data: PyTree, batches: np.ndarray, rate: float, penalty: float
) -> Params:
    """Runs Adam at an annealed `rate` over [step, row] `batches`, with an L2 `penalty`."""
    # Few lengths, so that fits of one network share a compilation.
    padded = np.resize(batches, (padded_sizes(len(batches), 2048)[-1], batches.shape[1]))
    return jax.device_get(_run(loss, params, data, padded, len(batches), rate, penalty))


@functools.partial(repeatable_jit, static_argnums=0)
def _run(
    loss: Loss,
    params: Params,
    data: PyTree,
    batches: Array,
    steps: Array,
    rate: Array,
    penalty: Array,
) -> Params:
    def penalised(params: Params, rows: Array) -> Array:
        batch = jax.tree.map(lambda x: x[rows], data)
        return loss(params, batch) + penalty * optax.tree.norm(params, squared=True)

    decay = optax.cosine_decay_schedule(1, 1)
    optimiser = optax.adam(lambda step: rate * decay(step / steps))

    def step(index: Array, carry: tuple[Params, optax.OptState]) -> tuple[Params, optax.OptState]:
        params, state = carry
        updates, state = optimiser.update(jax.grad(penalised)(params, batches[index]), state)
        return optax.apply_updates(params, updates), state

    return jax.lax.fori_loop(0, steps, step, (params, optimiser.init(params)))[0]
