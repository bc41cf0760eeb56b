"""Do time and memory grow linearly, and does one bot session slow the rest? Generated data.

The model is small, so that its arithmetic hides nothing else. Each size runs in a fresh process.
Times are processor seconds, and memory is the peak up to the end of that stage.
"""

import argparse
import concurrent.futures
import multiprocessing
import resource
import tempfile
import time
from pathlib import Path

import jax
import pandas as pd

import jaxtrip
from jaxtrip import hotels
from jaxtrip.data.stays import read_stays
from jaxtrip.hotels.config import method_named
from jaxtrip.hotels.fitting import fit
from jaxtrip.trips.crossval import CrossValidator
from jaxtrip.trips.dataset import load_dataset
from jaxtrip.trips.model import TripModel
from jaxtrip.trips.questions import next_stays
from jaxtrip.trips.scoring import Member, Scorer

CONFIG = jaxtrip.Config(softmax="sampled", width=32, layers=1, negatives=512)
TABLES = {"types": "inquiries", "concepts": "reviews", "queries": "searches"}


def apart(function, *arguments):
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        return fresh.submit(function, *arguments).result()


def timed(results, stage, function):
    started = time.process_time()
    value = function()
    results[f"{stage}, s"] = time.process_time() - started
    results[f"{stage}, GB"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return value


def write_trips(folder, copies, has_bot):
    """The catalogue stays the challenge's: ranking takes time for each trip and each city."""
    world, days = jaxtrip.generate(1), pd.date_range("1990-01-01", periods=10_001)
    bot = world.train[:10_000].assign(utrip_id="bot", checkin=days[:-1], checkout=days[1:])
    for name, own in (("train", world.train), ("test", world.test)):
        header, rows = own.assign(utrip_id="#" + own["utrip_id"]).to_csv(index=False).split("\n", 1)
        with (folder / f"{name}.csv").open("w") as file:
            file.write(f"{header}\n")
            file.writelines(rows.replace("#", f"{copy}-") for copy in range(copies))
            file.write(bot[own.columns][: 10_000 * has_bot].to_csv(index=False, header=False))


def trips(folder):
    results = {}
    dataset = timed(results, "reading", lambda: load_dataset(folder / "train.csv", CONFIG))
    validator = CrossValidator(dataset, CONFIG, 1, jax.local_devices())
    validator.start([0])
    (state,) = timed(results, "an epoch", lambda: validator.run_epoch(1, lambda steps: None))
    if len(dataset.stays) < 2_000_000:  # Where compilation is a large part of the first.
        timed(results, "the next", lambda: validator.run_epoch(2, lambda steps: None))
    weights = {"params": state.params, "counts": dataset.counts(0)}
    scorer = Scorer([Member(TripModel(CONFIG, dataset.features, dataset.sizes), weights)])

    def predict():
        stays = read_stays(folder / "test.csv")
        codes = dataset.features.encode(stays, dataset.vocabularies)
        scorer.rank({dataset.features: codes}, next_stays(stays), 4)

    timed(results, "prediction", predict)
    return {"stays": len(dataset.stays), "cities": dataset.sizes[0] - 1} | results


def one_method(method, size):
    world, results = hotels.HotelWorld(markets=20 * size, sessions=20_000 * size), {}
    table = getattr(world, TABLES.get(method, "clicks"))
    catalog = None if method == "queries" else world.catalog
    timed(results, "fit", lambda: fit(table, method_named(method, epochs=2), catalog=catalog))
    return {"rows": len(table)} | results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", nargs="+", default=["1", "bot", "10", "hotels"], help="sizes, bot or hotels"
    )
    for part in parser.parse_args().only:
        if part == "hotels":
            runs = [(own, size) for own in ("als", "bpr", *TABLES) for size in (1, 10)]
            rows = {own: apart(one_method, *own) for own in runs}
        else:
            with tempfile.TemporaryDirectory() as folder:
                apart(write_trips, Path(folder), 1 if part == "bot" else int(part), part == "bot")
                rows = {part: apart(trips, Path(folder))}
        print(pd.DataFrame(rows).T.round(2).to_string(), flush=True)


if __name__ == "__main__":
    main()
