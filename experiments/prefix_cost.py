"""Is many-to-many linear in a trip's length, where training on each prefix is quadratic?

The data's items are cut into trips of one length at a time, and both ways learn the same targets.
"""

import json
import time

import common
import jax
import numpy as np
import pandas as pd

import jaxtrip
from jaxtrip.core.sparse import spread
from jaxtrip.data import challenge
from jaxtrip.data.stays import read_stays
from jaxtrip.trips.crossval import CrossValidator
from jaxtrip.trips.dataset import load_dataset

MOVES, TARGETS = (2, 4, 8, 16, 32, 64), 8192


def seconds_per_trip(items, moves, by_prefix):
    count = TARGETS // moves
    trips = np.resize(items, (count, moves + 1))
    lengths = np.arange(1, moves + 1) if by_prefix else np.array([moves])
    sessions, steps = spread(np.tile(lengths + 1, count))
    log = pd.DataFrame(
        {"session_id": sessions, "step": steps, "item_id": trips[sessions // len(lengths), steps]}
    )
    # Both take 256 targets a step.
    mode, batch_size = ("many_to_one", 256) if by_prefix else ("many_to_many", 256 // moves)
    config = jaxtrip.Config(mode=mode, batch_size=batch_size)
    validator = CrossValidator(load_dataset(log, config), config, 1, jax.local_devices())
    validator.start([0])
    validator.run_epoch(1, lambda steps: None)
    started = time.process_time()
    validator.run_epoch(2, lambda steps: None)
    return (time.process_time() - started) / (0.9 * count)


def main():
    arguments = common.parser(__doc__).parse_args()
    items = read_stays(challenge.file_or_part(arguments.data, challenge.TRAIN)).items.dropna()
    arguments.output.mkdir(parents=True, exist_ok=True)
    rows = {}
    for moves in MOVES:
        kept = arguments.output / f"prefix_cost-{moves}.json"
        if not kept.exists():
            times = [1e3 * seconds_per_trip(items.to_numpy(), moves, way) for way in (False, True)]
            kept.write_text(json.dumps(times))
        rows[moves] = json.loads(kept.read_text())
    table = pd.DataFrame(rows, ["many-to-many", "each prefix"]).T.rename_axis("moves")
    axes = table.plot(loglog=True, marker="o", ylabel="processor ms per trip", figsize=(6, 3.5))
    axes.set_xticks(MOVES, MOVES)
    axes.minorticks_off()
    axes.figure.set_layout_engine("constrained")
    table.loc["last exponent"] = np.log2(table.iloc[-1] / table.iloc[-2])
    common.publish(arguments.output, "prefix_cost", table, axes.figure)


if __name__ == "__main__":
    main()
