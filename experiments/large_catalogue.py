"""Does a sampled step cost the same with 2 million items, and does exact top-k fit? Generated."""

import argparse
import concurrent.futures
import multiprocessing
import time

import contenders
import jax
import numpy as np

import jaxtrip
from jaxtrip.trips.dataset import load_dataset
from jaxtrip.trips.features import PAPER_FEATURES
from jaxtrip.trips.model import Steps, TripModel
from jaxtrip.trips.questions import Questions
from jaxtrip.trips.scoring import Member, Scorer


def dataset_of(items, largest):
    """The same trips for every size: each item occurs, and the other stays follow Zipf's law."""
    frame, rng = jaxtrip.generate(largest / 900_000).train, np.random.default_rng(0)
    popular = (items ** rng.random(len(frame) - items)).astype(int)
    frame["city_id"] = rng.permutation(np.append(np.arange(1, items + 1), popular))
    return load_dataset(frame, jaxtrip.Config())


def time_steps(sizes, turns=4):
    config = jaxtrip.Config(softmax="sampled")
    runners = [contenders.jaxtrip_turns(dataset_of(size, max(sizes)), config) for size in sizes]
    measured = np.array([[next(own) for own in runners] for _ in range(turns + 1)])[1:].sum(axis=0)
    return measured[:, 0] / measured[:, 1]


def time_top_k(items, trips=1024):
    """Random weights: the cost does not depend on them."""
    rng, fields = np.random.default_rng(0), PAPER_FEATURES.fields
    model = TripModel(jaxtrip.Config(), PAPER_FEATURES, (items, *[10] * (len(fields) - 1)))
    steps = Steps(np.zeros((1, 1, len(PAPER_FEATURES.inputs)), int), np.zeros((1, 1), int))
    shapes = jax.eval_shape(model.init, jax.random.key(0), steps)["params"]
    before = contenders.peak_gigabytes()
    params = jax.tree.map(lambda x: rng.standard_normal(x.shape, np.float32), shapes)
    counts = {field.name: np.ones(len(params[field.name]), np.int32) for field in fields}
    stays = rng.integers(0, model.sizes, (4 * trips + 1, len(fields)), np.int32)
    first = np.arange(trips) * 4
    started = time.perf_counter()
    scorer = Scorer([Member(model, {"params": params, "counts": counts})])
    scorer.rank({model.features: stays}, Questions(first, np.full(trips, 3), first + 3), k=20)
    beyond = contenders.peak_gigabytes() - before - params["item"].nbytes / 1e9
    return (time.perf_counter() - started) / trips, beyond


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, nargs="+", default=[40_000, 2_000_000])
    sizes = parser.parse_args().items
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        seconds, beyond = fresh.submit(time_top_k, max(sizes)).result()
    print(
        f"Exact top-20 of {max(sizes):,} items: {seconds * 1e3:.1f} ms a trip, "
        f"{beyond:.2f} GB beyond the table"
    )
    for size, speed in zip(sizes, time_steps(sizes), strict=True):
        print(f"Sampled training with {size:,} items: {speed:,.0f} targets/s")


if __name__ == "__main__":
    main()
