"""How a training step does its arithmetic. That changes its speed and memory, and its rounding."""

import dataclasses
from typing import Literal, get_args

from jaxtrip.core.numerics.products import Precision

BATCH_AXIS = "batch"
"""Of the mesh, along which the devices that train one model split its batches."""
DecoderMethod = Literal["blocks", "whole", "fused"]


@dataclasses.dataclass(frozen=True)
class Plan:
    """The defaults suit a CPU, and run anywhere."""

    dtype: Precision = "float32"
    """What the products' operands are rounded to. Sums are always float32."""
    decoder: DecoderMethod = "blocks"
    """The logits are made in blocks that stay in cache, all at once, or within one GPU kernel."""
    block_items: int = 1024
    """The most items in a block, unless queries skip very many."""
    kept_bytes: int = 512 << 20
    """Blocks' exponentials up to this size are kept for the backward pass; more are recomputed."""
    for_accelerator: bool = False
    """The embeddings' gradients avoid atomic sums, and no loop's length depends on data."""
    is_unrolled: bool = False
    """For a long run: short recurrences have no loop, and a dispatch takes many steps."""

    def __post_init__(self) -> None:
        is_known = self.dtype in get_args(Precision) and self.decoder in get_args(DecoderMethod)
        if not is_known or self.block_items < 1 or self.kept_bytes < 0:
            raise ValueError(f"{self} cannot be followed")


PLAIN = Plan()
