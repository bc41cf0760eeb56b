"""All that the hotel experiments need of `jaxtrip.hotels` beyond its public names."""

import contextlib
import functools
import time
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from jaxtrip import hotels
from jaxtrip.hotels.fitting import read_rules
from jaxtrip.hotels.methods import als
from jaxtrip.hotels.methods.concepts.evidence import Evidence
from jaxtrip.hotels.methods.concepts.reviews import read_reviews
from jaxtrip.hotels.methods.concepts.rules import ConceptRules
from jaxtrip.hotels.methods.concepts.tagger import Tagger
from jaxtrip.hotels.model.embedding import Origin
from jaxtrip.hotels.reader import HotelReader
from jaxtrip.hotels.training import sampling
from jaxtrip.hotels.training.epochs import EpochRunner


def als_penalty(config: hotels.ALS, counts: csr_matrix) -> float:
    """The L2 penalty that our ALS would take for these counts, with a fitted model's config."""
    return als.penalty(config, counts)


def context_vectors(model: hotels.HotelRecommender) -> pd.DataFrame:
    """Skip-gram's output vectors, for the hotels of `model.vectors()`."""
    embedding = model.fitted.model.embedding
    return pd.DataFrame(embedding.contexts[embedding.origin != Origin.NONE], model.vectors().index)


def tag_reviews(reviews: Path) -> pd.DataFrame:
    """The `item`, `concept` and `sentiment` of each mention that the shipped rules find."""
    reader = HotelReader(hotels.Concepts(), hotels.EventColumns())
    tagged = read_reviews(reviews, reader, read_rules("concepts"))
    return tagged.frame.dropna()[["item", "concept", "sentiment"]]


def concept_scores(model: hotels.HotelRecommender) -> pd.DataFrame:
    """How well each hotel fits each concept, as [hotel, concept]."""
    embedding, ids = model.fitted.model.embedding, model.hotels()["item_id"]
    # Row 0 of each table is the unknown entry.
    scores = Evidence(embedding).fits(np.arange(1, len(embedding.terms))).scores[1:]
    return pd.DataFrame(scores, ids, embedding.terms.values)


def count_pairs(sessions: np.ndarray, items: np.ndarray, window: int) -> int:
    """The (centre, context) pairs in an epoch of skip-gram."""
    parts = sampling.window_pairs(sessions, items, np.ones(len(items)), window)
    return sum(len(pairs.centres) for pairs in parts)


@contextlib.contextmanager
def timing_epochs() -> Iterator[list[float]]:
    """Yields a list that gets the seconds of each fit's epochs, without its reading and set-up.

    `fit` reports no times, so its epoch loop is wrapped for the length of the block.
    """
    seconds, run = [], EpochRunner.run

    def timed_run(*arguments: object, **keywords: object) -> object:
        started = time.perf_counter()
        result = run(*arguments, **keywords)
        seconds.append(time.perf_counter() - started)
        return result

    with mock.patch.object(EpochRunner, "run", timed_run):
        yield seconds


@functools.cache
def _concept_rules() -> ConceptRules:
    return ConceptRules(read_rules("concepts"))


def tagger() -> Tagger:
    """With the shipped rules."""
    return Tagger(_concept_rules())


def concepts_in(clause: str) -> set[str]:
    """Those whose phrases it has, whatever it says of them."""
    rules = _concept_rules()
    phrases = (match["phrase"] for match in rules.pattern.finditer(clause))
    return {concept for phrase in phrases for concept, _ in rules.meanings[phrase]}
