"""Block sizes, precision and how many folds run together, from the device and its memory."""

import dataclasses
from collections.abc import Sequence

import jax

from jaxtrip.core.numerics.softmax import Blocking
from jaxtrip.core.runs.devices import free_bytes, has_fast_bfloat16
from jaxtrip.trips.config import FOLDS
from jaxtrip.trips.inputs.batching import BatchShape
from jaxtrip.trips.model.loss import sample_size
from jaxtrip.trips.model.network import ManyToManyRNN

_CPU_BLOCK_LOGITS, _ACCELERATOR_BLOCK_LOGITS = 1 << 20, 1 << 24
_CPU_BYTES = 1 << 30
_LARGE_CATALOGUE = 4096
"""Below this the decoder is a small part of a step."""


@dataclasses.dataclass(frozen=True)
class DevicePlan:
    """How training uses one device."""

    blocking: Blocking
    folds_per_device: int


def plan_for(model: ManyToManyRNN, shapes: Sequence[BatchShape], device: jax.Device) -> DevicePlan:
    """The plan for a model with batches of these shapes."""
    config, free = model.config, free_bytes(device)
    negatives = sample_size(model) or model.sizes[0]
    dtype = config.precision
    if dtype == "auto":
        is_faster = negatives > _LARGE_CATALOGUE and has_fast_bfloat16(device)
        dtype = "bfloat16" if is_faster else "float32"
    # Half is left for validation and for what the estimates below miss.
    budget = _CPU_BYTES if free is None else free // 2
    logits = _CPU_BLOCK_LOGITS if free is None else min(_ACCELERATOR_BLOCK_LOGITS, budget // 256)
    blocking = Blocking(max(logits // shapes[0].scored, 64), kept_bytes=budget // 2, dtype=dtype)
    if free is None and model.sizes[0] > _LARGE_CATALOGUE:
        return DevicePlan(blocking, 1)  # One such fold keeps the cores busy; more spill the cache.

    targets = max(shape.scored for shape in shapes)
    slots = max(shape.rows * shape.row_length for shape in shapes)
    table_rows = sum(model.sizes) + model.sizes[0] + 16 * config.width * config.layers
    weight_floats = 5 * table_rows * config.width  # Weights, two moments, the gradient and a copy.
    activation_floats = 40 * slots * config.width * config.layers
    block_floats = 3 * targets * min(blocking.items, negatives)
    kept_bytes = min(4 * targets * negatives, blocking.kept_bytes)
    fold_bytes = 4 * (weight_floats + activation_floats + block_floats) + kept_bytes
    return DevicePlan(blocking, min(max(budget // fold_bytes, 1), FOLDS))
