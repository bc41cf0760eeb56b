"""Epochs that resume, and Adagrad steps that touch only the rows of their batch."""

import dataclasses
import functools
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree

from jaxtrip.core import checkpoints
from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.progress import Progress, log

_FIRST_SQUARES = 0.1
"""Keeps a row's first steps from being full-sized whatever its gradient."""


@dataclasses.dataclass(eq=False)
class Epochs:
    """Runs a fit's epochs. With a folder it saves every so often, and goes on from there."""

    folder: Path | None = None
    seconds_between_saves: float = 30
    losses: list[float] = dataclasses.field(default_factory=list)

    def run(
        self,
        state: PyTree,
        count: int,
        seed: int,
        one_epoch: Callable[[PyTree, np.random.Generator], tuple[PyTree, float]],
    ) -> PyTree:
        if self.folder:
            checkpoints.set_aside_damaged(self.folder)
        if self.folder and checkpoints.saved_epochs(self.folder):
            saved = checkpoints.restore_latest(self.folder, ["state", "curve"])
            state, self.losses = saved["state"], saved["curve"]["loss"].tolist()
            log.info("resuming from epoch %d of %d", len(self.losses), count)
        state, saved_at = jax.device_put(state), time.monotonic()
        with Progress("fitting", count - len(self.losses)) as progress:
            for epoch in range(len(self.losses) + 1, count + 1):
                state, loss = one_epoch(state, np.random.default_rng([seed, epoch]))
                if not np.isfinite(loss):
                    raise JaxtripError(f"the loss turned NaN in epoch {epoch}: lower learning_rate")
                self.losses.append(float(loss))
                progress.advance(1)
                if self.folder and time.monotonic() - saved_at >= self.seconds_between_saves:
                    parts = {"state": state, "curve": {"loss": np.array(self.losses)}}
                    checkpoints.save(self.folder, epoch, jax.device_get(parts))
                    progress.say(f"epoch {epoch}/{count}: loss {loss:.4f}")
                    saved_at = time.monotonic()
        return jax.device_get(state)


class Batch(NamedTuple):
    rows: dict[str, np.ndarray]
    """For each table, the rows to look up. They may repeat. Other params are given whole."""
    data: Any
    size: float
    """What the loss sums over, to report its mean."""


Loss = Callable[[dict[str, Array], Any], Array]


def descend(
    epochs: Epochs,
    params: dict[str, np.ndarray],
    tables: Iterable[str],
    loss: Loss,
    batches: Callable[[np.random.Generator], Iterable[Batch]],
    config: Any,
) -> dict[str, np.ndarray]:
    """Minimises `loss(params, data)`, in which each of the `tables` is its batch's rows only.

    It empties `params`.
    """
    step = jax.jit(functools.partial(_step, loss, config.learning_rate), donate_argnums=0)
    shapes = {name: own.shape for name, own in params.items()}
    shapes |= {name: shapes[name][:1] for name in tables}
    squares = {name: np.full(shape, _FIRST_SQUARES, np.float32) for name, shape in shapes.items()}

    def one_epoch(state: PyTree, rng: np.random.Generator) -> tuple[PyTree, float]:
        total, size, running = 0.0, 0.0, np.float32(0)
        for batch in batches(rng):
            # The next batch is made while the device works on the last.
            total, size = total + float(running), size + batch.size
            state, running = step(state, batch.rows, batch.data)
        return state, (total + float(running)) / size

    # Taken out one by one, so that no table is in memory twice.
    state = {"params": {n: jnp.array(params.pop(n)) for n in list(params)}, "squares": squares}
    return epochs.run(state, config.epochs, config.seed, one_epoch)["params"]


def initial_table(rng: np.random.Generator, rows: int, width: int) -> np.ndarray:
    table = rng.standard_normal((rows, width), np.float32)
    table *= 0.3 / width**0.5
    return table


def market_decays(decay: float, market_of: np.ndarray, in_use: np.ndarray) -> np.ndarray:
    """Less in markets of over 100 hotels, where it takes longer vectors to single a few out."""
    sizes = np.maximum(np.bincount(market_of, in_use), 100)
    return (decay * (sizes / 100) ** -0.4).astype(np.float32)


def _step(loss: Loss, rate: float, state: PyTree, rows: PyTree, data: Any) -> tuple[PyTree, Array]:
    params, squares = dict(state["params"]), dict(state["squares"])
    touched = params | {name: params[name][own] for name, own in rows.items()}
    value, gradients = jax.value_and_grad(loss)(touched, data)
    # All reads come before any write, or XLA would copy the tables to keep them apart.
    value, gradients, params = jax.lax.optimization_barrier((value, gradients, params))
    for name, gradient in gradients.items():
        if name in rows:
            own = rows[name]
            squares[name] = squares[name].at[own].add(jnp.square(gradient).sum(axis=-1))
            sizes = rate * jax.lax.rsqrt(squares[name][own])
            params[name] = params[name].at[own].add(-sizes[..., None] * gradient)
        else:
            squares[name] += jnp.square(gradient)
            params[name] -= rate / 4 * jax.lax.rsqrt(squares[name]) * gradient
    return {"params": params, "squares": squares}, value
