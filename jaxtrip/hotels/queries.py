"""Airbnb's query embeddings: places and free text in one space. Places stand in for hotels."""

import dataclasses

import numpy as np
import pandas as pd

from jaxtrip.core.names import fold
from jaxtrip.core.sparse import count_pairs, shares
from jaxtrip.core.vocabulary import UNKNOWN, Vocabulary
from jaxtrip.data.event_logs import read_events
from jaxtrip.data.events import SEARCH_ACTIONS, Action, Events
from jaxtrip.data.schema import EventColumns
from jaxtrip.data.tables import Source
from jaxtrip.hotels import skipgram
from jaxtrip.hotels.config import Queries
from jaxtrip.hotels.embedding import Embedding, Lesson
from jaxtrip.hotels.inventory import Inventory
from jaxtrip.hotels.sampling import Pairs, window_pairs


def read(source: Source, columns: EventColumns, strict: bool = True) -> Events:
    events = read_events(source, columns, SEARCH_ACTIONS, by_user=True, strict=strict)
    frame = events.frame.drop(columns="market", errors="ignore")
    return dataclasses.replace(events, frame=frame, lists=None)


def fit(config: Queries, lesson: Lesson) -> Embedding:
    events, places = lesson.events, len(lesson.inventory)
    terms = Vocabulary.fit(_texts(events))
    texts = terms.encode(_texts(events))
    tokens = np.where(texts == UNKNOWN, lesson.inventory.encode(events), places + texts)
    sessions, tokens = events.session_of_row[tokens != UNKNOWN], tokens[tokens != UNKNOWN]
    pairs = Pairs.joined(window_pairs(sessions, tokens, np.ones(len(tokens)), config.window))
    one_market = np.zeros(places + len(terms), int)
    params, learned = skipgram.fit(pairs, one_market, config, lesson.epochs)
    vectors, contexts = params[skipgram.INPUTS], params[skipgram.OUTPUTS]
    return Embedding.of(
        vectors[:places],
        contexts[:places],
        config.popularity * lesson.inventory.log_counts,
        learned[:places],
        terms=terms,
        term_vectors=(np.hstack([vectors, contexts]) * learned[:, None])[places:],
    )


def profiles(
    config: Queries, embedding: Embedding, inventory: Inventory, events: Events
) -> np.ndarray:
    """The mean of a user's places, plus the mean of the texts."""
    texts = embedding.terms.encode(_texts(events))
    shape, known = (len(events.starts), len(embedding.terms)), texts != UNKNOWN
    weights = shares(count_pairs(events.session_of_row[known], texts[known], shape).sign())
    of_texts = embedding.as_profile(*np.split(weights @ embedding.term_vectors, 2, axis=1))
    return embedding.mean_profiles(inventory.interests(events)) + of_texts


def _texts(events: Events) -> pd.Series:
    items = events.frame["item"].where(events.actions == Action.TEXT).cat.remove_unused_categories()
    return items.map(fold, na_action="ignore").astype("str").replace("", None)
