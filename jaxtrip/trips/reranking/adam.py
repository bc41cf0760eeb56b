"""Fits a small network on arrays that are all on the device."""

import functools
from collections.abc import Callable

import jax
import numpy as np
import optax
from jaxtyping import Array, PyTree

from jaxtrip.trips.model.weights import Params

Loss = Callable[[Params, PyTree], Array]


def minimise(
    loss: Loss, params: Params, data: PyTree, batches: np.ndarray, rate: float, penalty: float
) -> Params:
    """Runs Adam at an annealed `rate` over [step, row] `batches`, with an L2 `penalty`."""
    return jax.device_get(_run(loss, params, data, batches, rate, penalty))


@functools.partial(jax.jit, static_argnums=0)
def _run(
    loss: Loss, params: Params, data: PyTree, batches: Array, rate: Array, penalty: Array
) -> Params:
    def penalised(params: Params, rows: Array) -> Array:
        batch = jax.tree.map(lambda x: x[rows], data)
        return loss(params, batch) + penalty * optax.tree.norm(params, squared=True)

    decay = optax.cosine_decay_schedule(1, max(len(batches), 1))
    optimiser = optax.adam(lambda step: rate * decay(step))

    def step(
        carry: tuple[Params, optax.OptState], rows: Array
    ) -> tuple[tuple[Params, optax.OptState], None]:
        params, state = carry
        updates, state = optimiser.update(jax.grad(penalised)(params, rows), state)
        return (optax.apply_updates(params, updates), state), None

    (params, _), _ = jax.lax.scan(step, (params, optimiser.init(params)), batches)
    return params
