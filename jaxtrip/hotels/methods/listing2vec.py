"""Item2Vec, and Airbnb's additions: the booked hotel as context, and same-market negatives."""

import dataclasses

import numpy as np

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.progress import log
from jaxtrip.core.vocabulary import UNKNOWN
from jaxtrip.data.actions import Action
from jaxtrip.hotels.config import Item2Vec, Listing2Vec
from jaxtrip.hotels.model.embedding import Embedding, MethodState
from jaxtrip.hotels.training.inputs import FitInputs
from jaxtrip.hotels.training.sampling import Pairs, window_pairs
from jaxtrip.hotels.training.skipgram import (
    INPUTS,
    OUTPUTS,
    Anchors,
    CentreEncoder,
    Continued,
    SkipGramResult,
    train_skipgram,
)


def fit(config: Item2Vec, inputs: FitInputs) -> Embedding[MethodState]:
    """Fits item2vec or listing2vec, as the config's class says."""
    trained = train_on_clicks(config, inputs)
    return Embedding.of(
        trained.inputs,
        contexts=trained.outputs,
        bias=config.popularity * inputs.inventory.log_counts,
        is_learned=trained.is_learned,
        state=MethodState(),
    )


def train_on_clicks(
    config: Item2Vec,
    inputs: FitInputs,
    encoder: CentreEncoder | None = None,
    earlier_inputs: np.ndarray | None = None,
) -> SkipGramResult:
    """Runs skip-gram over the `click_pairs`. Hotel2Vec passes its network and click vectors."""
    if "user" in inputs.events.frame and np.diff(inputs.inventory.sessions.indptr).max() < 2:
        raise JaxtripError(
            "no session has two different items. --method=als and bpr learn from each user's "
            "whole history, and without a column of sessions so does any method with --gap=none"
        )
    return train_skipgram(
        click_pairs(config, inputs),
        inputs.inventory.market_of,
        dataclasses.replace(config, epochs=inputs.epochs(config.epochs)),
        inputs.runner,
        market_negatives=config.market_negatives if isinstance(config, Listing2Vec) else 0,
        counts=inputs.inventory.counts,
        encoder=encoder,
        anchors=_anchors(config, inputs),
        continued=_continued(inputs, earlier_inputs),
    )


def click_pairs(config: Item2Vec, inputs: FitInputs) -> list[Pairs]:
    """Pairs each click with those near it in its session and, for Airbnb, with the booking."""
    events = inputs.events
    rows = np.flatnonzero(events.is_interest)
    sessions, hotels = events.session_of_row[rows], inputs.inventory.encode(events)[rows]
    is_booking = events.actions[rows] == Action.BOOKING
    booked_in_session = np.full(len(events.starts), UNKNOWN, np.int32)
    booked_in_session[sessions[is_booking]] = hotels[is_booking]  # Of several, the last stays.

    # Leafing through one hotel's photos is one click.
    is_new = (np.diff(hotels, prepend=-1) != 0) | (np.diff(sessions, prepend=-1) != 0)
    sessions, hotels = sessions[is_new], hotels[is_new]
    booked = booked_in_session[sessions]

    weights = np.ones(len(hotels), np.float16)
    if isinstance(config, Listing2Vec):
        weights[booked != UNKNOWN] = config.booked_weight
    # Otherwise a few long sessions would make most of the pairs.
    weights /= np.sqrt(np.clip(np.bincount(sessions) - 1, 1, 2 * config.window))[sessions]

    parts = window_pairs(sessions, hotels, weights, config.window)
    if isinstance(config, Listing2Vec) and config.booked_context:
        booked_another = (booked != UNKNOWN) & (booked != hotels)
        parts.append(Pairs(hotels[booked_another], booked[booked_another], weights[booked_another]))
    return parts


def _continued(inputs: FitInputs, earlier_inputs: np.ndarray | None) -> Continued | None:
    earlier, hotels = inputs.earlier, inputs.inventory.hotels
    if earlier is None:
        return None

    def fill(params: dict[str, np.ndarray]) -> None:
        vectors = earlier.embedding.vectors if earlier_inputs is None else earlier_inputs
        earlier.fill(params[INPUTS], hotels, vectors)
        earlier.fill(params[OUTPUTS], hotels, earlier.embedding.contexts)

    return Continued(fill, earlier.squares(hotels))


def _anchors(config: Item2Vec, inputs: FitInputs) -> Anchors | None:
    source = inputs.source_vectors()
    if source is None:
        return None
    width = source.vectors.shape[1]
    if width != config.width:
        raise JaxtripError(f"to align to vectors {width} wide, set width to that too")
    log.info("aligning the %s hotels that the source has too", f"{source.is_shared.sum():,}")
    return Anchors(source.vectors, np.where(source.is_shared, np.float32(config.alignment), 0))
