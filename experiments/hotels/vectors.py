"""Do Airbnb's and Expedia's additions pay on real data? Ablations, cold start and alignment."""

import collections
import functools
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from absl import flags

from experiments import command_line
from experiments.hotels import comparison, internals, protocol
from experiments.hotels.datasets import RealData, Split, split
from experiments.hotels.protocol import HotelIds, ScoredSession, ScoreFunction
from jaxtrip import hotels
from jaxtrip.core.numerics.metrics import MISS
from jaxtrip.core.runs.devices import compilation_cache
from jaxtrip.hotels.config import method_named

FLAGS = flags.FLAGS
METHODS = ("best", "listing2vec", "item2vec", "als", "bpr")
VARIANTS = {
    "listing2vec": hotels.Listing2Vec(ranker=False),
    "no market negatives": hotels.Listing2Vec(ranker=False, market_negatives=0, negatives=12),
    "no popularity prior": hotels.Listing2Vec(ranker=False, popularity=0),
    "item2vec": hotels.Item2Vec(ranker=False),
}
WITH_BOOKINGS = {
    "no booked context": hotels.Listing2Vec(ranker=False, booked_context=False),
    "bookings count five times": hotels.Listing2Vec(ranker=False, booked_weight=5),
}
WITH_AND_WITHOUT_ATTRIBUTES = {
    "clicks only": hotels.Listing2Vec(ranker=False),
    "hotel2vec": hotels.Hotel2Vec(ranker=False),
}


def methods(real: RealData, output: Path) -> None:
    """Each method that learns from clicks, at its defaults, beside the baselines."""
    sets = {
        "cities": real.cities(),
        "countries": real.countries(),
        "rio": real.rio(),
        "tripadvisor": real.tripadvisor(),
    }
    for name, (train, test, catalog) in sets.items():
        ranks, seconds = {}, {}
        for method in METHODS:
            started = time.perf_counter()
            model = hotels.fit(train, method_named(method, ranker=False), catalog=catalog)
            seconds[method] = time.perf_counter() - started
            of_baselines = dict(model.evaluate(test).ranks)
            ranks[method] = of_baselines.pop("model")
        all_ranks, times = ranks | of_baselines, pd.Series(seconds)
        comparison.publish(output, f"methods_{name}", all_ranks, "random_walk", seconds=times)


def ablation(real: RealData, output: Path) -> None:
    """Changes one part of listing2vec at a time, on two data sets."""
    for name, data in {"cities": real.cities(), "rio": real.rio()}.items():
        variants = VARIANTS | WITH_BOOKINGS if name == "rio" else VARIANTS
        reports = {
            variant: hotels.fit(data.train, method).evaluate(data.test)
            for variant, method in variants.items()
        }
        ranks = dict(reports["listing2vec"].ranks)
        del ranks["model"]  # The baselines remain.
        ranks |= {variant: report.ranks["model"] for variant, report in reports.items()}
        comparison.publish(output, f"ablation_{name}", ranks, "listing2vec")


def enriched(real: RealData, output: Path) -> None:
    """What hotel2vec's attributes add, for hotels with clicks and for hotels without."""
    data = real.rio()
    comparison.publish(output, "warm", _warm_ranks(data), "clicks only")
    comparison.publish(output, "withheld", _withheld_ranks(data), "clicks only")


def _warm_ranks(data: Split) -> dict[str, np.ndarray]:
    """The ranks of the targets that have clicks in training."""
    reports = {
        name: hotels.fit(data.train, method, catalog=data.catalog).evaluate(data.test)
        for name, method in WITH_AND_WITHOUT_ATTRIBUTES.items()
    }
    ranks = {name: report.ranks["model"] for name, report in reports.items()}
    ranks["popularity"] = reports["hotel2vec"].ranks["popularity"]
    is_warm = (ranks["popularity"] != MISS) & (ranks["clicks only"] != MISS)
    return {name: values[is_warm] for name, values in ranks.items()}


def _withheld_ranks(data: Split) -> dict[str, np.ndarray]:
    """Each fifth of the hotels in turn loses its clicks, and a target is ranked in its fifth."""
    train, test, catalog = data
    sessions = protocol.scored_sessions(test, "session_id", "item_id", "timestamp")
    shuffled = catalog["item_id"].sample(frac=1, random_state=0)
    amenities = catalog.set_index("item_id")["properties"].str.count(r"\|")
    ranks = collections.defaultdict(list)
    for fifth in range(5):
        cold = shuffled[fifth::5]
        events, candidates, targets = _ranking_task(sessions, cold.tolist())
        for name, method in WITH_AND_WITHOUT_ATTRIBUTES.items():
            model = hotels.fit(train[~train["item_id"].isin(cold)], method, catalog=catalog)
            ranks[name].extend(targets.merge(model.rank(events, candidates))["rank"])
        by_session = candidates["item_id"].map(amenities).groupby(candidates["session_id"])
        ranked = candidates.assign(rank=by_session.rank(method="first", ascending=False))
        ranks["most amenities"].extend(targets.merge(ranked)["rank"])
    return {name: np.array(values) for name, values in ranks.items()}


