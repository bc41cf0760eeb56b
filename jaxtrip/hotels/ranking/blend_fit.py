"""Fits the reranker of `best`, on sessions that neither its vectors nor its counts have seen."""

import dataclasses
from collections.abc import Callable

import numpy as np

from jaxtrip.core.progress import log, phase
from jaxtrip.data.events import Events
from jaxtrip.hotels.inference.blend import Blend, Blender
from jaxtrip.hotels.inference.hotel_model import HotelModel
from jaxtrip.hotels.ranking.session_features import RECENT_EVENTS

_PARTS, _MOST_REFITS = 5, 2
"""A fifth of the sessions is held out, and on little data then another."""
_FEWEST_EXAMPLES, _ENOUGH_EXAMPLES, _MOST_EXAMPLES = 200, 5000, 16_000
_EXAMPLES_OF_SESSION = 8
_SHRINKAGE = 3.0


@phase("fitting the reranker")
def fit_blend(
    model: HotelModel, events: Events, refit: Callable[[Events], HotelModel]
) -> Blend | None:
    """An example is a session's next new hotel. With too few, there is no reranker."""
    from jaxtrip.core.reranking import network

    rng, rows = np.random.default_rng(model.config.seed), events.first_interests()
    rows = rows[1:][np.diff(events.session_of_row[rows]) == 0]
    rows = rows[events.latest(rows, _EXAMPLES_OF_SESSION)]
    if len(rows) * _MOST_REFITS < _FEWEST_EXAMPLES * _PARTS:
        log.info("there are too few sessions to fit the reranker, so the vectors answer alone")
        return None
    # A part has a fifth of the sessions with two hotels, so the rest always has some to learn from.
    usable, part_of_session = (
        np.unique(events.session_of_row[rows]),
        np.full(len(events.starts), -1),
    )
    part_of_session[usable] = rng.permutation(len(usable)) % _PARTS
    part_of_row, chunks = part_of_session[events.session_of_row], list[tuple[np.ndarray, ...]]()
    for part in range(1 if len(rows) >= _ENOUGH_EXAMPLES * _PARTS else _MOST_REFITS):
        training = events.select(part_of_row != part)
        held_out = np.sort(rng.permutation(rows[part_of_row[rows] == part])[:_MOST_EXAMPLES])
        chunks += _examples(refit(training), training, events, held_out)
    *inputs, targets = map(np.concatenate, zip(*chunks, strict=True))
    params = network.fit(network.RerankerInputs(*inputs), targets, targets > 0, _SHRINKAGE)
    return dataclasses.replace(Blend.of(model.inventory, events), params=params)


def _examples(
    model: HotelModel, training: Events, events: Events, rows: np.ndarray
) -> list[tuple[np.ndarray, ...]]:
    """Chunks of the reranker's inputs and their targets, which are 0 where the model has none."""
    blender = Blender(Blend.of(model.inventory, training), model.inventory, model.embedding)
    sessions = model.sessions(events.up_to(rows, RECENT_EVENTS))
    targets = model.inventory.encode(events)[rows]
    targets[model.places_in(sessions.markets, targets) < 0] = 0
    targets[np.diff(sessions.hotels.seen.indptr) == 0] = 0
    return [
        (*blender.inputs(scores, hotels, sessions.hotels.select(chunk))[0], targets[chunk])
        for chunk, hotels, scores in model.scored_chunks(sessions, keep_seen=True)
    ]
