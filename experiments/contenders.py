"""What the speed benchmarks race. Each contender yields (targets, seconds), turn after turn.

The first turn warms up: it is where compilation happens.
"""

import itertools
import resource
import sys
import time

import numpy as np

FOLD = 0


def peak_gigabytes():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (1e9 if sys.platform == "darwin" else 1e9 / 1024)


def jaxtrip_turns(dataset, config):
    """The trainer's own dispatches, in its own order, making the batches as it goes."""
    import jax

    from jaxtrip.trips.crossval import CrossValidator

    validator = CrossValidator(dataset, config, 1, jax.local_devices()[:1])
    epochs = (validator.batcher.epoch(FOLD, epoch) for epoch in itertools.count(1))
    stacks = itertools.chain.from_iterable(epochs)
    validator.start([FOLD])
    shapes = {batch.current.shape: batch for batch, _ in validator.batcher.epoch(FOLD, 0)}
    started = time.perf_counter()
    for batch in shapes.values():
        validator.dispatch([batch], 0)
    validator.wait(epoch=1)
    yield 0, time.perf_counter() - started
    while True:
        started, targets = time.perf_counter(), 0
        for batch, count in itertools.islice(stacks, len(shapes)):
            validator.dispatch([batch], count)
            targets += int((batch.scored[:count] >= 0).sum())
        validator.wait(epoch=1)
        yield targets, time.perf_counter() - started


def pytorch_turns(dataset, tuned=False, batches_per_turn=8):
    """The paper's recipe. `tuned` adds bfloat16, fused AdamW and a compiled decoder."""
    import torch
    from torch_reference import PaperModel, pad_trips

    device = "cuda" if torch.cuda.is_available() else "cpu"
    trips = np.flatnonzero(dataset.folds != FOLD)
    trips = trips[np.argsort(dataset.stays.lengths[trips], kind="stable")]
    batches = [
        pad_trips(dataset.codes, dataset.stays.starts[own], dataset.stays.lengths[own]).to(device)
        for own in np.split(trips, range(256, len(trips), 256))
    ]
    model = PaperModel(dataset.sizes).to(device)
    optimiser = torch.optim.AdamW(model.parameters(), 1e-3, weight_decay=0.01, fused=tuned or None)

    def decode(states, targets):
        return torch.nn.functional.cross_entropy(model.decoder(states), targets, ignore_index=0)

    if tuned:
        decode = torch.compile(decode, dynamic=True, mode="reduce-overhead")
    # Each turn takes an even spread of the sorted batches, so it has an epoch's mix of lengths.
    stride = max(len(batches) // batches_per_turn, 1)
    for offset in itertools.cycle(np.random.default_rng(0).permutation(stride)):
        chosen = batches[offset::stride]
        started = time.perf_counter()
        for stays in chosen:
            with torch.autocast(device, torch.bfloat16, enabled=tuned):
                loss = decode(model.states(stays).flatten(0, 1), stays[1:, :, 0].flatten())
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        loss.item()
        seconds = time.perf_counter() - started
        yield sum(int((stays[1:, :, 0] > 0).sum()) for stays in chosen), seconds


def floor_turns(dataset, width=128):
    """The targets that the decoder's three float32 products alone allow, at XLA's best rate."""
    import jax

    multiply = jax.jit(lambda left, right: left @ right)
    shapes = [(2048, 2048, 2048), (1024, dataset.sizes[0], width)]
    pairs = [(jax.numpy.ones((m, k)), jax.numpy.ones((k, n))) for m, k, n in shapes]
    while True:
        rates = []
        for left, right in pairs:
            started = time.perf_counter()
            jax.block_until_ready([multiply(left, right) for _ in range(10)])
            rates.append(10 * left.size * right.shape[1] / (time.perf_counter() - started))
        yield max(rates) / (3 * dataset.sizes[0] * width), 1.0
