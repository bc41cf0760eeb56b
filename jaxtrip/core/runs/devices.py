"""Runs one function for many folds: `vmap` within a device, `pmap` across devices."""

import contextlib
import dataclasses
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
import platformdirs
from jaxtyping import PyTree

from jaxtrip.core.numerics.repeatable import REPEATABLE, without_tf32
from jaxtrip.core.runs.accelerators import is_accelerator

_AXIS = "device"
"""pmap and its inputs share this name. Otherwise its outputs would make it compile again."""


@contextlib.contextmanager
def compilation_cache() -> Iterator[None]:
    """Keeps compiled programs between commands, unless JAX has been given a cache already.

    Whoever can write to that cache can run code, so it is in the user's cache folder and never in
    a workdir. JAX keeps the setting after the block, so this is for programs, not for the library.
    """
    if jax.config.values["jax_compilation_cache_dir"] is None:
        folder = platformdirs.user_cache_path("jaxtrip") / "compiled"
        with contextlib.suppress(OSError):  # Without a writable home, each command compiles anew.
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            jax.config.update("jax_compilation_cache_dir", str(folder))
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
    with warnings.catch_warnings():
        # An entry that a kill or a full disk cut short is simply compiled again.
        warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
        yield


def compiler_options(device: jax.Device, is_brief: bool = False) -> dict[str, Any]:
    """For a training step. A GPU is to overlap the small kernels that do not depend on each other.

    On a CPU, XLA would use only half of AVX-512's width.
    LLVM's higher levels of optimisation gain nothing. JAX 0.10 also has an older generator of code,
    which compiles in half the time and runs a tenth slower: that suits a program that `is_brief`.
    """
    if is_accelerator(device):
        return REPEATABLE | {"xla_gpu_command_buffer_scheduling_mode": "CONCURRENT"}
    if jax.config.values["jax_disable_most_optimizations"]:
        return {}
    options = {"xla_cpu_prefer_vector_width": 512, "xla_backend_optimization_level": 1}
    if is_brief and jax.__version_info__ < (0, 11):
        options["xla_cpu_use_fusion_emitters"] = False
    return options


@dataclasses.dataclass(frozen=True)
class FoldGrid:
    """Places folds on devices. Every mapped array has the leading axes [device, fold]."""

    devices: tuple[jax.Device, ...]
    per_device: int

    @classmethod
    def for_folds(
        cls, count: int, devices: Sequence[jax.Device], max_per_device: int
    ) -> "FoldGrid":
        """The smallest grid that trains `count` folds in the fewest rounds."""
        rounds = math.ceil(count / (len(devices) * max_per_device))
        per_round = math.ceil(count / rounds)
        per_device = math.ceil(per_round / len(devices))
        return cls(tuple(devices[: math.ceil(per_round / per_device)]), per_device)

    @property
    def size(self) -> int:
        """How many folds run at once."""
        return len(self.devices) * self.per_device

    def compile(
        self, function: Callable[..., PyTree], *arguments: PyTree, is_brief: bool
    ) -> jax.stages.Compiled:
        """`function(state, per_fold, shared)` for the whole grid. It donates the state.

        The `arguments` are examples, as `stack` and `replicate` place them.
        """

        def single_fold(state: PyTree, per_fold: PyTree, shared: PyTree) -> PyTree:
            # On a CPU, a vmap over one fold makes a step a few percent slower.
            state, per_fold = jax.tree.map(lambda x: x[0], (state, per_fold))
            return jax.tree.map(lambda x: x[None], function(state, per_fold, shared))

        over_folds = jax.vmap(function, (0, 0, None)) if self.per_device > 1 else single_fold
        mapped = jax.pmap(without_tf32(over_folds), _AXIS, devices=self.devices, donate_argnums=0)
        return mapped.lower(*arguments).compile(compiler_options(self.devices[0], is_brief))

    def stack(self, trees: Sequence[PyTree]) -> PyTree:
        """Puts one tree per fold on the devices. Spare places repeat the last fold."""
        padded = list(trees) + [trees[-1]] * (self.size - len(trees))
        shape = (len(self.devices), self.per_device)
        return self._put(
            jax.tree.map(lambda *xs: np.stack(xs).reshape(shape + np.shape(xs[0])), *padded)
        )

    def replicate(self, tree: PyTree) -> PyTree:
        """Puts a copy on each device."""
        copies = len(self.devices)
        return self._put(jax.tree.map(lambda x: np.broadcast_to(x, (copies, *np.shape(x))), tree))

    def unstack(self, tree: PyTree, count: int) -> list[PyTree]:
        """The first `count` folds' trees, each on its device, as copies that outlive a donation."""
        on_devices = [
            jax.tree.map(lambda x, index=index: x.addressable_data(index), tree)
            for index in range(len(self.devices))
        ]
        places = (divmod(fold, self.per_device) for fold in range(count))
        return [_copy_of_fold(on_devices[device], place) for device, place in places]

    def _put(self, tree: PyTree) -> PyTree:
        mesh = jax.sharding.Mesh(np.array(self.devices), _AXIS)
        return jax.device_put(tree, jax.NamedSharding(mesh, jax.P(_AXIS)))


@jax.jit
def _copy_of_fold(on_device: PyTree, place: int) -> PyTree:
    return jax.tree.map(lambda x: x[0, place], on_device)
