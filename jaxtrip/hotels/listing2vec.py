"""Item2Vec, and Airbnb's additions: the booked hotel as context, and same-market negatives."""

import numpy as np

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.progress import log
from jaxtrip.data.events import Action
from jaxtrip.hotels import skipgram
from jaxtrip.hotels.config import Item2Vec, Listing2Vec
from jaxtrip.hotels.embedding import Embedding, Lesson
from jaxtrip.hotels.sampling import Pairs, window_pairs


def fit(config: Item2Vec, lesson: Lesson) -> Embedding:
    params, learned = fit_tower(config, lesson, None)
    bias = config.popularity * lesson.inventory.log_counts
    return Embedding.of(params[skipgram.INPUTS], params[skipgram.OUTPUTS], bias, learned)


def fit_tower(
    config: Item2Vec, lesson: Lesson, tower: skipgram.Tower | None
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    return skipgram.fit(
        click_pairs(config, lesson),
        lesson.inventory.market_of,
        config,
        lesson.epochs,
        config.market_negatives if isinstance(config, Listing2Vec) else 0,
        tower,
        None if lesson.source is None else _anchor(config, lesson),
        lesson.inventory.counts,
    )


def click_pairs(config: Item2Vec, lesson: Lesson) -> Pairs:
    events, rows = lesson.events, np.flatnonzero(lesson.events.is_interest)
    sessions, hotels = events.session_of_row[rows], lesson.inventory.encode(events)[rows]
    is_booking = events.actions[rows] == Action.BOOKING
    booked = np.zeros(len(events.starts), np.int32)
    booked[sessions[is_booking]] = hotels[is_booking]  # The last one stays.
    # Leafing through one hotel's photos is one click.
    moved = (np.diff(hotels, prepend=-1) != 0) | (np.diff(sessions, prepend=-1) != 0)
    sessions, hotels = sessions[moved], hotels[moved]
    airbnb, booked = config if isinstance(config, Listing2Vec) else None, booked[sessions]
    weights = np.where(booked > 0, airbnb.booked_weight if airbnb else 1, 1).astype(np.float16)
    # Otherwise a few long sessions would make most of the pairs.
    weights /= np.sqrt(np.clip(np.bincount(sessions) - 1, 1, 2 * config.window))[sessions]
    parts = window_pairs(sessions, hotels, weights, config.window)
    if airbnb and airbnb.booked_context:
        others = (booked > 0) & (booked != hotels)
        parts.append(Pairs(hotels[others], booked[others], weights[others]))
    return Pairs.joined(parts)


def _anchor(config: Item2Vec, lesson: Lesson) -> skipgram.Anchor:
    vectors, shared = lesson.source_vectors()
    if vectors.shape[1] != config.width:
        raise JaxtripError(f"to align to vectors {vectors.shape[1]} wide, set width to that too")
    log.info("aligning the %s hotels that the source has too", f"{shared.sum():,}")
    return skipgram.Anchor(vectors, np.float32(config.alignment) * shared)
