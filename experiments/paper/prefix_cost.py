"""Is many-to-many linear in a trip's length, where training on each prefix is quadratic?

The data's items are cut into trips of one length at a time, and both ways learn the same targets.
"""

import json
import time
from pathlib import Path

import jax
import numpy as np
import pandas as pd
from absl import flags

import jaxtrip
from experiments import command_line, results
from jaxtrip.core.numerics.sparse import ragged_indices
from jaxtrip.core.runs.devices import compilation_cache
from jaxtrip.data import challenge
from jaxtrip.data.stays import read_stays
from jaxtrip.trips.inputs.dataset import load_dataset
from jaxtrip.trips.training.crossval import CrossValidator

FLAGS = flags.FLAGS
MOVES = (2, 4, 8, 16, 32, 64)
TARGETS = 8192
TARGETS_PER_STEP = 256
TRAINED_SHARE = 0.9
"""A fold holds the other trips out."""


def as_log(trips: np.ndarray, lengths: np.ndarray) -> pd.DataFrame:
    """A session for each of the [trip, stay] items' prefixes that have these `lengths` in moves."""
    sessions, steps = ragged_indices(np.tile(lengths + 1, len(trips)))
    items = trips[sessions // len(lengths), steps]
    return pd.DataFrame({"session_id": sessions, "step": steps, "item_id": items})


def seconds_per_trip(items: np.ndarray, moves: int, by_prefix: bool) -> float:
    """The processor time of an epoch after the one that compiles, for each trip trained on."""
    trips = np.resize(items, (TARGETS // moves, moves + 1))
    if by_prefix:
        log = as_log(trips, np.arange(1, moves + 1))
        config = jaxtrip.Config(mode="many_to_one", batch_size=TARGETS_PER_STEP)
    else:
        log = as_log(trips, np.array([moves]))
        config = jaxtrip.Config(mode="many_to_many", batch_size=TARGETS_PER_STEP // moves)
    validator = CrossValidator(load_dataset(log, config), config, 1, jax.local_devices())
    validator.start([0])
    validator.run_epoch(1, lambda steps: None)
    started = time.process_time()
    validator.run_epoch(2, lambda steps: None)
    return (time.process_time() - started) / (TRAINED_SHARE * len(trips))


@compilation_cache()
def main() -> None:
    """Times both ways at each length. Each length's times are kept, so the script resumes."""
    stays = read_stays(challenge.file_or_part(Path(FLAGS.data), challenge.TRAIN))
    items, output = stays.items.dropna().to_numpy(), Path(FLAGS.output)
    output.mkdir(parents=True, exist_ok=True)
    milliseconds = {}
    for moves in MOVES:
        file = output / f"prefix_cost-{moves}.json"
        if not file.exists():
            whole = seconds_per_trip(items, moves, by_prefix=False)
            by_prefix = seconds_per_trip(items, moves, by_prefix=True)
            file.write_text(json.dumps([1e3 * whole, 1e3 * by_prefix]))
        milliseconds[moves] = json.loads(file.read_text())

    table = pd.DataFrame(milliseconds, ["many-to-many", "each prefix"]).T.rename_axis("moves")
    axes = table.plot(loglog=True, marker="o", ylabel="processor ms per trip", figsize=(6, 3.5))
    axes.set_xticks(MOVES, MOVES)
    axes.minorticks_off()
    axes.figure.set_layout_engine("constrained")
    table.loc["last exponent"] = np.log2(table.iloc[-1] / table.iloc[-2])
    results.publish(output, "prefix_cost", table, axes.figure)


if __name__ == "__main__":
    command_line.define_data_and_output()
    command_line.run(main)
