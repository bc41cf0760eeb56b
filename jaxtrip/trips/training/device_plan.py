"""A step's `Plan`, and how many folds run together, from the device and its memory."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import get_args

import jax
import numpy as np
from scipy.special import softmax

from jaxtrip.core.numerics.plan import Plan
from jaxtrip.core.numerics.products import Precision
from jaxtrip.core.numerics.softmax import log_normaliser
from jaxtrip.core.progress import log, phase
from jaxtrip.core.runs.accelerators import free_bytes, is_accelerator
from jaxtrip.core.runs.devices import compiler_options
from jaxtrip.core.runs.tuning import fastest
from jaxtrip.trips.config import FOLDS, training_sizes
from jaxtrip.trips.inputs.batching import BatchShape
from jaxtrip.trips.model.loss import sample_size
from jaxtrip.trips.model.network import ManyToManyRNN

_CPU_BLOCK_LOGITS, _ACCELERATOR_BLOCK_LOGITS = 1 << 20, 1 << 24
_CPU_BLOCK_ITEMS = 512
"""With fewer, adding up the blocks' sums costs more than the cache saves."""
_MOST_WHOLE_LOGITS = 1 << 27
"""A gigabyte in float32, with their exponentials. It is fixed, lest free memory sway a result."""
_CPU_BYTES, _UNKNOWN_ACCELERATOR_BYTES = 1 << 30, 4 << 30
_LARGE_CATALOGUE = 4096
"""Below this the decoder is a small part of a step."""
_LONG_OPERATIONS = 3e12
"""About 15 seconds of one fold on two cores, where the timing takes two."""
_LONG_ACCELERATOR_OPERATIONS, _STEPS_WORTH_UNROLLING = 1e14, 20_000
_LARGER_BLOCKS, _BLOCKS_TIMED = 2, 3
_HOPPER, _FUSED_WIDTHS = "9.0", (64, 128)
"""The fused kernel uses that generation's instructions, and keeps its sums in registers."""

_Pass = Callable[[], tuple[jax.Array, jax.Array]]


def is_long(model: ManyToManyRNN, shapes: Sequence[BatchShape], device: jax.Device) -> bool:
    """Whether one fold's steps of these shapes take long enough to repay timing and optimising."""
    config, negatives = model.config, sample_size(model) or model.sizes[0]
    targets = training_sizes(config).epochs * sum(shape.batches * shape.scored for shape in shapes)
    per_target = 6 * config.width * (negatives + 8 * config.width * config.layers)
    least = _LONG_ACCELERATOR_OPERATIONS if is_accelerator(device) else _LONG_OPERATIONS
    return per_target * targets > least


