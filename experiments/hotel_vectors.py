"""Do Airbnb's and Expedia's additions pay on real data? Ablations, cold start and alignment."""

import hotel_common as shared
import numpy as np
import pandas as pd

from jaxtrip import hotels
from jaxtrip.core.metrics import MISS

ADDITIONS = {
    "listing2vec": {},
    "no market negatives": {"market_negatives": 0, "negatives": 12},
    "no booked context": {"booked_context": False},
    "bookings count five times": {"booked_weight": 5},
    "no popularity prior": {"popularity": 0},
}


def ablation(arguments):
    for name, (train, test, *_) in {
        "cities": shared.cities(arguments),
        "rio": shared.rio(arguments),
    }.items():
        configs = {own: hotels.Listing2Vec(ranker=False, **more) for own, more in ADDITIONS.items()}
        configs["item2vec"] = hotels.Item2Vec(ranker=False)
        reports = {own: hotels.fit(train, config).evaluate(test) for own, config in configs.items()}
        ranks = reports["listing2vec"].ranks | {own: r.ranks["model"] for own, r in reports.items()}
        del ranks["model"]
        shared.publish(arguments, f"ablation_{name}", ranks, "listing2vec")


def enriched(arguments):
    train, test, catalog = shared.rio(arguments)
    methods = {
        "clicks only": hotels.Listing2Vec(ranker=False),
        "hotel2vec": hotels.Hotel2Vec(ranker=False),
    }
    reports = {
        name: hotels.fit(train, own, catalog=catalog).evaluate(test)
        for name, own in methods.items()
    }
    ranks = {name: own.ranks["model"] for name, own in reports.items()}
    ranks["popularity"] = reports["hotel2vec"].ranks["popularity"]
    is_warm = ranks["popularity"] != MISS
    is_warm &= ranks["clicks only"] != MISS
    shared.publish(arguments, "warm", {n: own[is_warm] for n, own in ranks.items()}, "clicks only")

    # Each fifth of the hotels in turn loses its clicks, and is ranked among its own.
    asked, found = shared.questions(test, "session_id", "item_id", "timestamp"), {}
    for part in range(5):
        cold = catalog["item_id"].sample(frac=1, random_state=0)[part::5]
        own = [(n, q) for n, q in enumerate(asked) if q[-1] in set(cold)]
        events = pd.DataFrame(
            [(n, step, hotel) for n, q in own for step, hotel in enumerate(q[:-1])],
            columns=["session_id", "step", "item_id"],
        )
        candidates = pd.DataFrame(
            [(n, hotel) for n, q in own for hotel in cold if hotel not in q[:-1]],
            columns=["session_id", "item_id"],
        )
        answers = pd.DataFrame([(n, q[-1]) for n, q in own], columns=["session_id", "item_id"])
        for name, config in methods.items():
            model = hotels.fit(train[~train["item_id"].isin(cold)], config, catalog=catalog)
            found.setdefault(name, []).extend(answers.merge(model.rank(events, candidates))["rank"])
        amenities = catalog.set_index("item_id")["properties"].str.count(r"\|")
        by_size = candidates["item_id"].map(amenities).groupby(candidates["session_id"])
        listed = candidates.assign(rank=by_size.rank(method="first", ascending=False))
        found.setdefault("most amenities", []).extend(answers.merge(listed)["rank"])
    shared.publish(
        arguments, "withheld", {n: np.array(own) for n, own in found.items()}, "clicks only"
    )


def coverage(arguments):
    folder = arguments.data / "inside_airbnb_singapore"
    for method in ("listing2vec", "hotel2vec"):
        model = hotels.fit(folder / "reviews.csv.gz", method, catalog=folder / "listings.csv.gz")
        print(f"cold start, {method}:", model.hotels()["origin"].value_counts().to_dict(), "\n")


def alignment(arguments):
    """A constructed split: a fifth of the sessions are the small brand, and the rest the source."""
    train, test = shared.cities(arguments)
    large, small = shared.split(train, "session_id", False)
    source, alone = hotels.fit(large), hotels.fit(small)
    aligned, theirs = hotels.fit(small, align_to=source), source.vectors()
    both = alone.vectors().index.intersection(theirs.index)
    mapping = np.linalg.lstsq(alone.vectors().loc[both], theirs.loc[both])[0]
    spaces = {
        "no alignment": alone.vectors(),
        "linear map": alone.vectors() @ mapping,
        "aligned": aligned.vectors(),
    }
    test = test.astype({"item_id": "str"})
    markets = (
        pd.concat([train.astype({"item_id": "str"}), test]).groupby("item_id")["market"].first()
    )
    counts = large["item_id"].astype("str").value_counts()[theirs.index]
    asked = shared.questions(test, "session_id", "item_id", "step")
    asked = [[*given, last] for *q, last in asked if (given := [own for own in q if own in both])]
    keys = source.fitted.model.embedding.contexts[source.fitted.model.embedding.origin > 0]
    keys, prior = pd.DataFrame(keys, theirs.index), 0.75 * np.log(counts)
    across = {
        name: shared.peer_ranks(
            asked,
            counts,
            markets,
            lambda known, offered, own=own: (
                keys.loc[offered] @ own.loc[known].mean() + prior[offered]
            ).to_numpy(),
        )
        for name, own in spaces.items()
    }
    across["popularity"] = shared.peer_ranks(
        asked, counts, markets, lambda _, own: np.zeros(len(own))
    )
    shared.publish(arguments, "small_brand_vectors_in_the_source_space", across, "no alignment")
    within = {"no alignment": alone.evaluate(test).ranks, "aligned": aligned.evaluate(test).ranks}
    ranks = {name: own["model"] for name, own in within.items()}
    ranks["popularity"] = within["aligned"]["popularity"]
    shared.publish(arguments, "within_the_small_brand", ranks, "no alignment")


def live(arguments):
    train, test, catalog = shared.rio(arguments)
    report = hotels.fit(train, catalog=catalog).evaluate(test)
    print(report.booked_ranks.round(2), "\n")
    now = report.bookings.query("clicks_before == 0").drop(columns="clicks_before")
    shared.publish(
        arguments, "live", {n: own.to_numpy() for n, own in now.items()}, "order_shown", k=1
    )


if __name__ == "__main__":
    shared.run_parts(__doc__, ablation, enriched, coverage, alignment, live)
