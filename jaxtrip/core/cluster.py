"""Several processes, usually on several machines, running one command."""

import contextlib
import dataclasses
import re
from collections.abc import Iterator

import jax
from jax._src.distributed import global_state

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.progress import log


@dataclasses.dataclass(frozen=True)
class Cluster:
    """Give all three, or none for JAX to read them from Slurm or Open MPI."""

    coordinator: str | None = None
    processes: int | None = None
    process: int | None = None

    def __post_init__(self) -> None:
        if dataclasses.astuple(self) == (None, None, None):
            return
        if self.coordinator is None or self.processes is None or self.process is None:
            raise JaxtripError("coordinator, processes and process go together")
        if not re.fullmatch(r"\S+:\d{1,5}", self.coordinator):
            raise JaxtripError(f"coordinator must be HOST:PORT, not {self.coordinator!r}")
        if not 0 <= self.process < self.processes:
            raise JaxtripError(f"process must be from 0 to processes - 1, not {self.process}")


@contextlib.contextmanager
def meeting(cluster: Cluster | None) -> Iterator[tuple[int, int]]:
    """Yields this process's number and their count. No process leaves before all are done.

    Folds exchange nothing, so the connection ends with the block. Left open, JAX would answer a
    peer's death by aborting, perhaps in the middle of a save.
    """
    if cluster is None:
        yield 0, 1
        return
    log.info("waiting for the other processes")
    try:
        jax.distributed.initialize(
            cluster.coordinator,
            cluster.processes,
            cluster.process,
            coordinator_bind_address=cluster.coordinator,
        )
    except (ValueError, RuntimeError) as error:
        raise JaxtripError(f"cannot join the other processes: {error}") from error
    try:
        yield global_state.process_id, global_state.num_processes
    finally:
        jax.distributed.shutdown()
        # No public call forgets the cluster, and devices started later would claim to be in it.
        global_state.process_id, global_state.num_processes = 0, 1