def _ranking_task(sessions: Sequence[ScoredSession], cold: HotelIds) -> tuple[pd.DataFrame, ...]:
    """The events, candidates and targets of the sessions whose target is a `cold` hotel."""
    events, candidates, targets = [], [], []
    for number, (history, target) in enumerate(sessions):
        if target in cold:
            events += [(number, step, hotel) for step, hotel in enumerate(history)]
            candidates += [(number, hotel) for hotel in cold if hotel not in history]
            targets.append((number, target))
    return (
        pd.DataFrame(events, columns=["session_id", "step", "item_id"]),
        pd.DataFrame(candidates, columns=["session_id", "item_id"]),
        pd.DataFrame(targets, columns=["session_id", "item_id"]),
    )


def coverage(real: RealData, output: Path) -> None:
    """Prints how many of Singapore's listings get a vector, and by which route."""
    folder = real.folder / "inside_airbnb_singapore"
    for method in ("listing2vec", "hotel2vec"):
        model = hotels.fit(folder / "reviews.csv.gz", method, catalog=folder / "listings.csv.gz")
        print(f"cold start, {method}:", model.hotels()["origin"].value_counts().to_dict(), "\n")


def alignment(real: RealData, output: Path) -> None:
    """A constructed split: a fifth of the sessions are a small brand, and the rest a large one."""
    train, test, _ = real.cities()
    large, small = split(train, "session_id")
    fit = functools.partial(hotels.fit, method="listing2vec")
    source, alone = fit(large), fit(small)
    aligned = fit(small, align_to=source)
    brands = {"small": (alone, aligned), "large": (source, fit(large, align_to=alone))}
    pooled = fit(train).evaluate(test).ranks["model"]
    for brand, models in brands.items():
        without, with_it = (model.evaluate(test).ranks for model in models)
        within = {"no alignment": without["model"], "aligned": with_it["model"]}
        within |= {"both logs as one": pooled, "random walk": without["random_walk"]}
        comparison.publish(output, f"within_the_{brand}_brand", within, "no alignment")

    source_vectors, small_vectors = source.vectors(), alone.vectors()
    in_both = small_vectors.index.intersection(source_vectors.index)
    mapping, *_ = np.linalg.lstsq(small_vectors.loc[in_both], source_vectors.loc[in_both])
    spaces = {
        "no alignment": small_vectors,
        "linear map": small_vectors @ mapping,
        "aligned": aligned.vectors(),
    }

    train, test = train.astype({"item_id": "str"}), test.astype({"item_id": "str"})
    markets = pd.concat([train, test]).groupby("item_id")["market"].first()
    counts = large["item_id"].astype("str").value_counts()[source_vectors.index]
    sessions = []
    for history, target in protocol.scored_sessions(test, "session_id", "item_id", "step"):
        if known := [hotel for hotel in history if hotel in in_both]:
            sessions.append(ScoredSession(known, target))
    contexts, prior = internals.context_vectors(source), 0.75 * np.log(counts)
    scores = {name: _score_across(vectors, contexts, prior) for name, vectors in spaces.items()}
    scores["popularity"] = lambda known, candidates: np.zeros(len(candidates))
    across = {
        name: protocol.peer_ranks(sessions, counts, markets, score)
        for name, score in scores.items()
    }
    comparison.publish(output, "small_brand_vectors_in_the_source_space", across, "no alignment")


def _score_across(vectors: pd.DataFrame, contexts: pd.DataFrame, prior: pd.Series) -> ScoreFunction:
    """Multiplies the history's mean in one model's `vectors` by another model's `contexts`."""

    def score(known: HotelIds, candidates: HotelIds) -> np.ndarray:
        products = contexts.loc[candidates] @ vectors.loc[known].mean()
        return (products + prior[candidates]).to_numpy()

    return score


def live(real: RealData, output: Path) -> None:
    """Where the ranker puts the booked hotel in the list that was shown."""
    for name, data in {"rio": real.rio(), "challenge_log": real.challenge_log()}.items():
        report = hotels.fit(data.train, catalog=data.catalog).evaluate(data.test)
        print(report.booked_ranks.round(2), "\n")
        before = report.bookings["clicks_before"].to_numpy()
        is_last = before == 0
        has_history = np.append(before[1:] == 1, False)  # Each booking's moments are together.
        groups = {
            "all": (is_last, "last_clicked"),
            "not_yet_clicked": (is_last & report.is_new_booking, "order_shown"),
            "the_same_after_some_click": (has_history & report.is_new_booking, "order_shown"),
        }
        for group, (is_chosen, reference) in groups.items():
            bookings = report.bookings[is_chosen].drop(columns="clicks_before")
            ranks = {scorer: column.to_numpy() for scorer, column in bookings.items()}
            comparison.publish(output, f"live_{name}_{group}", ranks, reference, k=1)


PARTS = {part.__name__: part for part in (methods, ablation, enriched, coverage, alignment, live)}


@compilation_cache()
def main() -> None:
    """Runs the parts that --only names."""
    for name in FLAGS.only:
        PARTS[name](RealData(Path(FLAGS.data), FLAGS.validation), Path(FLAGS.output))


if __name__ == "__main__":
    command_line.define_hotel_flags()
    command_line.define_only(PARTS, "parts")
    command_line.run(main)
