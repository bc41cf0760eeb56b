"""Block sizes, precision and how many folds run together, from the device and its memory."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import get_args

import jax
import numpy as np

from jaxtrip.core.numerics.products import Precision
from jaxtrip.core.numerics.softmax import Blocking, log_normaliser
from jaxtrip.core.progress import phase
from jaxtrip.core.runs.devices import compiler_options, free_bytes
from jaxtrip.core.runs.tuning import fastest
from jaxtrip.trips.config import FOLDS, training_sizes
from jaxtrip.trips.inputs.batching import BatchShape
from jaxtrip.trips.model.loss import sample_size
from jaxtrip.trips.model.network import ManyToManyRNN

_CPU_BLOCK_LOGITS, _ACCELERATOR_BLOCK_LOGITS = 1 << 20, 1 << 24
_CPU_BLOCK_ITEMS = 512
"""With fewer, adding up the blocks' sums costs more than the cache saves."""
_CPU_BYTES = 1 << 30
_LARGE_CATALOGUE = 4096
"""Below this the decoder is a small part of a step."""
_LONG_OPERATIONS = 3e12
"""About 15 seconds of one fold on two cores, where the timing takes two."""
_LARGER_BLOCKS, _BLOCKS_TIMED = 3, 2


def is_long(model: ManyToManyRNN, shapes: Sequence[BatchShape]) -> bool:
    """Whether one fold's steps of these shapes take long enough to repay timing and optimising."""
    config, negatives = model.config, sample_size(model) or model.sizes[0]
    targets = training_sizes(config).epochs * sum(shape.batches * shape.scored for shape in shapes)
    per_target = 6 * config.width * (negatives + 8 * config.width * config.layers)
    return per_target * targets > _LONG_OPERATIONS


def choose_blocking(
    model: ManyToManyRNN, shapes: Sequence[BatchShape], device: jax.Device
) -> Blocking:
    """With `precision="auto"`, the fastest of a few if the run is long enough to repay timing."""
    config, budget, queries = model.config, _budget(device), shapes[0].scored
    logits = min(max(_CPU_BLOCK_LOGITS, _CPU_BLOCK_ITEMS * queries), 4 * _CPU_BLOCK_LOGITS)
    if free_bytes(device) is not None:
        logits = min(_ACCELERATOR_BLOCK_LOGITS, budget // 256)
    plain = Blocking(max(logits // queries, 64), kept_bytes=budget // 2)
    if config.precision != "auto":
        return dataclasses.replace(plain, dtype=config.precision)
    if not is_long(model, shapes):
        return plain

    candidates = [
        dataclasses.replace(plain, items=factor * plain.items, dtype=dtype)
        for dtype in get_args(Precision)
        for factor in (1, _LARGER_BLOCKS)
    ]
    names = [f"{each.dtype}, blocks of {each.items // plain.items}" for each in candidates]
    items = _BLOCKS_TIMED * _LARGER_BLOCKS * plain.items

    def prepare(index: int) -> Callable[[], object]:
        return _decoder_pass(candidates[index], queries, items, config.width, device)

    question = f"decoder of 2^{round(np.log2(queries))} queries, {config.width} wide"
    with phase("timing this device"):
        return candidates[fastest(question, names, prepare, device)]


def within_memory(blocking: Blocking, device: jax.Device) -> Blocking:
    """For a run that resumes on a smaller device. What is not kept is recomputed to the same."""
    return dataclasses.replace(blocking, kept_bytes=min(blocking.kept_bytes, _budget(device) // 2))


def folds_per_device(
    model: ManyToManyRNN, shapes: Sequence[BatchShape], blocking: Blocking, device: jax.Device
) -> int:
    """How many folds of a model with batches of these shapes are stepped together."""
    config, negatives = model.config, sample_size(model) or model.sizes[0]
    if free_bytes(device) is None and model.sizes[0] > _LARGE_CATALOGUE:
        return 1  # One such fold keeps the cores busy; more spill the cache.
    targets = max(shape.scored for shape in shapes)
    slots = max(shape.rows * shape.row_length for shape in shapes)
    table_rows = sum(model.sizes) + model.sizes[0] + 16 * config.width * config.layers
    weight_floats = 5 * table_rows * config.width  # Weights, two moments, the gradient and a copy.
    activation_floats = 40 * slots * config.width * config.layers
    block_floats = 3 * targets * min(blocking.items, negatives)
    kept_bytes = min(4 * targets * negatives, blocking.kept_bytes)
    fold_bytes = 4 * (weight_floats + activation_floats + block_floats) + kept_bytes
    return min(max(_budget(device) // fold_bytes, 1), FOLDS)


def _budget(device: jax.Device) -> int:
    """In bytes. Half is left for validation and for what the estimates miss."""
    free = free_bytes(device)
    return _CPU_BYTES if free is None else free // 2


def _decoder_pass(
    blocking: Blocking, queries: int, items: int, width: int, device: jax.Device
) -> Callable[[], object]:
    """Compiles the decoder, forwards and backwards, over random vectors."""

    def total(states: jax.Array, table: jax.Array) -> jax.Array:
        return log_normaliser(states, table, jax.numpy.ones(items), None, blocking).sum()

    rng = np.random.default_rng(0)
    arrays = [rng.standard_normal((rows, width), np.float32) / width for rows in (queries, items)]
    run = jax.jit(jax.grad(total, (0, 1)), compiler_options=compiler_options(device))
    return functools.partial(run, *jax.device_put(arrays, device))
