"""Does a sampled step cost the same with 2 million items, and does exact top-k fit? Generated."""

import time
from collections.abc import Sequence

import jax
import numpy as np
from absl import flags

import jaxtrip
from experiments import command_line
from experiments.benchmarks import contenders
from experiments.benchmarks.processes import in_fresh_process, peak_gigabytes
from jaxtrip.trips.inference.decoder import FoldModel
from jaxtrip.trips.inference.scoring import Scorer
from jaxtrip.trips.inputs.dataset import Dataset, EncodedStays, load_dataset
from jaxtrip.trips.inputs.features import ITEM, PAPER_FEATURES
from jaxtrip.trips.inputs.prefixes import Prefixes
from jaxtrip.trips.model.extensions import build_model
from jaxtrip.trips.model.weights import Weights, init_params

FLAGS = flags.FLAGS
K = 20
ITEMS_AT_SCALE_1 = 900_000
"""Somewhat fewer than the stays generated at scale 1, so that every item can occur."""


def dataset_of(items: int, most_items: int) -> Dataset:
    """The same trips for every size: each item occurs, and the other stays follow Zipf's law."""
    frame = jaxtrip.generate(most_items / ITEMS_AT_SCALE_1).train
    rng = np.random.default_rng(0)
    popular = (items ** rng.random(len(frame) - items)).astype(int)
    frame["city_id"] = rng.permutation(np.append(np.arange(1, items + 1), popular))
    return load_dataset(frame, jaxtrip.Config())


def targets_per_second(sizes: Sequence[int], turns: int = 4) -> np.ndarray:
    """The speed of sampled training with each size of catalogue. The sizes take turns."""
    config = jaxtrip.Config(softmax="sampled")
    runners = [contenders.jaxtrip_turns(dataset_of(size, max(sizes)), config) for size in sizes]
    for runner in runners:
        next(runner)  # Compiles.
    measured = np.array([[next(runner) for runner in runners] for _ in range(turns)])
    targets, seconds = measured.sum(axis=0).T
    return targets / seconds


def time_top_k(items: int, trips: int = 1024) -> tuple[float, float]:
    """Seconds per trip, and gigabytes beyond the item table. The weights are random."""
    rng, fields = np.random.default_rng(0), PAPER_FEATURES.fields
    sizes = tuple(items if field.name == ITEM else 10 for field in fields)
    model = build_model(jaxtrip.Config(), PAPER_FEATURES, sizes)
    shapes = jax.eval_shape(lambda key: init_params(model, key), jax.random.key(0))
    gigabytes_before = peak_gigabytes()
    params = jax.tree.map(lambda x: rng.standard_normal(x.shape, np.float32), shapes)
    counts = {field.name: np.ones(len(params[field.name]), np.int32) for field in fields}
    # Each trip has three stays and the one to predict.
    codes = rng.integers(0, sizes, (4 * trips + 1, len(fields)), np.int32)
    first = np.arange(trips) * 4
    prefixes = Prefixes(first, lengths=np.full(trips, 3), following=first + 3)

    started = time.perf_counter()
    Scorer([FoldModel(model, Weights(params, counts))]).rank(
        EncodedStays({PAPER_FEATURES: codes}), prefixes, K
    )
    seconds = time.perf_counter() - started
    return seconds / trips, peak_gigabytes() - gigabytes_before - params[ITEM].nbytes / 1e9


def main() -> None:
    """Times top-k with the largest catalogue, and training with each."""
    sizes = [int(size) for size in FLAGS["items"].value]
    seconds, gigabytes = in_fresh_process(time_top_k, max(sizes))
    print(
        f"Exact top-{K} of {max(sizes):,} items: {seconds * 1e3:.1f} ms a trip, "
        f"{gigabytes:.2f} GB beyond the table"
    )
    for size, speed in zip(sizes, targets_per_second(sizes), strict=True):
        print(f"Sampled training with {size:,} items: {speed:,.0f} targets/s")


if __name__ == "__main__":
    flags.DEFINE_list("items", "40000,2000000", "The sizes of the catalogue.")
    command_line.run(main)
