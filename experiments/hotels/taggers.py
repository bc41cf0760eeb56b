"""Would a small pretrained model judge reviews better than the tagger's rules? On real reviews.

Both are given the same clauses, and are set against the ratings of each review's own author.
It needs `pip install transformers`, and downloads the model.
"""

import time
from pathlib import Path

import numpy as np
import pandas as pd
from absl import flags

from experiments import command_line, results
from experiments.hotels import internals
from experiments.hotels.survey import CONCEPT_BY_ASPECT

FLAGS = flags.FLAGS
MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
REVIEWS = 1200


def by_the_model(clauses: pd.Series) -> pd.Series:
    """Each clause's sentiment, from -1 to 1."""
    from transformers import pipeline

    distinct = sorted(set(clauses), key=len)
    found = pipeline("text-classification", MODEL)(distinct, batch_size=64, truncation=True)
    signed = [(2 * f["score"] - 1) * (1 if f["label"] == "POSITIVE" else -1) for f in found]
    return clauses.map(dict(zip(distinct, signed, strict=True)))


def main() -> None:
    """Prints each one's rank correlation with the aspect ratings, and its time."""
    folder = Path(FLAGS.data, "tripadvisor")
    ratings = pd.read_parquet(folder / "ratings.parquet").drop(columns="hotel_id")
    reviews = pd.read_parquet(folder / "texts.parquet").merge(ratings, on="review_id")
    # The rules were adjusted on hotels whose id is even.
    reviews = reviews[(reviews["hotel_id"] % 2 == 1) & (reviews["cleanliness"] > 0)]
    reviews = reviews.sample(REVIEWS, random_state=0).rename(columns=CONCEPT_BY_ASPECT)
    concepts, tagger = set(CONCEPT_BY_ASPECT.values()), internals.tagger()

    started = time.perf_counter()
    tags = {review: tagger(text) for review, text in reviews["text"].items()}
    seconds = {"rules": time.perf_counter() - started}
    mentions = pd.DataFrame(
        [
            (review, concept, clause)
            for review, text in reviews["text"].items()
            for clause in tagger.clauses(text)
            for concept in internals.concepts_in(clause) & concepts
        ],
        columns=["review", "concept", "clause"],
    )
    started = time.perf_counter()
    mentions["DistilBERT"] = by_the_model(mentions["clause"])
    seconds["DistilBERT"] = time.perf_counter() - started

    judged = np.sign(mentions.groupby(["review", "concept"])[["DistilBERT"]].sum())
    judged["rules"] = [tags[review].get(concept, 0) for review, concept in judged.index]
    stars = pd.Series([reviews.at[pair] for pair in judged.index], judged.index)
    correlations = judged[stars > 0].corrwith(stars[stars > 0], method="spearman")
    table = pd.DataFrame({"correlation": correlations, "seconds": seconds})
    results.publish(
        Path(FLAGS.output), "taggers", table.assign(pairs=(stars > 0).sum()), decimals=3
    )


if __name__ == "__main__":
    command_line.define_data_and_output("The folder that holds the real data sets.")
    command_line.run(main)
