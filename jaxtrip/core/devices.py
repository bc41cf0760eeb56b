"""Runs one function for many folds: `vmap` within a device, `pmap` across devices."""

import contextlib
import dataclasses
import math
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
import platformdirs
from jaxtyping import PyTree

from jaxtrip.core.progress import log

_AXIS = "device"
"""One name for pmap and for what it is given, or its own outputs would compile it again."""


def cache_compilations() -> None:
    """Keeps compiled programs between commands, unless JAX has been given a cache already.

    Whoever can write to that cache can run code, so it is the user's own and never in a workdir.
    """
    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    # An entry that a kill or a full disk cut short is simply compiled again.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
    folder = platformdirs.user_cache_path("jaxtrip") / "compiled"
    with contextlib.suppress(OSError):  # Without a writable home, commands just compile each time.
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)


def mention_unused_gpu(driver: Path = Path("/dev/nvidiactl")) -> None:
    """Unless the CPU was asked for, by JAX_PLATFORMS."""
    if (
        driver.exists()
        and not jax.config.values["jax_platforms"]
        and jax.default_backend() == "cpu"
    ):
        log.warning(
            "This machine has an NVIDIA GPU, but JAX is running on the CPU. "
            'To use the GPU, run: pip install "jax[cuda12]"'
        )


def bfloat16_pays(device: Any) -> bool:
    """True only for the hardware on which it has been measured: AMD with AVX-512 BF16."""
    description = Path("/proc/cpuinfo")
    if device.platform != "cpu" or not description.exists():
        return False
    return {"AuthenticAMD", "avx512_bf16"} <= set(description.read_text().split())


def free_bytes(device: Any) -> int | None:
    """An accelerator's unused memory. A CPU does not report any."""
    stats = device.memory_stats()
    return stats["bytes_limit"] - stats["bytes_in_use"] if stats else None


@dataclasses.dataclass(frozen=True)
class Grid:
    """Places for `len(devices) * per_device` folds, the leading two axes of every mapped array."""

    devices: tuple[Any, ...]
    per_device: int

    @classmethod
    def for_folds(cls, count: int, devices: Sequence[Any], most_per_device: int) -> "Grid":
        """The smallest grid that does `count` folds in the fewest rounds."""
        rounds = math.ceil(count / (len(devices) * most_per_device))
        per_round = math.ceil(count / rounds)
        per_device = math.ceil(per_round / len(devices))
        return cls(tuple(devices[: math.ceil(per_round / per_device)]), per_device)

    @property
    def size(self) -> int:
        return len(self.devices) * self.per_device

    def map(self, function: Callable[..., PyTree]) -> Callable[..., PyTree]:
        """Maps `function(state, own, shared)`, donating the state."""

        def alone(state: PyTree, own: PyTree, shared: PyTree) -> PyTree:
            # On a CPU, a vmap of one makes a step a few percent slower.
            state, own = jax.tree.map(lambda x: x[0], (state, own))
            return jax.tree.map(lambda x: x[None], function(state, own, shared))

        over_folds = jax.vmap(function, in_axes=(0, 0, None)) if self.per_device > 1 else alone
        return jax.pmap(over_folds, _AXIS, devices=self.devices, donate_argnums=0)

    def stack(self, trees: Sequence[PyTree]) -> PyTree:
        """One tree per fold, onto the devices. Spare places repeat the last fold."""
        padded = [*trees, *[trees[-1]] * (self.size - len(trees))]
        shape = (len(self.devices), self.per_device)
        return self._put(
            jax.tree.map(lambda *xs: np.stack(xs).reshape(shape + np.shape(xs[0])), *padded)
        )

    def share(self, tree: PyTree) -> PyTree:
        """A copy on each device."""
        copies = len(self.devices)
        return self._put(jax.tree.map(lambda x: np.broadcast_to(x, (copies, *np.shape(x))), tree))

    def unstack(self, tree: PyTree, count: int) -> list[PyTree]:
        """The first `count` folds' trees, as NumPy copies that outlive a donation."""
        flat = jax.tree.map(lambda x: np.array(x).reshape(self.size, *x.shape[2:]), tree)
        return [jax.tree.map(lambda x, place=place: x[place, ...], flat) for place in range(count)]

    def _put(self, tree: PyTree) -> PyTree:
        mesh = jax.sharding.Mesh(np.array(self.devices), _AXIS)
        return jax.device_put(tree, jax.NamedSharding(mesh, jax.P(_AXIS)))
