"""What the hotel experiments share: the real sets with their splits, and tables with intervals."""

import common
import numpy as np
import pandas as pd

from jaxtrip.core.metrics import MISS, reciprocal, wilson_interval

K = 10


def parser(question):
    own = common.parser(question, data="the folder that holds the real data sets")
    own.add_argument("--validation", action="store_true", help="score a part of train, not test")
    return own


def split(frame, column, validation):
    """A fifth of the `column`'s values are the test set, and another the validation set."""
    ids = pd.factorize(frame[column], sort=True)[0]
    part = np.random.default_rng(0).permutation(ids.max() + 1)[ids] % 5
    return (
        (frame[part > 1], frame[part == 1]) if validation else (frame[part > 0], frame[part == 0])
    )


def cities(arguments):
    train, test = (
        pd.read_csv(arguments.data / f"trivago_cities/{n}.csv.gz") for n in ("train", "test")
    )
    return split(train, "session_id", False) if arguments.validation else (train, test)


def rio(arguments):
    """Train, test and the catalogue. The answer's position is dropped, unread."""
    events = pd.read_csv(arguments.data / "trivago_rio/clickouts.csv.gz").drop(
        columns="pos_item_id"
    )
    catalog = pd.read_csv(arguments.data / "trivago_rio/item_metadata.csv.gz")
    return *split(events, "user_id", arguments.validation), catalog


def tripadvisor(arguments):
    """Named reviewers' stays, of whom a fifth are new to the model; and the catalogue."""
    ratings = pd.read_parquet(arguments.data / "tripadvisor/ratings.parquet")
    catalog = pd.read_parquet(arguments.data / "tripadvisor/hotels.parquet").dropna(subset="city")
    kept = (ratings["user_id"] >= 0) & ratings["hotel_id"].isin(catalog["hotel_id"])
    stays = ratings.loc[kept, ["user_id", "hotel_id", "date"]].dropna()
    return *split(stays, "user_id", arguments.validation), catalog


def table(ranks, reference, k=K):
    """Hit rate with its interval, MRR, and paired differences from one row with 95% margins."""
    rows = {}
    for name, own in ranks.items():
        hits, base = ((r != MISS) & (r <= k) for r in (own, ranks[reference]))
        rows[name] = {"targets": len(own), f"hit@{k}": hits.mean()}
        rows[name]["from"], rows[name]["to"] = wilson_interval(hits.sum(), len(own))
        rows[name]["mrr"] = reciprocal(own).mean()
        changes = 1.0 * hits - base, reciprocal(own) - reciprocal(ranks[reference])
        for measure, change in zip(("hit", "mrr"), changes, strict=True):
            rows[name][f"{measure}_change"] = change.mean()
            rows[name][f"{measure}_margin"] = 1.96 * change.std() / len(own) ** 0.5
    return pd.DataFrame(rows).T.astype({"targets": int})


def publish(arguments, name, ranks, reference, k=K, **more):
    print(f"{name}, against {reference}")
    common.publish(arguments.output, name, table(ranks, reference, k).assign(**more), decimals=3)


def questions(test, owner, item, order):
    """As `evaluate` asks them: each owner's distinct hotels, of which the last is the answer."""
    ordered = test.sort_values([owner, order], kind="stable").drop_duplicates([owner, item])
    by_owner = ordered.groupby(ordered[owner].astype("str"))[item].agg(list)
    return [own for own in by_owner if len(own) > 1]


def peer_ranks(asked, counts, markets, score):
    """The protocol of `evaluate` for any `score(known hotels, candidates)`, written apart."""
    by_count = counts.sort_values(ascending=False, kind="stable").index
    shelves = by_count.to_series().groupby(markets[by_count].to_numpy()).agg(list)
    ranks = []
    for *given, answer in asked:
        known = [hotel for hotel in given if hotel in counts.index]
        candidates = [own for own in shelves.get(markets[answer], []) if own not in known]
        if answer not in candidates:
            ranks.append(MISS)
            continue
        scores = score(known, candidates) if known else np.zeros(len(candidates))
        ranks.append(list(np.argsort(-scores, kind="stable")).index(candidates.index(answer)) + 1)
    return np.array(ranks)


def run_parts(question, *functions):
    """Runs each function, or those named by --only."""
    parts, own = {function.__name__: function for function in functions}, parser(question)
    own.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    arguments = own.parse_args()
    for name in arguments.only:
        parts[name](arguments)
