"""Skip-gram over each user's searches, whose tokens are places and free texts."""

import numpy as np
import pandas as pd

from jaxtrip.core.dtypes import TEXT
from jaxtrip.core.numerics.sparse import count_pairs, normalize_rows
from jaxtrip.core.text import normalize_text
from jaxtrip.core.vocabulary import UNKNOWN, Vocabulary
from jaxtrip.data.actions import Action
from jaxtrip.data.events import Events
from jaxtrip.hotels.config import Queries
from jaxtrip.hotels.model.embedding import Embedding, MethodState
from jaxtrip.hotels.model.inventory import Inventory
from jaxtrip.hotels.training.inputs import FitInputs
from jaxtrip.hotels.training.sampling import window_pairs
from jaxtrip.hotels.training.skipgram import train_skipgram


def fit(config: Queries, inputs: FitInputs) -> Embedding[MethodState]:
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
        state=MethodState(),
        terms=terms,
        term_vectors=term_vectors,
    )


def profiles(
    config: Queries, embedding: Embedding[MethodState], inventory: Inventory, events: Events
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
