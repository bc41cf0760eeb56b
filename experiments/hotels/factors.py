"""ALS and BPR beside the `implicit` library, and Agoda's claim for same-city negatives."""

import time
from pathlib import Path

import numpy as np
import pandas as pd
import threadpoolctl
from absl import flags
from implicit.als import AlternatingLeastSquares
from implicit.bpr import BayesianPersonalizedRanking
from scipy.sparse import csr_matrix

from experiments import command_line
from experiments.hotels import comparison, internals, protocol
from experiments.hotels.datasets import RealData, Split
from experiments.hotels.protocol import HotelIds, ScoreFunction
from jaxtrip.core.runs.devices import compilation_cache
from jaxtrip.hotels import ALS, BPR, fit

FLAGS = flags.FLAGS
GLOBAL_NEGATIVES = "bpr, global negatives"
PEER_BPR = "implicit bpr"
OURS = {"als": ALS(), "bpr": BPR(), GLOBAL_NEGATIVES: BPR(same_market=False)}


def make_peers(ours: ALS, counts: csr_matrix) -> dict[str, object]:
    """implicit's models, unfitted. Our penalty depends on the [session, hotel] `counts`."""
    return {
        "implicit als, its defaults": AlternatingLeastSquares(random_state=0),
        "implicit als, our settings": AlternatingLeastSquares(
            factors=ours.width,
            regularization=internals.als_penalty(ours, counts),
            alpha=1 + ours.confidence,
            iterations=ours.epochs,
            random_state=0,
        ),
        PEER_BPR: BayesianPersonalizedRanking(random_state=0),
    }


def score_function(model: object, ids: pd.Index, has_fold_in: bool) -> ScoreFunction:
    """Scores a new session with a fitted model of implicit's, whose columns are these `ids`."""

    def by_fold_in(known: HotelIds, candidates: HotelIds) -> np.ndarray:
        clicked, columns = ids.get_indexer(known), ids.get_indexer(candidates)
        places = np.zeros_like(clicked), clicked
        row = csr_matrix((np.ones(len(clicked), np.float32), places), shape=(1, len(ids)))
        found, scores = model.recommend(0, row, len(columns), recalculate_user=True, items=columns)
        return pd.Series(scores, found)[columns].to_numpy()

    def by_mean_vector(known: HotelIds, candidates: HotelIds) -> np.ndarray:
        # The last factor is the hotel's bias, for which a user has 1.
        user = np.append(model.item_factors[ids.get_indexer(known), :-1].mean(axis=0), 1)
        return model.item_factors[ids.get_indexer(candidates)] @ user

    return by_fold_in if has_fold_in else by_mean_vector


def compare(name: str, data: Split, session: str, item: str, output: Path) -> None:
    """Fits ours and implicit's on one data set, whose columns of `session` and `item` are named."""
    ranks, told, seconds, configs = {}, {}, {}, {}
    for label, method in OURS.items():
        started = time.perf_counter()
        model = fit(data.train, method, catalog=data.catalog)
        seconds[label] = time.perf_counter() - started
        report, configs[label] = model.evaluate(data.test), model.config
        ranks[label], told[label] = report.ranks["model"], report.known_market_ranks["model"]
    for baseline in ("popularity", "cooccurrence", "random_walk"):
        ranks[baseline] = report.ranks[baseline]
        told[baseline] = report.known_market_ranks[baseline]

    if data.catalog is None:
        markets = pd.concat([data.train, data.test]).groupby(item)["market"].first()
    else:
        markets = data.catalog.groupby(item)["city"].first()
    scored = protocol.scored_sessions(data.test, session, item, "step")
    distinct = data.train.drop_duplicates([session, item])
    popularity = distinct[item].value_counts().sort_index()
    rows, _ = pd.factorize(distinct[session])
    columns, ids = pd.factorize(distinct[item])
    counts = csr_matrix((np.ones(len(rows), np.float32), (rows, columns)))
    with threadpoolctl.threadpool_limits(1, "blas"):  # As implicit advises.
        for label, peer in make_peers(configs["als"], counts).items():
            started = time.perf_counter()
            peer.fit(counts, show_progress=False)
            seconds[label] = time.perf_counter() - started
            score = score_function(peer, ids, has_fold_in=label != PEER_BPR)
            ranks[label] = protocol.peer_ranks(scored, popularity, markets, score)
            told[label] = protocol.peer_ranks(scored, popularity, markets, score, known_market=True)

    comparison.publish(output, f"factors_{name}", ranks, "als", seconds=pd.Series(seconds))
    if report.moved:
        comparison.publish(output, f"factors_{name}_known_market", told, "als")
    both_bprs = {label: ranks[label] for label in (GLOBAL_NEGATIVES, "bpr")}
    comparison.publish(output, f"negatives_{name}", both_bprs, GLOBAL_NEGATIVES)


@compilation_cache()
def main() -> None:
    """Compares them on trivago's sessions and on TripAdvisor's reviewers."""
    real, output = RealData(Path(FLAGS.data), FLAGS.validation), Path(FLAGS.output)
    compare("cities", real.cities(), "session_id", "item_id", output)
    reviews = real.tripadvisor()
    # Stays of one day get a random order here, so that both sides have the same targets.
    test = reviews.test.sample(frac=1, random_state=0).sort_values("date", kind="stable")
    test = test.assign(step=range(len(test))).drop(columns="date")
    compare("tripadvisor", reviews._replace(test=test), "user_id", "hotel_id", output)


if __name__ == "__main__":
    command_line.define_hotel_flags()
    command_line.run(main)