def candidate_plans(
    model: ManyToManyRNN, shapes: Sequence[BatchShape], device: jax.Device
) -> list[Plan]:
    """Those that the config and the device allow, the plainest first."""
    config, queries = model.config, shapes[0].scored
    dtypes = get_args(Precision) if config.precision == "auto" else [config.precision]
    if not is_accelerator(device):
        logits = min(max(_CPU_BLOCK_LOGITS, _CPU_BLOCK_ITEMS * queries), 4 * _CPU_BLOCK_LOGITS)
        items = max(logits // queries, 64)
        return [Plan(dtype, "blocks", n * items) for dtype in dtypes for n in (1, _LARGER_BLOCKS)]

    logits = max(shape.scored for shape in shapes) * (sample_size(model) or model.sizes[0])
    plan = functools.partial(
        Plan,
        block_items=max(_ACCELERATOR_BLOCK_LOGITS // queries, 64),
        for_accelerator=True,
        is_unrolled=training_sizes(config).epochs * shapes[0].batches > _STEPS_WORTH_UNROLLING,
    )
    plans = [plan(dtype, "whole" if logits <= _MOST_WHOLE_LOGITS else "blocks") for dtype in dtypes]
    skips_items = sample_size(model) or config.revisits
    is_hopper = getattr(device, "compute_capability", None) == _HOPPER
    if is_hopper and "bfloat16" in dtypes and config.width in _FUSED_WIDTHS and not skips_items:
        plans.append(plan("bfloat16", "fused"))
    return plans


def choose_plan(model: ManyToManyRNN, shapes: Sequence[BatchShape], device: jax.Device) -> Plan:
    """The fastest candidate if the run is long enough to repay timing, and else the plainest."""
    plans = candidate_plans(model, shapes, device)
    if len(plans) == 1 or not is_long(model, shapes, device):
        return plans[0]
    queries, width, block = shapes[0].scored, model.config.width, plans[0].block_items
    vectors = _random_vectors(queries, _BLOCKS_TIMED * _LARGER_BLOCKS * block, width)
    names = [f"{plan.dtype}, {plan.decoder}, {plan.block_items // block}" for plan in plans]

    def prepare(index: int) -> Callable[[], object] | None:
        prepare_plan = _checked_fused_pass if plans[index].decoder == "fused" else _decoder_pass
        return prepare_plan(plans[index], vectors, device)

    question = f"decoder of 2^{round(np.log2(queries))} queries, {width} wide"
    with phase("timing this device"):
        return plans[fastest(question, names, prepare, device)]


def within_memory(plan: Plan, device: jax.Device) -> Plan:
    """It keeps what the device has room for now. What is not kept is recomputed to the same."""
    if plan.decoder != "blocks":
        return plan
    # A power of two, so that a refit finds its fold's program.
    return dataclasses.replace(plan, kept_bytes=(1 << _budget(device).bit_length()) // 4)


def folds_per_device(model: ManyToManyRNN, shapes: Sequence[BatchShape], device: jax.Device) -> int:
    """How many folds of a model with batches of these shapes are stepped together."""
    config, plan, negatives = model.config, model.plan, sample_size(model) or model.sizes[0]
    if not is_accelerator(device) and model.sizes[0] > _LARGE_CATALOGUE:
        return 1  # One such fold keeps the cores busy; more spill the cache.
    targets = max(shape.scored for shape in shapes)
    slots = max(shape.rows * shape.row_length for shape in shapes)
    table_rows = sum(model.sizes) + model.sizes[0] + 16 * config.width * config.layers
    weight_floats = 5 * table_rows * config.width  # Weights, two moments, the gradient and a copy.
    activation_floats = 40 * slots * config.width * config.layers
    logit_bytes = targets * negatives * jax.numpy.dtype(plan.dtype).itemsize
    block_bytes = 12 * targets * min(plan.block_items, negatives)
    decoder_bytes = {
        "blocks": block_bytes + (logit_bytes if logit_bytes <= plan.kept_bytes else 0),
        "whole": 2 * logit_bytes,
        "fused": 0,
    }
    fold_bytes = 4 * (weight_floats + activation_floats) + decoder_bytes[plan.decoder]
    return min(max(_budget(device) // fold_bytes, 1), FOLDS)


def _random_vectors(queries: int, items: int, width: int) -> list[np.ndarray]:
    """Queries and a table, whose logits have a standard deviation of 1."""
    rng, scale = np.random.default_rng(0), np.float32(width**-0.25)
    return [scale * rng.standard_normal((rows, width), np.float32) for rows in (queries, items)]


def _decoder_pass(plan: Plan, vectors: list[np.ndarray], device: jax.Device) -> _Pass:
    """Compiles the decoder, forwards and backwards."""

    def total(queries: jax.Array, table: jax.Array) -> jax.Array:
        weights, anchors = jax.numpy.ones(len(table)), jax.numpy.zeros(len(queries))
        return log_normaliser(queries, table, weights, None, anchors, plan).sum()

    arrays = jax.device_put(vectors, device)
    lowered = jax.jit(jax.grad(total, (0, 1))).lower(*arrays)
    return functools.partial(lowered.compile(compiler_options(device)), *arrays)


def _checked_fused_pass(plan: Plan, vectors: list[np.ndarray], device: jax.Device) -> _Pass | None:
    """Pallas promises nothing from one version of JAX to the next, so the kernel is tried first."""
    queries, table = vectors
    expected = softmax(queries[-8:] @ table.T, axis=1) @ table
    try:
        run = _decoder_pass(plan, vectors, device)
        if np.linalg.norm(np.asarray(run()[0])[-8:] - expected) < 0.02 * np.linalg.norm(expected):
            return run
        cause = "its result is wrong"
    except Exception as error:
        cause = repr(error)
    log.info("the fused kernel is not used with this version of JAX: %.200s", cause)
    return None


def _budget(device: jax.Device) -> int:
    """In bytes. Half is left for validation and for what the estimates miss."""
    if not is_accelerator(device):
        return _CPU_BYTES
    free = free_bytes(device)
    return _UNKNOWN_ACCELERATOR_BYTES if free is None else free // 2
