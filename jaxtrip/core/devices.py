"""Runs one function for many folds: `vmap` within a device, `pmap` across devices."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import PyTree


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
        over_folds = jax.vmap(function, in_axes=(0, 0, None))
        return jax.pmap(over_folds, devices=self.devices, donate_argnums=0)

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
        mesh = jax.sharding.Mesh(np.array(self.devices), "device")
        return jax.device_put(tree, jax.NamedSharding(mesh, jax.P("device")))
