"""What the speed benchmarks race. Each contender yields a `Turn` of work whenever it is asked.

The first turn warms up: it is where compilation happens. Each contender imports its framework
itself, so that no process holds the other's memory.
"""

import itertools
import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jaxtrip import Config
from jaxtrip.core.numerics.sampling import Proposal
from jaxtrip.trips.inputs.dataset import Dataset
from jaxtrip.trips.inputs.features import ITEM

FOLD = 0
PAPER_BATCH_SIZE = 256


class Turn(NamedTuple):
    """How many targets were trained on, and how long that took."""

    targets: float
    seconds: float


def jaxtrip_turns(dataset: Dataset, config: Config, folds: int = 1) -> Iterator[Turn]:
    """The trainer's dispatches, in the trainer's order, making the batches as it goes."""
    import jax

    from jaxtrip.core.runs.accelerators import is_accelerator
    from jaxtrip.trips.training.crossval import CrossValidator

    started = time.perf_counter()
    validator = CrossValidator(dataset, config, folds, jax.local_devices()[:1])
    validator.start(range(validator.grid.size))
    yield Turn(0, time.perf_counter() - started)
    if is_accelerator():  # There a whole epoch takes a second or two.
        lengths = map(validator.batcher.training_lengths, range(validator.grid.size))
        targets = sum(int(of_fold.sum()) for of_fold in lengths)
        for epoch in itertools.count(1):
            started = time.perf_counter()
            validator.run_epoch(epoch, lambda steps: None)
            yield Turn(targets, time.perf_counter() - started)
    epochs = (validator.batcher.epoch(FOLD, epoch) for epoch in itertools.count(1))
    stacks = itertools.chain.from_iterable(epochs)
    while True:
        started, targets = time.perf_counter(), 0
        for batch, count in itertools.islice(stacks, len(validator.batcher.shapes)):
            validator.dispatch(validator.grid.stack([batch]), count)
            targets += int(batch.is_scored[:count].sum())
        validator.wait(epoch=1)
        yield Turn(targets, time.perf_counter() - started)


def pytorch_turns(
    dataset: Dataset, tuned: bool = False, negatives: int = 0, batches_per_turn: int = 16
) -> Iterator[Turn]:
    """The paper's recipe. `tuned` adds bfloat16, fused AdamW and a compiled decoder.

    On a GPU it also replays each whole step as a CUDA graph, and a turn is an epoch. With
    `negatives`, the softmax is over as many cities, drawn and weighted as jaxtrip does.
    """
    import torch

    from .torch_reference import PaperModel, exact_loss, graphed, pad_trips, sampled_loss

    device = "cuda" if torch.cuda.is_available() else "cpu"
    has_graphs = tuned and device == "cuda"
    starts, lengths = dataset.stays.starts, dataset.stays.lengths
    trained = np.flatnonzero(dataset.folds != FOLD)
    by_length = trained[np.argsort(lengths[trained], kind="stable")]
    batches = [
        pad_trips(dataset.codes, starts[trips], lengths[trips]).to(device)
        for trips in np.split(by_length, range(PAPER_BATCH_SIZE, len(by_length), PAPER_BATCH_SIZE))
    ]
    sizes = list(dataset.sizes)
    if has_graphs:
        sizes[0] += -sizes[0] % 128  # Whole tiles, for the tensor cores.
    model = PaperModel(sizes).to(device)
    cities = model.tables["item"]
    cities.sparse = bool(negatives) and not has_graphs  # A graph cannot hold a sparse update.
    dense = [p for p in model.parameters() if not (cities.sparse and p is cities.weight)]
    fused = True if tuned else None  # False would also turn off PyTorch's default fast path.
    adamw = torch.optim.AdamW(dense, 1e-3, weight_decay=0.01, fused=fused, capturable=has_graphs)
    optimisers = (
        [adamw, torch.optim.SparseAdam([cities.weight], 1e-3)] if cities.sparse else [adamw]
    )
    loss_of = sampled_loss if negatives else exact_loss
    if tuned:
        loss_of = torch.compile(loss_of, dynamic=True)
    if negatives:
        edges = Proposal.of_counts(dataset.counts(FOLD)[ITEM], negatives).edges
        edges, spacing = torch.tensor(edges.astype(np.int64), device=device), 2**31 // negatives

    def decode(states: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        if not negatives:
            return loss_of(states, targets, cities.weight)
        offset = torch.randint(spacing, (), device=device)
        points = torch.arange(negatives, device=device) * spacing + offset
        items = torch.searchsorted(edges, points, right=True).clamp(max=len(edges) - 1) - 1
        weights = spacing / (edges[items + 1] - edges[items]).clamp(min=1)
        return loss_of(states, targets, cities(torch.cat([items, targets])), items, weights)

    # On a CPU, the exact model was faster with its recurrence left in float32.
    rounds_states = tuned and (device != "cpu" or negatives > 0)

    def step(stays: torch.Tensor) -> torch.Tensor:
        with torch.autocast(device, torch.bfloat16, enabled=rounds_states):
            states = model.states(stays).flatten(0, 1)
        with torch.autocast(device, torch.bfloat16, enabled=tuned):
            loss = decode(states, stays[1:, :, 0].flatten())
        model.zero_grad()
        loss.backward()
        for optimiser in optimisers:
            optimiser.step()
        return loss.detach()

    run = graphed(step) if has_graphs else step
    # Each turn takes an even spread of the sorted batches, so it has an epoch's mix of lengths.
    stride = max(len(batches) // batches_per_turn, 1) if device == "cpu" else 1
    for offset in itertools.cycle(np.random.default_rng(0).permutation(stride)):
        chosen = batches[offset::stride]
        started = time.perf_counter()
        for stays in chosen:
            loss = run(stays)
        assert loss.isfinite()  # It waits for the device.
        seconds = time.perf_counter() - started
        yield Turn(sum(int((stays[1:, :, 0] > 0).sum()) for stays in chosen), seconds)


def floor_turns(dataset: Dataset, width: int = 128) -> Iterator[Turn]:
    """The targets in a second if the decoder's three float32 products were all the work.

    The products run at the better of XLA's rates for a square shape and for the decoder's.
    """
    import jax

    repeats, cities = 10, dataset.sizes[0]
    multiply = jax.jit(lambda left, right: jax.numpy.matmul(left, right, precision="highest"))
    shapes = [(2048, 2048, 2048), (1024, cities, width)]
    pairs = [(jax.numpy.ones((m, k)), jax.numpy.ones((k, n))) for m, k, n in shapes]
    multiplications_per_target = 3 * cities * width
    while True:
        rates = []
        for left, right in pairs:
            started = time.perf_counter()
            jax.block_until_ready([multiply(left, right) for _ in range(repeats)])
            seconds = time.perf_counter() - started
            rates.append(repeats * left.size * right.shape[1] / seconds)
        yield Turn(max(rates) / multiplications_per_target, 1.0)
