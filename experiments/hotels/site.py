"""A booking site's jobs: the nightly fit, and carousels and users' lists beside implicit's."""

import resource
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from absl import flags
from scipy.sparse import csr_matrix

from experiments import command_line, results
from experiments.hotels.datasets import RealData, Split
from jaxtrip import hotels
from jaxtrip.core.progress import warnings_only
from jaxtrip.core.runs.devices import compilation_cache

FLAGS = flags.FLAGS
K = 10


def timed(work: Callable[..., object], *arguments: object, **keywords: object) -> tuple:
    """Its result and its seconds."""
    started = time.perf_counter()
    return work(*arguments, **keywords), time.perf_counter() - started


def nightly(real: RealData, output: Path) -> None:
    """Yesterday lacks a hundredth of the sessions. Times include reading a frame."""
    log = (world := hotels.HotelWorld(20, 500, sessions=60_000)).clicks
    log = log[["session_id", "timestamp", "item_id", "market"]]
    is_test = log["session_id"].isin(log["session_id"].unique()[:3000])
    generated = Split(log[~is_test], log[is_test], world.catalog)
    rows = {}
    for name, (train, test, catalog) in {
        "countries": real.countries(),
        "generated": generated,
    }.items():
        sessions = train["session_id"].unique()
        old = train[train["session_id"].isin(sessions[: len(sessions) * 99 // 100])]
        for method in ("best", "listing2vec", "als", "bpr", *["hotel2vec"] * (catalog is not None)):
            given = {"catalog": catalog if method == "hotel2vec" else None}
            yesterday = hotels.fit(old, method, **given)
            fresh, fresh_seconds = timed(hotels.fit, train, method, **given)
            tonight, seconds = timed(hotels.fit, train, init_from=yesterday, **given)
            rows[name, method] = {
                "cosine": _median_cosine(yesterday, tonight),
                "hit@10": tonight.evaluate(test).scores["model"].accuracy,
                "of a fresh fit": fresh.evaluate(test).scores["model"].accuracy,
                "seconds": seconds,
                "fresh seconds": fresh_seconds,
            }
    results.publish(output, "nightly", pd.DataFrame(rows).T, decimals=3)


def _median_cosine(old: hotels.HotelRecommender, new: hotels.HotelRecommender) -> float:
    a, b = old.vectors().align(new.vectors(), join="inner", axis=0)
    return ((a * b).sum(axis=1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)).median()


def lists(real: RealData, output: Path) -> None:
    """With the same vectors, and without markets, which implicit lacks. The best of three runs."""
    world = hotels.HotelWorld(markets=50, hotels_per_market=1000, sessions=100_000)
    logs = {
        "countries": real.countries().train.rename(columns={"session_id": "user_id"}),
        "generated": world.clicks,
    }
    rows = {}
    for name, log in logs.items():
        log = log[["user_id", "item_id"]].drop_duplicates()
        model = hotels.fit(log, hotels.ALS(width=64, epochs=2))
        jobs = {
            "ours": {
                "similar": lambda m=model: m.similar_all(K, wide=True),
                "by_user": lambda m=model, t=log: m.recommend(t, K, by_user=True),
                "users": lambda m=model, t=log: m.recommend(users=t["user_id"].unique(), k=K),
            },
            "implicit": _jobs_of_implicit(model, log),
        }
        for job in jobs["ours"]:
            rows[name, job] = {
                who: min(timed(of[job])[1] for _ in range(3)) for who, of in jobs.items()
            } | {"hotels": len(model.vectors()), "users": log["user_id"].nunique()}
    results.publish(output, "lists", pd.DataFrame(rows).T)


def _jobs_of_implicit(model: hotels.HotelRecommender, log: pd.DataFrame) -> dict[str, Callable]:
    """It is given its matrix ready made, and answers in row numbers."""
    import threadpoolctl
    from implicit.cpu.als import AlternatingLeastSquares

    items, users = model.vectors(), model.vectors(terms=True)
    cells = [
        t.index.get_indexer(log[n].astype(str)) for n, t in (("user_id", users), ("item_id", items))
    ]
    seen, everyone = csr_matrix((np.ones(len(log), np.float32), cells)), np.arange(len(users))
    with threadpoolctl.threadpool_limits(1, "blas"):  # It warns otherwise.
        peer = AlternatingLeastSquares(items.shape[1])
    peer.item_factors, peer.user_factors = (
        np.array(t, np.float32, order="C") for t in (items, users)
    )
    return {
        "similar": lambda: peer.similar_items(np.arange(len(items)), K + 1),
        "by_user": lambda: peer.recommend(everyone, seen, K, recalculate_user=True),
        "users": lambda: peer.recommend(everyone, seen, K),
    }


def million(real: RealData, output: Path) -> None:
    """Carousels for a million generated hotels in 200 markets."""
    generator, ids = np.random.default_rng(0), np.arange(1_000_000)
    log = pd.DataFrame(
        {
            "user_id": ids // 4,
            "item_id": generator.permutation(ids.reshape(200, -1), axis=1).ravel(),
        }
    )
    model = hotels.fit(log.assign(market=ids // 5000), hotels.ALS(width=64, epochs=1))
    found, seconds = timed(model.similar_all, K, wide=True)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    figures = {"hotels": len(found), "seconds": seconds, "peak GB of the process": peak}
    results.publish(output, "million", pd.DataFrame([figures]))


PARTS = {part.__name__: part for part in (million, nightly, lists)}


@compilation_cache()
def main() -> None:
    """Runs the parts that --only names."""
    for name in FLAGS.only:
        with warnings_only():
            PARTS[name](RealData(Path(FLAGS.data), FLAGS.validation), Path(FLAGS.output))


if __name__ == "__main__":
    command_line.define_hotel_flags()
    command_line.define_only(PARTS, "parts")
    command_line.run(main)
