"""How often is the real rest of a trip among the plans, beside Markov chains?

Each test trip is cut some stops before its end, and all those stops must be right, in order.
Repeats are allowed, since most itineraries come back the way they went.
"""

import time
from pathlib import Path

import numpy as np
import pandas as pd
from absl import flags

import jaxtrip
from experiments import command_line, results
from jaxtrip.core.numerics.metrics import paired_change
from jaxtrip.core.runs.devices import compilation_cache
from jaxtrip.core.vocabulary import Vocabulary
from jaxtrip.trips.inference.beam import Paths, beam_search

FLAGS = flags.FLAGS
K, WIDE_BEAM = 4, 256
CHAINS = {
    "Markov chain": [[-1]],
    "of second order": [[-1], [-2, -1]],
    "that also knows the origin": [[-1], [0, -1], [0, -2, -1]],
}
"""Each one's contexts, shortest first, as places in the trip so far."""
_PRIOR_TRIPS = 3
"""How many trips the next shorter context counts as."""
_Trip = tuple[int, ...]


class MarkovChain:
    """Successors are counted in each context, and smoothed by those of the shorter one."""

    def __init__(self, trips: list[_Trip], contexts: list[list[int]], items: int) -> None:
        self._contexts, self._items = contexts, items
        self._counts: dict[tuple[int, ...], np.ndarray] = {}
        for trip in trips:
            for length in range(1, len(trip)):
                for key in self._keys(trip[:length]):
                    self._counts.setdefault(key, np.zeros(items))[trip[length]] += 1

    def probabilities(self, trip: _Trip) -> np.ndarray:
        """Of each next item."""
        shares = np.append(0, np.full(self._items - 1, 1 / (self._items - 1)))
        for counts in filter(lambda c: c is not None, map(self._counts.get, self._keys(trip))):
            shares = (counts + _PRIOR_TRIPS * shares) / (counts.sum() + _PRIOR_TRIPS)
        return shares

    def plan(self, prefixes: list[_Trip], steps: int) -> Paths:
        """By the search that the model uses, with a beam of every item."""

        def expand(paths: Paths, count: int) -> tuple[np.ndarray, np.ndarray]:
            trips = ((*prefixes[n], *stops) for n, stops in zip(*paths[:2], strict=True))
            table = np.reshape([*map(self.probabilities, trips)], (-1, self._items))
            items = np.argsort(-table, axis=1)[:, :count]
            return items, np.take_along_axis(table, items, axis=1)

        return beam_search(expand, len(prefixes), steps, K, self._items)

    def _keys(self, trip: _Trip) -> list[tuple[int, ...]]:
        return [tuple(trip[n] if n >= -len(trip) else 0 for n in c) for c in self._contexts]


def as_trips(log: pd.DataFrame, items: Vocabulary) -> pd.Series:
    """Each session's codes, by its id."""
    log = log.sort_values(["session_id", "step"])
    return log.assign(code=items.encode(log["item_id"])).groupby("session_id")["code"].agg(tuple)


def planned(found: pd.DataFrame, items: Vocabulary) -> set[tuple[object, _Trip]]:
    """Each plan with its trip's id."""
    stops = zip(*(items.encode(column) for _, column in found.iloc[:, 2:-1].items()), strict=True)
    return set(zip(found["session_id"], stops, strict=True))


@compilation_cache()
def main() -> None:
    """Scores plans of two and three stops."""
    data, output = Path(FLAGS.data), Path(FLAGS.output)
    train, test = (pd.read_parquet(data / f"{name}.parquet") for name in ("train", "test"))
    model = jaxtrip.train(train, workdir=output / "run")
    items = model.vocabularies["item"]
    training_trips = as_trips(train, items).tolist()
    chains = {name: MarkovChain(training_trips, c, len(items)) for name, c in CHAINS.items()}
    columns, trips = {}, as_trips(test, items)
    for steps in (2, 3):
        chosen = trips[trips.map(len) > steps].sample(FLAGS.trips, random_state=0)
        log = test[test["session_id"].isin(chosen.index)].sort_values(["session_id", "step"])
        log = log[log.groupby("session_id").cumcount(ascending=False) >= steps]
        rests = [(id, trip[-steps:]) for id, trip in chosen.items()]
        started = time.perf_counter()
        plans = {"model": planned(model.plan(log, steps, K, repeats=True), items)}
        seconds = time.perf_counter() - started
        for name, chain in chains.items():
            paths = chain.plan([trip[:-steps] for trip in chosen], steps)
            plans[name] = set(zip(chosen.index[paths.trips], map(tuple, paths.items), strict=True))
        hits = {name: np.array([rest in found for rest in rests]) for name, found in plans.items()}
        column = {name: 100 * of_one.mean() for name, of_one in hits.items()}
        best = max(chains, key=column.get)
        change = 100 * np.array(paired_change(hits["model"], hits[best]))
        column |= dict(zip(["model less the best chain", "its margin"], change, strict=True))
        wide = planned(model.plan(log, steps, K, repeats=True, beam=WIDE_BEAM), items)
        column[f"plans also found by a beam of {WIDE_BEAM}"] = (
            100 * len(wide & plans["model"]) / len(wide)
        )
        columns[f"{steps} stops"] = column | {"trips a second": len(chosen) / seconds}
    results.publish(output, "plans", pd.DataFrame(columns), decimals=1)


if __name__ == "__main__":
    command_line.define_data_and_output("A folder with train.parquet and test.parquet.")
    flags.DEFINE_integer("trips", 3000, "How many test trips to draw.")
    command_line.run(main)
