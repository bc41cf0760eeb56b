"""Types, concepts and queries on real data, each beside simple baselines."""

import common
import hotel_common as shared
import numpy as np
import pandas as pd
from scipy.stats import rankdata

from jaxtrip import hotels
from jaxtrip.core.metrics import MISS
from jaxtrip.core.names import fold
from jaxtrip.hotels import concepts as towers
from jaxtrip.hotels.fitting import read_rules

ASPECTS = {
    "cleanliness": "clean",
    "location": "good location",
    "value": "good value",
    "rooms": "good rooms",
    "service": "friendly staff",
    "checkin": "easy check-in",
    "business": "wifi",
}


def types(arguments):
    """The latest fifth of the inquiries, each ranked among all listings from its guest's past."""
    log = pd.read_csv(arguments.data / "airbnb_dublin_inquiries/contacts.tsv.gz", sep="\t")
    log = log.sort_values("ts_contact_at", ignore_index=True)
    log = log[: len(log) * 4 // 5] if arguments.validation else log
    train, test = log[: len(log) * 4 // 5].copy(), log[len(log) * 4 // 5 :]
    answers = ["ts_reply_at", "ts_accepted_at", "ts_booking_at"]
    # What was not settled when the test begins is not known either.
    train[answers] = train[answers].where(train[answers].fillna("") < test["ts_contact_at"].min())
    is_booked = test["ts_booking_at"].notna()
    is_rejected = test["ts_reply_at"].notna() & test["ts_accepted_at"].isna()
    test = test[(is_booked | is_rejected) & test["id_listing"].isin(train["id_listing"])]
    past = (
        test[["id_guest", "ts_contact_at"]]
        .reset_index()
        .merge(log, on="id_guest", suffixes=("_now", ""))
    )
    past = past[past["ts_contact_at"] < past["ts_contact_at_now"]].set_index("index")
    requests = test.assign(id_listing=None, **dict.fromkeys(answers))
    events = pd.concat([past[log.columns], requests]).assign(id_guest=lambda own: own.index)
    listings = np.sort(train["id_listing"].unique())
    candidates = pd.MultiIndex.from_product([test.index, listings], names=["session_id", "item_id"])
    wanted = pd.MultiIndex.from_arrays([test.index, test["id_listing"]])
    ranks = {}
    for name, weight in (("types", hotels.Types().rejection_weight), ("no rejections", 0)):
        model = hotels.fit(train, hotels.Types(rejection_weight=weight))
        ranked = model.rank(events, candidates.to_frame(index=False))
        ranks[name] = ranked.set_index(["session_id", "item_id"])["rank"][wanted].to_numpy()
    for name, own in (("most inquired", train), ("most booked", train.dropna(subset=answers[2]))):
        counts = own["id_listing"].value_counts().reindex(listings, fill_value=0)
        ranks[name] = counts.rank(method="first", ascending=False)[test["id_listing"]].to_numpy()
    print(f"{len(listings):,} listings")
    for outcome, rows in (("booked", is_booked), ("rejecting", is_rejected)):
        own = pd.DataFrame(ranks)[rows[test.index].to_numpy()]
        change = own.sub(own["no rejections"], axis=0)
        means = {"mean_rank": own.mean(), "rank_margin": 1.96 * change.sem()}
        shared.publish(
            arguments, f"types_{outcome}", dict(own.items()), "no rejections", 50, **means
        )


def concepts(arguments):
    folder, kept = arguments.data / "tripadvisor", arguments.output / "mentions.parquet"
    if not kept.exists():
        tagged = towers.read(
            folder / "texts.parquet", hotels.EventColumns(), read_rules("concepts")
        )
        arguments.output.mkdir(parents=True, exist_ok=True)
        tagged.frame.dropna().astype({"item": "int"})[["item", "concept", "sentiment"]].to_parquet(
            kept
        )
    mentions = pd.read_parquet(kept).rename(columns={"item": "hotel"})
    stays, _, catalog = shared.tripadvisor(arguments)
    source = hotels.fit(stays, "hotel2vec", catalog=catalog)

    def scores(rows, **more):
        model = hotels.fit(rows, "concepts", **more)
        embedding, ids = model.fitted.model.embedding, model.hotels()["item_id"].astype(int)
        table = towers.fits(embedding, np.arange(len(ids)) + 1, np.arange(1, len(embedding.terms)))
        return pd.DataFrame(table, ids, embedding.terms.values)

    # A fifth of the (hotel, concept) pairs lose all their mentions. The praised ones are sought.
    train, test = shared.split(
        mentions.assign(pair=mentions.groupby(["hotel", "concept"]).ngroup()),
        "pair",
        arguments.validation,
    )
    net = test.groupby(["hotel", "concept"])["sentiment"].sum()
    sought = net[(net > 0) & net.index.isin(train["hotel"], level=0)].index
    known = pd.crosstab(train["hotel"], train["concept"]) > 0
    frequency = train[train["sentiment"] > 0].groupby("concept")["hotel"].nunique()
    tables = {
        "concepts": scores(train),
        "from hotel2vec": scores(train, align_to=source),
        "concept frequency": known * 0 + frequency,
    }
    ranks = {
        name: own.loc[known.index]
        .mask(known)
        .rank(axis=1, method="max", ascending=False)
        .stack()[sought]
        .to_numpy()
        for name, own in tables.items()
    }
    shared.publish(arguments, "concepts_withheld", ranks, "concept frequency", k=3)

    ratings = pd.read_parquet(folder / "ratings.parquet")
    ratings = ratings[
        ~ratings["review_id"].isin(pd.read_parquet(folder / "texts.parquet")["review_id"])
    ]
    means = ratings[["overall", *ASPECTS]].where(lambda own: own > 0).groupby(ratings["hotel_id"])
    means = means.mean().where(means.count() >= 10)
    net = mentions.pivot_table("sentiment", "hotel", "concept", "sum", 0)
    tables = {
        "concepts": scores(mentions),
        "tagger's net share": net.div(mentions["hotel"].value_counts(), axis=0),
    }
    rows = {}
    for aspect, concept in ASPECTS.items():
        rows[aspect] = {}
        for name, own in tables.items():
            frame = means[["overall", aspect]].join(own[concept].rename("score")).dropna()
            precision = np.linalg.inv(np.corrcoef(rankdata(frame, axis=0).T))
            rows[aspect][name] = -precision[1, 2] / np.sqrt(precision[1, 1] * precision[2, 2])
        rows[aspect] |= {"hotels": len(frame), "margin": 1.96 / np.sqrt(len(frame) - 4)}
    print("Rank correlation with other guests' aspect ratings, given their overall rating")
    common.publish(arguments.output, "concepts_aspects", pd.DataFrame(rows).T)


def queries(arguments):
    """Each search for a place new to its user, from the earlier searches and some letters."""
    log = pd.read_parquet(arguments.data / "trivago_sessions_100k/events.parquet")
    log = log[log["action_type"].str.match("search for (destination|poi)|filter")]
    train, test = shared.split(log.drop(columns="impressions"), "user_id", arguments.validation)
    model = hotels.fit(train, "queries")
    places = model.hotels().sort_values("sessions", ascending=False, kind="stable")["item_id"]
    folded, asked = places.map(fold), []
    for _, own in test.sort_values(["timestamp", "step"]).groupby("user_id"):
        names = own["reference"].tolist()
        is_place = (own["action_type"] != "filter selection").tolist()
        asked += [
            (tuple(names[:n]), name)
            for n, name in enumerate(names)
            if n and is_place[n] and name not in names[:n]
        ]
    share = pd.Series([name for _, name in asked]).isin(places).mean()
    print(f"{share:.0%} of the places sought are in train")

    def rank(found, name):
        found = list(found[:100])
        return found.index(name) + 1 if name in found else MISS

    for letters in (0, 1, 3):
        ranks = {"queries": [], "prefix matching": [], "popularity": []}
        for earlier, name in asked:
            typed, new = name[:letters], ~places.isin(earlier)
            found = model.complete(typed, 100 + len(earlier), earlier)["place"]
            ranks["queries"].append(rank(found[~found.isin(earlier)], name))
            ranks["prefix matching"].append(
                rank(places[new & folded.str.startswith(fold(typed))], name)
            )
            ranks["popularity"].append(rank(places[new], name))
        ranks = {name: np.array(own) for name, own in ranks.items()}
        shared.publish(arguments, f"queries_{letters}_letters", ranks, "prefix matching")


if __name__ == "__main__":
    shared.run_parts(__doc__, types, concepts, queries)
