"""Do time and memory grow linearly, and does one bot session slow the rest? Generated data.

The model is small, so that its arithmetic hides nothing else. Each size runs in a fresh process.
Times are processor seconds, and memory is the peak up to the end of that stage.
"""

import contextlib
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import jax
import pandas as pd
from absl import flags

import jaxtrip
from experiments import command_line
from experiments.benchmarks.processes import in_fresh_process, peak_gigabytes
from jaxtrip.data.stays import read_stays
from jaxtrip.hotels import ALS, BPR, Concepts, HotelWorld, Queries, Types, fit
from jaxtrip.trips.inference.decoder import FoldModel
from jaxtrip.trips.inference.scoring import Scorer
from jaxtrip.trips.inputs.dataset import EncodedStays, load_dataset
from jaxtrip.trips.inputs.encoding import encode
from jaxtrip.trips.inputs.prefixes import open_prefixes
from jaxtrip.trips.model.weights import Weights
from jaxtrip.trips.training.crossval import CrossValidator

FLAGS = flags.FLAGS
CONFIG = jaxtrip.Config(softmax="sampled", width=32, layers=1, negatives=512)
BOT_STAYS = 10_000
FEW_STAYS = 2_000_000
"""Below this, compilation is a large part of the first epoch, so a second is timed too."""
HOTEL_METHODS = {
    "als": (ALS, "clicks"),
    "bpr": (BPR, "clicks"),
    "types": (Types, "inquiries"),
    "concepts": (Concepts, "reviews"),
    "queries": (Queries, "searches"),
}
"""Each one's config, and the table of a `HotelWorld` that it learns from."""
Figures = dict[str, float]


@contextlib.contextmanager
def measuring(stage: str, figures: Figures) -> Iterator[None]:
    """Adds the block's processor seconds, and the peak memory at its end, to `figures`."""
    started = time.process_time()
    yield
    figures[f"{stage}, s"] = time.process_time() - started
    figures[f"{stage}, GB"] = peak_gigabytes()


def write_trips(folder: Path, copies: int, has_bot: bool) -> None:
    """Writes copies of the same trips under new ids, and perhaps one very long trip.

    The catalogue stays the challenge's, because ranking takes time for each trip and each city.
    """
    world, days = jaxtrip.generate(1), pd.date_range("1990-01-01", periods=BOT_STAYS + 1)
    bot = world.train[:BOT_STAYS].assign(utrip_id="bot", checkin=days[:-1], checkout=days[1:])
    for name, stays in (("train", world.train), ("test", world.test)):
        marked = stays.assign(utrip_id="#" + stays["utrip_id"])
        header, rows = marked.to_csv(index=False).split("\n", 1)
        with (folder / f"{name}.csv").open("w") as file:
            file.write(f"{header}\n")
            for copy in range(copies):
                file.write(rows.replace("#", f"{copy}-"))
            if has_bot:
                file.write(bot[stays.columns].to_csv(index=False, header=False))


def measure_trips(folder: Path) -> Figures:
    """Measures reading, training and prediction on what `write_trips` wrote."""
    figures: Figures = {}
    with measuring("reading", figures):
        dataset = load_dataset(folder / "train.csv", CONFIG)
    validator = CrossValidator(dataset, CONFIG, 1, jax.local_devices())
    validator.start([0])
    with measuring("an epoch", figures):
        (state,) = validator.run_epoch(1, lambda steps: None)
    if len(dataset.stays) < FEW_STAYS:
        with measuring("the next", figures):
            validator.run_epoch(2, lambda steps: None)
    scorer = Scorer([FoldModel(validator.model, Weights(state.params, dataset.counts(0)))])
    with measuring("prediction", figures):
        stays = read_stays(folder / "test.csv")
        codes = encode(dataset.features, stays, dataset.vocabularies)
        scorer.rank(EncodedStays({dataset.features: codes}), open_prefixes(stays), k=4)
    return {"stays": len(dataset.stays), "cities": dataset.sizes[0] - 1} | figures


def measure_hotels(method: str, size: int) -> Figures:
    """Measures two epochs of one hotel method."""
    world = HotelWorld(markets=20 * size, sessions=20_000 * size)
    config_type, table_name = HOTEL_METHODS[method]
    table = getattr(world, table_name)
    catalog = None if method == "queries" else world.catalog
    figures: Figures = {"rows": len(table)}
    with measuring("fit", figures):
        fit(table, config_type(epochs=2), catalog=catalog)
    return figures


def measure_part(part: str) -> pd.DataFrame:
    """The table for one entry of --only."""
    if part == "hotels":
        runs = [(method, size) for method in HOTEL_METHODS for size in (1, 10)]
        return pd.DataFrame({run: in_fresh_process(measure_hotels, *run) for run in runs}).T
    has_bot = part == "bot"
    with tempfile.TemporaryDirectory() as folder:
        in_fresh_process(write_trips, Path(folder), 1 if has_bot else int(part), has_bot)
        return pd.DataFrame({part: in_fresh_process(measure_trips, Path(folder))}).T


def main() -> None:
    """Prints each part's table as soon as it is measured."""
    for part in FLAGS.only:
        print(measure_part(part).round(2).to_string(), flush=True)


if __name__ == "__main__":
    flags.DEFINE_list(
        "only", "1,bot,10,hotels", "What to run: multiples of the challenge's size, bot or hotels."
    )
    command_line.run(main)
