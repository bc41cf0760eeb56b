"""Block sizes, precision and how many folds run together, from the device and its memory."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from jaxtrip.core.devices import bfloat16_pays, free_bytes
from jaxtrip.core.softmax import Blocking
from jaxtrip.trips.batching import Shape
from jaxtrip.trips.config import FOLDS
from jaxtrip.trips.loss import sample_size
from jaxtrip.trips.model import TripModel

_CPU_BLOCK_LOGITS, _ACCELERATOR_BLOCK_LOGITS = 1 << 20, 1 << 24
_CPU_BYTES = 1 << 30
_LARGE_CATALOGUE = 4096
"""Below this the decoder is a small part of a step."""


@dataclasses.dataclass(frozen=True)
class Plan:
    blocking: Blocking
    folds_per_device: int


def plan_for(model: TripModel, shapes: Sequence[Shape], device: Any) -> Plan:
    config, free = model.config, free_bytes(device)
    rivals = sample_size(model) or model.sizes[0]
    dtype = config.precision
    if dtype == "auto":
        dtype = "bfloat16" if rivals > _LARGE_CATALOGUE and bfloat16_pays(device) else "float32"
    # Half is left for validation and for what the estimates below miss.
    budget = _CPU_BYTES if free is None else free // 2
    logits = _CPU_BLOCK_LOGITS if free is None else min(_ACCELERATOR_BLOCK_LOGITS, budget // 256)
    targets = max(shape.scored for shape in shapes)
    blocking = Blocking(max(logits // shapes[0].scored, 64), kept_bytes=budget // 2, dtype=dtype)
    if free is None and model.sizes[0] > _LARGE_CATALOGUE:
        return Plan(blocking, 1)  # One such fold keeps the cores busy; more only spill the cache.

    slots = max(shape.rows * shape.row_length for shape in shapes)
    table_rows = sum(model.sizes) + model.sizes[0] + 16 * config.width * config.layers
    floats = (
        5 * table_rows * config.width  # Weights, two moments, the gradient and a copy.
        + 40 * slots * config.width * config.layers
        + 3 * targets * min(blocking.items, rivals)
    )
    per_fold = 4 * floats + min(4 * targets * rivals, blocking.kept_bytes)
    return Plan(blocking, min(max(budget // per_fold, 1), FOLDS))
