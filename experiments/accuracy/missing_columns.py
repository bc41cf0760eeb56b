"""What does a request lose by giving only its cities, and what does training for that cost?"""

from pathlib import Path

import pandas as pd
from absl import flags

import jaxtrip
from experiments import command_line, results
from jaxtrip.core.runs.devices import compilation_cache

FLAGS = flags.FLAGS
PARTS = 5


def hits(model: jaxtrip.Recommender, trips: pd.DataFrame) -> list[dict[str, bool]]:
    """For each trip, whether its last city is among the four of a request for the stays before."""
    rows = []
    for _, stays in trips.sort_values("checkin").groupby("utrip_id"):
        given, target = stays[:-1], stays["city_id"].iloc[-1]
        requests = {"every column": given, "cities only": given["city_id"].tolist()}
        if len(given):
            rows.append({name: target in model.next(r).items for name, r in requests.items()})
    return rows


@compilation_cache()
def main() -> None:
    """Scores each fifth of the trips by `best` from the others, with and without `missing_rate`."""
    stays, output, table = pd.read_csv(FLAGS.data, dtype=str), Path(FLAGS.output), {}
    parts = stays.groupby("utrip_id").ngroup() % PARTS
    for rate in (0, jaxtrip.Config.missing_rate):
        config, rows = jaxtrip.Config.preset("best", missing_rate=rate), []
        for part in range(PARTS):
            workdir = output / f"missing-{rate}-{part}"
            model = jaxtrip.train(stays[parts != part], config, refit=False, workdir=workdir)
            rows += hits(model, stays[parts == part])
        table[f"missing_rate {rate}"] = pd.DataFrame(rows).mean()
    results.publish(output, "missing_columns", pd.DataFrame(table).T, decimals=3)


if __name__ == "__main__":
    command_line.define_data_and_output("A CSV file of bookings.")
    command_line.run(main)
