"""Runs one function for many folds: `vmap` within a device, `pmap` across devices.

With several devices to each fold, they split its batches instead.
"""

import contextlib
import dataclasses
import functools
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
import platformdirs
from jaxtyping import PyTree

from jaxtrip.core.numerics.plan import BATCH_AXIS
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
    """Places folds on devices. Every mapped array has the leading axes [place, fold].

    A place is one device, or the `split` devices that share a fold's batches.
    """

    devices: tuple[jax.Device, ...]
    per_device: int
    split: int = 1

    @classmethod
    def for_folds(
        cls, count: int, devices: Sequence[jax.Device], max_per_device: int
    ) -> "FoldGrid":
        """The smallest grid that trains `count` folds in the fewest rounds, and soonest."""
        if (split := len(devices) // count) > 1:
            return cls(tuple(devices[: count * split]), 1, split)
        rounds = math.ceil(count / (len(devices) * max_per_device))
        per_round = math.ceil(count / rounds)
        per_device = math.ceil(per_round / len(devices))
        return cls(tuple(devices[: math.ceil(per_round / per_device)]), per_device)

    @property
    def size(self) -> int:
        """How many folds run at once."""
        return self._places * self.per_device

    def compile(
        self,
        function: Callable[..., PyTree],
        examples: tuple[PyTree, PyTree, PyTree],
        options: dict[str, Any],
    ) -> jax.stages.Compiled:
        """`function(state, per_fold, shared)` for the whole grid. It donates the state.

        The `examples` are one fold's arguments, of which only the shapes are read.
        """

        def single_fold(state: PyTree, per_fold: PyTree, shared: PyTree) -> PyTree:
            # On a CPU, a vmap over one fold makes a step a few percent slower.
            return _without_first_axis(lambda *own: function(*own, shared), state, per_fold)

        stacked = self._shapes(examples[:2], self._places, self.per_device)
        arguments = *stacked, self._shapes(examples[2], self._places)
        of_place = jax.vmap(function, (0, 0, None)) if self.per_device > 1 else single_fold
        of_place = without_tf32(of_place)
        if self.split == 1:
            mapped = jax.pmap(of_place, _AXIS, devices=self.devices, donate_argnums=0)
            return mapped.lower(*arguments).compile(options)
        # With its checks, `shard_map` would sum the gradients itself, besides the step's own sum.
        mesh, by_place = self._sharding.mesh, self._sharding.spec
        of_grid = jax.shard_map(
            functools.partial(_without_first_axis, of_place),
            mesh=mesh,
            in_specs=by_place,
            out_specs=by_place,
            check_vma=False,
        )
        sharded = jax.jit(of_grid, out_shardings=self._sharding, donate_argnums=0)
        return sharded.lower(*arguments).compile(options)

    def stack(self, trees: Sequence[PyTree]) -> PyTree:
        """Puts one tree per fold on the devices. Spare places repeat the last fold."""
        padded = list(trees) + [trees[-1]] * (self.size - len(trees))
        shape = (self._places, self.per_device)
        return self._put(
            jax.tree.map(lambda *xs: np.stack(xs).reshape(shape + np.shape(xs[0])), *padded)
        )

    def replicate(self, tree: PyTree) -> PyTree:
        """Puts a copy on each device."""
        copies = self._places
        return self._put(jax.tree.map(lambda x: np.broadcast_to(x, (copies, *np.shape(x))), tree))

    def unstack(self, tree: PyTree, count: int) -> list[PyTree]:
        """The first `count` folds' trees, each on a device, as copies that outlive a donation."""
        at_places = [
            jax.tree.map(lambda x, place=place: x.addressable_data(place * self.split), tree)
            for place in range(self._places)
        ]
        positions = (divmod(fold, self.per_device) for fold in range(count))
        return [_copy_of_fold(at_places[place], index) for place, index in positions]

    @property
    def _places(self) -> int:
        return len(self.devices) // self.split

    @functools.cached_property
    def _sharding(self) -> jax.NamedSharding:
        devices, axes = np.array(self.devices), [_AXIS]
        if self.split > 1:
            devices, axes = devices.reshape(-1, self.split), [_AXIS, BATCH_AXIS]
        return jax.NamedSharding(jax.sharding.Mesh(devices, tuple(axes)), jax.P(_AXIS))

    def _shapes(self, tree: PyTree, *leading: int) -> PyTree:
        def of_leaf(leaf: Any) -> jax.ShapeDtypeStruct:
            shape, dtype = (*leading, *np.shape(leaf)), jax.dtypes.result_type(leaf)
            return jax.ShapeDtypeStruct(shape, dtype, sharding=self._sharding)

        return jax.tree.map(of_leaf, tree)

    def _put(self, tree: PyTree) -> PyTree:
        if self._sharding.is_fully_addressable:
            return jax.device_put(tree, self._sharding)
        # `device_put` would have the processes compare every array.
        return jax.make_array_from_process_local_data(self._sharding, tree)


def _without_first_axis(function: Callable[..., PyTree], *arguments: PyTree) -> PyTree:
    return jax.tree.map(lambda x: x[None], function(*jax.tree.map(lambda x: x[0], arguments)))


@jax.jit
def _copy_of_fold(at_place: PyTree, index: int) -> PyTree:
    return jax.tree.map(lambda x: x[0, index], at_place)
