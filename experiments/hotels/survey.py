"""Types, concepts and queries on real data, each beside simple baselines."""

from pathlib import Path

import numpy as np
import pandas as pd
from absl import flags
from scipy.stats import rankdata

from experiments import command_line, results
from experiments.hotels import comparison, internals
from experiments.hotels.datasets import RealData, split
from jaxtrip import hotels
from jaxtrip.core.numerics.metrics import MISS
from jaxtrip.core.runs.devices import compilation_cache
from jaxtrip.core.text import normalize_text

FLAGS = flags.FLAGS
CONTACTED = "ts_contact_at"
REPLIED, ACCEPTED, BOOKED = "ts_reply_at", "ts_accepted_at", "ts_booking_at"
OUTCOMES = [REPLIED, ACCEPTED, BOOKED]
CONCEPT_BY_ASPECT = {
    "cleanliness": "clean",
    "location": "good location",
    "value": "good value",
    "rooms": "good rooms",
    "service": "friendly staff",
    "checkin": "easy check-in",
    "business": "wifi",
}
FEWEST_RATINGS = 10
PLACES_LISTED = 100


def types(real: RealData, output: Path) -> None:
    """The latest fifth of the inquiries, each ranked among all listings from its guest's past."""
    log = pd.read_csv(real.folder / "airbnb_dublin_inquiries/contacts.tsv.gz", sep="\t")
    log = log.sort_values(CONTACTED, ignore_index=True)
    if real.validation:
        log = log[: len(log) * 4 // 5]
    train, test = log[: len(log) * 4 // 5].copy(), log[len(log) * 4 // 5 :]
    # What was not settled when the test begins is not known either.
    train[OUTCOMES] = train[OUTCOMES].where(train[OUTCOMES].fillna("") < test[CONTACTED].min())
    is_booked = test[BOOKED].notna()
    is_rejected = test[REPLIED].notna() & test[ACCEPTED].isna()
    test = test[(is_booked | is_rejected) & test["id_listing"].isin(train["id_listing"])]

    events, listings = _guest_histories(log, test), np.sort(train["id_listing"].unique())
    candidates = pd.MultiIndex.from_product([test.index, listings], names=["session_id", "item_id"])
    targets = pd.MultiIndex.from_arrays([test.index, test["id_listing"]])
    methods = {"types": hotels.Types(), "no rejections": hotels.Types(rejection_weight=0)}
    ranks = pd.DataFrame(index=test.index)
    for name, method in methods.items():
        ranked = hotels.fit(train, method).rank(events, candidates.to_frame(index=False))
        ranks[name] = ranked.set_index(["session_id", "item_id"])["rank"][targets].to_numpy()
    for name, counted in (("most inquired", train), ("most booked", train.dropna(subset=BOOKED))):
        counts = counted["id_listing"].value_counts().reindex(listings, fill_value=0)
        ranks[name] = counts.rank(method="first", ascending=False)[test["id_listing"]].to_numpy()

    print(f"{len(listings):,} listings")
    for outcome, has_outcome in (("booked", is_booked), ("rejecting", is_rejected)):
        chosen = ranks[has_outcome[test.index]]
        changes = chosen.sub(chosen["no rejections"], axis=0)
        comparison.publish(
            output,
            f"types_{outcome}",
            {name: column.to_numpy() for name, column in chosen.items()},
            "no rejections",
            k=50,
            mean_rank=chosen.mean(),
            rank_margin=results.Z_95 * changes.sem(),
        )


def _guest_histories(log: pd.DataFrame, test: pd.DataFrame) -> pd.DataFrame:
    """For each test inquiry, its guest's earlier ones and then itself without listing or outcome.

    Each history is under the inquiry's row number, in place of the guest's id.
    """
    inquiries = test[["id_guest", CONTACTED]].reset_index()
    of_guest = inquiries.merge(log, on="id_guest", suffixes=("_now", ""))
    earlier = of_guest[of_guest[CONTACTED] < of_guest[f"{CONTACTED}_now"]].set_index("index")
    requests = test.assign(id_listing=None, **dict.fromkeys(OUTCOMES))
    events = pd.concat([earlier[log.columns], requests])
    return events.assign(id_guest=events.index)


def concepts(real: RealData, output: Path) -> None:
    """Whether concepts find praise that was withheld, and agree with other guests' ratings."""
    folder, file = real.folder / "tripadvisor", output / "mentions.parquet"
    if not file.exists():
        output.mkdir(parents=True, exist_ok=True)
        internals.tag_reviews(folder / "texts.parquet").astype({"item": "int"}).to_parquet(file)
    mentions = pd.read_parquet(file).rename(columns={"item": "hotel"})

    ranks = _withheld_concept_ranks(mentions, real)
    comparison.publish(output, "concepts_withheld", ranks, "concept frequency", k=3)
    print("Rank correlation with other guests' aspect ratings, given their overall rating")
    scores = _concept_scores(mentions)
    # Settings were chosen on the hotels whose id is even.
    halves = {"even": [0]} if real.validation else {"odd": [1], "all": [0, 1]}
    for name, remainders in halves.items():
        chosen = {n: table[np.isin(table.index % 2, remainders)] for n, table in scores.items()}
        correlations = _aspect_correlations(chosen, folder)
        results.publish(output, f"concepts_aspects_{name}", correlations, decimals=3)


def _fit_concepts(
    mentions: pd.DataFrame, align_to: hotels.HotelRecommender | None = None
) -> pd.DataFrame:
    model = hotels.fit(mentions, "concepts", align_to=align_to)
    return internals.concept_scores(model).rename(index=int)


def _withheld_concept_ranks(mentions: pd.DataFrame, real: RealData) -> dict[str, np.ndarray]:
    """A fifth of the (hotel, concept) pairs lose their mentions. The praised ones are targets."""
    stays, _, catalog = real.tripadvisor()
    hotel2vec = hotels.fit(stays, "hotel2vec", catalog=catalog)
    numbered = mentions.assign(pair=mentions.groupby(["hotel", "concept"]).ngroup())
    train, test = split(numbered, "pair", real.validation)
    net_praise = test.groupby(["hotel", "concept"])["sentiment"].sum()
    targets = net_praise.index[(net_praise > 0) & net_praise.index.isin(train["hotel"], level=0)]
    is_known = pd.crosstab(train["hotel"], train["concept"]) > 0
    hotels_praised = train[train["sentiment"] > 0].groupby("concept")["hotel"].nunique()
    scores = {
        "concepts": _fit_concepts(train),
        "from hotel2vec": _fit_concepts(train, align_to=hotel2vec),
        "concept frequency": pd.DataFrame(hotels_praised.to_dict(), is_known.index),
    }
    ranks = {}
    for name, table in scores.items():
        unknown = table.reindex_like(is_known).mask(is_known)
        ranks[name] = (
            unknown.rank(axis=1, method="max", ascending=False).stack()[targets].to_numpy()
        )
    return ranks


def _concept_scores(mentions: pd.DataFrame) -> dict[str, pd.DataFrame]:
    net_praise = mentions.pivot_table("sentiment", "hotel", "concept", aggfunc="sum", fill_value=0)
    return {
        "concepts": _fit_concepts(mentions),
        "tagger's net share": net_praise.div(mentions["hotel"].value_counts(), axis=0),
    }


def _aspect_correlations(scores: dict[str, pd.DataFrame], folder: Path) -> pd.DataFrame:
    """Sets each concept's scores against the aspect ratings of reviews whose text was not read."""
    ratings = pd.read_parquet(folder / "ratings.parquet")
    was_read = ratings["review_id"].isin(pd.read_parquet(folder / "texts.parquet")["review_id"])
    stars = ratings.loc[~was_read, ["overall", *CONCEPT_BY_ASPECT]]
    by_hotel = stars.where(stars > 0).groupby(ratings["hotel_id"])
    means = by_hotel.mean().where(by_hotel.count() >= FEWEST_RATINGS)
    rows = {}
    for aspect, concept in CONCEPT_BY_ASPECT.items():
        row = {}
        for name, table in scores.items():
            rated = means[["overall", aspect]].join(table[concept].rename("score")).dropna()
            row[name] = partial_rank_correlation(rated[aspect], rated["score"], rated["overall"])
        margin = results.Z_95 / np.sqrt(len(rated) - 4)  # Fisher's, with one variable held fixed.
        rows[aspect] = row | {"hotels": len(rated), "margin": margin}
    table = pd.DataFrame(rows).T
    table.loc["mean"] = table[list(scores)].mean()
    return table


def partial_rank_correlation(first: pd.Series, second: pd.Series, given: pd.Series) -> float:
    """Spearman's correlation of two variables, with a third held fixed."""
    precision = np.linalg.inv(np.corrcoef(rankdata([first, second, given], axis=1)))
    return -precision[0, 1] / np.sqrt(precision[0, 0] * precision[1, 1])


def queries(real: RealData, output: Path) -> None:
    """Each search for a place new to its user, from the earlier searches and some letters."""
    log = pd.read_parquet(real.folder / "trivago_sessions_100k/events.parquet")
    log = log[log["action_type"].str.match("search for (destination|poi)|filter")]
    train, test = split(log.drop(columns="impressions"), "user_id", real.validation)
    model, searches = hotels.fit(train, "queries"), _searches_for_new_places(test)
    places = model.hotels().sort_values("sessions", ascending=False, kind="stable")["item_id"]
    normalized = places.map(normalize_text)
    known_share = pd.Series([target for _, target in searches]).isin(places).mean()
    print(f"{known_share:.0%} of the places sought are in train")

    rows_by_letters = {}
    for letters in (0, 1, 2, 3, 5, 8, 100):
        rows = []
        for earlier, target in searches:
            typed, is_new = target[:letters], ~places.isin(earlier)
            completed = model.complete(typed, PLACES_LISTED + len(earlier), earlier)["place"]
            has_prefix = normalized.str.startswith(normalize_text(typed))
            lists = {
                "queries": completed[~completed.isin(earlier)],
                "prefix matching": places[is_new & has_prefix],
            }
            rows.append({name: _rank_in(listed, target) for name, listed in lists.items()})
        ranks = {name: column.to_numpy() for name, column in pd.DataFrame(rows).items()}
        table = comparison.table(ranks, "prefix matching")
        theirs = table.loc["prefix matching", ["hit@10", "mrr"]].add_prefix("prefix matching: ")
        rows_by_letters[letters] = pd.concat([table.loc["queries"].drop(["from", "to"]), theirs])
    results.publish(output, "queries", pd.DataFrame(rows_by_letters), decimals=3)


def _searches_for_new_places(log: pd.DataFrame) -> list[tuple[list[str], str]]:
    """Each place that a user seeks for the first time, with their searches before it, if any."""
    searches = []
    for _, of_user in log.sort_values(["timestamp", "step"]).groupby("user_id"):
        earlier = []
        for name, action in zip(of_user["reference"], of_user["action_type"], strict=True):
            if earlier and action != "filter selection" and name not in earlier:
                searches.append((earlier.copy(), name))
            earlier.append(name)
    return searches


def _rank_in(places: pd.Series, target: str) -> int:
    listed = places[:PLACES_LISTED].tolist()
    return listed.index(target) + 1 if target in listed else MISS


PARTS = {part.__name__: part for part in (types, concepts, queries)}


@compilation_cache()
def main() -> None:
    """Runs the parts that --only names."""
    for name in FLAGS.only:
        PARTS[name](RealData(Path(FLAGS.data), FLAGS.validation), Path(FLAGS.output))


if __name__ == "__main__":
    command_line.define_hotel_flags()
    command_line.define_only(PARTS, "parts")
    command_line.run(main)
