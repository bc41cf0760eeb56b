"""ALS and BPR beside the `implicit` library, and Agoda's claim for same-city negatives."""

import time

import hotel_common as shared
import implicit
import numpy as np
import pandas as pd
import threadpoolctl
from scipy.sparse import csr_matrix

from jaxtrip import hotels
from jaxtrip.hotels import als
from jaxtrip.hotels.fitting import fit

OURS = {
    "als": hotels.ALS(),
    "bpr": hotels.BPR(),
    "bpr, global negatives": hotels.BPR(same_market=False),
}
DEFAULT = hotels.ALS()
PEERS = {
    "implicit als, its defaults": lambda _: implicit.als.AlternatingLeastSquares(random_state=0),
    "implicit als, our settings": lambda matrix: implicit.als.AlternatingLeastSquares(
        DEFAULT.width,
        als.penalty(DEFAULT, matrix),
        1 + DEFAULT.confidence,
        iterations=DEFAULT.epochs,
        random_state=0,
    ),
    "implicit bpr": lambda _: implicit.bpr.BayesianPersonalizedRanking(random_state=0),
}


def peer(make, train, asked, markets, owner, item):
    """Its own `recommend` and fold-in. Its BPR has no fold-in, so gets the hotels' mean vector."""
    train = train.drop_duplicates([owner, item])
    (rows, _), (columns, ids) = pd.factorize(train[owner]), pd.factorize(train[item])
    matrix = csr_matrix((np.ones(len(rows), "f"), (rows, columns)))
    model, started = make(matrix), time.perf_counter()
    model.fit(matrix, show_progress=False)
    seconds = time.perf_counter() - started

    def score(known, offered):
        given, rivals = ids.get_indexer(known), ids.get_indexer(offered)
        if "Bayesian" in type(model).__name__:
            user = np.append(model.item_factors[given, :-1].mean(axis=0), 1)
            return model.item_factors[rivals] @ user
        row = csr_matrix((np.ones(len(given), "f"), (0 * given, given)), shape=(1, len(ids)))
        found, scores = model.recommend(0, row, len(rivals), recalculate_user=True, items=rivals)
        return pd.Series(scores, found)[rivals].to_numpy()

    return seconds, shared.peer_ranks(
        asked, train[item].value_counts().sort_index(), markets, score
    )


def compare(arguments, name, train, test, catalog, columns):
    owner, item, _ = columns
    listed = (
        pd.concat([train, test]) if catalog is None else catalog.rename(columns={"city": "market"})
    )
    markets, ranks, seconds = listed.groupby(item)["market"].first(), {}, {}
    for label, config in OURS.items():
        started = time.perf_counter()
        model = fit(train, config, catalog=catalog)
        seconds[label], report = time.perf_counter() - started, model.evaluate(test)
        ranks[label] = report.ranks["model"]
    ranks |= {own: report.ranks[own] for own in ("popularity", "cooccurrence")}
    asked = shared.questions(test, *columns)
    with threadpoolctl.threadpool_limits(1, "blas"):
        for label, make in PEERS.items():
            seconds[label], ranks[label] = peer(make, train, asked, markets, owner, item)
    shared.publish(arguments, f"factors_{name}", ranks, "als", seconds=pd.Series(seconds))
    own = {label: ranks[label] for label in ("bpr, global negatives", "bpr")}
    shared.publish(arguments, f"negatives_{name}", own, "bpr, global negatives")


def main():
    arguments = shared.parser(__doc__).parse_args()
    compare(arguments, "cities", *shared.cities(arguments), None, ("session_id", "item_id", "step"))
    train, test, catalog = shared.tripadvisor(arguments)
    # Stays of one day have no order of their own, and both sides must be asked the same.
    test = (
        test.sort_values("date", kind="stable").assign(step=range(len(test))).drop(columns="date")
    )
    compare(arguments, "tripadvisor", train, test, catalog, ("user_id", "hotel_id", "step"))


if __name__ == "__main__":
    main()
