"""Skip-gram over each user's searches, whose tokens are places and free texts."""

import dataclasses

import numpy as np
import pandas as pd

from jaxtrip.core.dtypes import TEXT
from jaxtrip.core.numerics.sparse import count_pairs, normalize_rows
from jaxtrip.core.progress import log
from jaxtrip.core.text import normalize_text
from jaxtrip.core.vocabulary import UNKNOWN, Vocabulary
from jaxtrip.data.actions import Action
from jaxtrip.data.events import Events
from jaxtrip.hotels.config import Queries
from jaxtrip.hotels.methods.queries.completion import Completer
from jaxtrip.hotels.methods.queries.state import QueriesState
from jaxtrip.hotels.methods.queries.weights import fit_weights
from jaxtrip.hotels.model.embedding import Embedding
from jaxtrip.hotels.model.inventory import Inventory
from jaxtrip.hotels.training.inputs import FitInputs
from jaxtrip.hotels.training.sampling import window_pairs
from jaxtrip.hotels.training.skipgram import train_skipgram

_FEWEST_USERS, _HELD_OUT_PARTS, _FOLLOWING = 50, 4, 3


def fit(config: Queries, inputs: FitInputs) -> Embedding[QueriesState]:
    """Learns the vectors, and then how to complete a query from a fit without some users."""
    embedding, events = _fit_vectors(config, inputs), inputs.events
    rng, lengths = np.random.default_rng(config.seed), np.bincount(events.session_of_row)
    is_held_out = (rng.permutation(len(lengths)) % _HELD_OUT_PARTS == 0)[events.session_of_row]
    if (lengths > 1).sum() < _FEWEST_USERS:
        log.info("there are too few users to learn how to rank completions: it keeps its prior")
        return embedding
    rest = inputs.with_events(events.select(~is_held_out))
    completer = Completer(_fit_vectors(config, rest), rest.inventory)
    weights = fit_weights(completer, rest.inventory, events.select(is_held_out), rng)
    return dataclasses.replace(embedding, state=QueriesState(embedding.state.follows, weights))


def _fit_vectors(config: Queries, inputs: FitInputs) -> Embedding[QueriesState]:
    """Learns a vector for each place and each text. The texts become the embedding's terms."""
    events, inventory = inputs.events, inputs.inventory
    texts = _normalised_texts(events)
    terms = Vocabulary.fit(texts)
    text_codes, place_count = terms.encode(texts), len(inventory)
    # The places come first among the tokens, and then the texts.
    tokens = np.where(text_codes == UNKNOWN, inventory.encode(events), place_count + text_codes)
    sessions, tokens = events.session_of_row[tokens != UNKNOWN], tokens[tokens != UNKNOWN]
    pairs = window_pairs(sessions, tokens, np.ones(len(tokens)), config.window)
    one_market = np.zeros(place_count + len(terms), int)
    trained = train_skipgram(pairs, one_market, config, inputs.runner)
    term_vectors = np.hstack([trained.inputs[place_count:], trained.outputs[place_count:]])
    term_vectors[~trained.is_learned[place_count:]] = 0
    return Embedding.of(
        trained.inputs[:place_count],
        contexts=trained.outputs[:place_count],
        bias=config.popularity * inventory.log_counts,
        is_learned=trained.is_learned[:place_count],
        state=QueriesState(_follows(sessions, tokens, place_count)),
        terms=terms,
        term_vectors=term_vectors,
    )


def _follows(sessions: np.ndarray, tokens: np.ndarray, place_count: int) -> np.ndarray:
    """The places among the next few searches. The next free text is a new wish, and ends those."""
    parts, wishes = [], np.cumsum(tokens >= place_count)
    for distance in range(1, _FOLLOWING + 1):
        is_linked = sessions[distance:] == sessions[:-distance]
        is_linked &= wishes[distance:] == wishes[:-distance]
        parts.append(np.c_[tokens[:-distance], tokens[distance:]][is_linked])
    pairs, counts = np.unique(np.vstack(parts), axis=0, return_counts=True)
    return np.c_[pairs, counts].T.astype(np.int32)


def profiles(
    config: Queries, embedding: Embedding[QueriesState], inventory: Inventory, events: Events
) -> np.ndarray:
    """Each user's pooled places, plus the mean of their texts."""
    texts = embedding.terms.encode(_normalised_texts(events))
    is_known, shape = texts != UNKNOWN, (len(events.starts), len(embedding.terms))
    searched = count_pairs(events.session_of_row[is_known], texts[is_known], shape).sign()
    of_texts = embedding.keys_as_profile(normalize_rows(searched) @ embedding.term_vectors)
    return embedding.pooled_profiles(inventory.interests(events)) + of_texts


def _normalised_texts(events: Events) -> pd.Series:
    """The free text of each row, and a missing value for a place."""
    items = events.frame["item"].where(events.actions == Action.TEXT).cat.remove_unused_categories()
    return items.map(normalize_text, na_action="ignore").astype(TEXT).replace("", None)
