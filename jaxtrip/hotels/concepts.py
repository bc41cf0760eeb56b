"""Expedia's travel concepts: a hotel tower and a concept tower under a margin loss."""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Float

from jaxtrip.core.errors import JaxtripError
from jaxtrip.core.names import find_name, fold
from jaxtrip.core.progress import Progress
from jaxtrip.core.sparse import count_pairs, spread
from jaxtrip.core.vocabulary import Vocabulary
from jaxtrip.data.columns import text_column
from jaxtrip.data.events import Action, Events
from jaxtrip.data.schema import SPELLINGS, EventColumns
from jaxtrip.data.tables import Source, Table, read_table
from jaxtrip.hotels.config import Concepts
from jaxtrip.hotels.descent import Batch, descend, initial_table
from jaxtrip.hotels.embedding import Embedding, Lesson, unit
from jaxtrip.hotels.tagger import Tagger, phrases_of

_TEXT = ("text", "review", "comments")
_WORDS = {"positive": 1, "pos": 1, "praise": 1, "neutral": 0, "negative": -1, "neg": -1}
_RIVALS = 4
_STEPS_PER_EPOCH, _LARGEST_BATCH = 16, 4096
_POPULARITY = 0.05


def read(source: Source, columns: EventColumns, rules: dict[str, Any]) -> Events:
    """A row for each mention. A session is a review or, in tagged rows, all of a hotel's."""
    spellings = [columns.named()["item"]] if columns.item_column else SPELLINGS["item"]
    table = read_table(source, [*spellings, *_TEXT, "concept", "sentiment"])
    item, text = table.find(spellings), table.find(_TEXT)
    table.require([item or spellings[0]])
    frame = text_column(table, str(item), required=True).to_frame("item")
    if text and "concept" not in table.frame:
        frame["text"] = text_column(table, text).astype("str").fillna("")
        frame = _tagged(frame.sort_values(["item", "text"], ignore_index=True), Tagger(rules))
    else:
        table.require(["concept", "sentiment"])
        frame["concept"] = text_column(table, "concept", required=True)
        frame = frame.assign(sentiment=_sentiments(table), session=frame["item"])
        frame = frame.sort_values(["item", "concept", "sentiment"])
    return Events(frame.assign(action=np.int8(Action.CLICK)), table, {"item": str(item)})


def _sentiments(table: Table) -> np.ndarray:
    words = text_column(table, "sentiment", required=True).astype("str").str.lower()
    values = pd.to_numeric(words, errors="coerce").fillna(words.map(_WORDS))
    table.refuse(~values.between(-1, 1), "sentiment", "is not positive, negative, or from -1 to 1")
    return np.sign(values.to_numpy())


def _tagged(reviews: pd.DataFrame, tagger: Tagger) -> pd.DataFrame:
    tags: list[dict[Any, int]] = []
    with Progress("tagging", len(reviews)) as progress:
        for text in reviews["text"]:
            tags.append(tagger(text) or {None: 0})
            progress.advance(1)
    owners = spread(np.array([len(own) for own in tags]))[0]
    mentions = pd.DataFrame(
        [m for own in tags for m in own.items()], columns=["concept", "sentiment"]
    )
    return mentions.assign(item=reviews["item"].array[owners], session=pd.Categorical(owners))


def margin_loss(
    praised: Float[Array, " mention"],
    rivals: Float[Array, "mention rival"],
    weights: Float[Array, "mention rival"],
    margin: float,
) -> Float[Array, ""]:
    """Σ weight · max(0, margin - f(hotel, the concept praised) + f(hotel, a negative one))."""
    return (weights * jax.nn.relu(margin - praised[:, None] + rivals)).sum()


def fit(config: Concepts, lesson: Lesson) -> Embedding:
    frame, inventory = lesson.events.frame, lesson.inventory
    terms, sessions = Vocabulary.fit(frame["concept"]), lesson.events.session_of_row
    hotels, named = inventory.encode(lesson.events), terms.encode(frame["concept"])
    good, bad = (np.flatnonzero(own) for own in (frame["sentiment"] > 0, frame["sentiment"] < 0))
    if not len(good) or len(terms) < 3:
        raise JaxtripError("concepts needs two concepts or more, and some praise")
    praised = count_pairs(sessions[good], named[good], (sessions[-1] + 1, len(terms)))
    complaints = np.bincount(hotels[bad], minlength=len(inventory))
    first_complaint, complained_of = np.cumsum(complaints) - complaints, np.append(named[bad], 0)
    praises = np.bincount(hotels[good], minlength=len(inventory))
    size = int(np.clip(len(good) // _STEPS_PER_EPOCH, 1, _LARGEST_BATCH))
    start = (
        np.zeros((len(inventory), 1), "f")
        if lesson.source is None
        else unit(lesson.source_vectors()[0])
    )

    def batches(rng: np.random.Generator) -> Iterator[Batch]:
        for rows in np.resize(rng.permutation(good), (-(-len(good) // size), size)):
            own, shape = hotels[rows, None], (size, _RIVALS)
            rivals = rng.integers(1, len(terms), shape)
            usable = praised[sessions[rows].repeat(_RIVALS), rivals.ravel()].reshape(shape) == 0
            # Over an epoch, each complaint is drawn about as often as each praise is.
            is_complaint = rng.random(shape) < np.minimum(complaints[own] / praises[own], 0.5)
            drawn = first_complaint[own] + (rng.random(shape) * complaints[own]).astype(int)
            chosen = np.c_[named[rows], np.where(is_complaint, complained_of[drawn], rivals)]
            data = start[own[:, 0]], (usable | is_complaint) / np.float32(_RIVALS)
            yield Batch({"hotels": own[:, 0], "concepts": chosen, "bias": chosen}, data, size)

    def loss(params: dict[str, Array], data: Any) -> Array:
        towers = params["hotels"] + data[0] @ params["projection"]
        scores = (towers[:, None] * params["concepts"]).sum(axis=-1) + params["bias"][..., 0]
        penalty = jnp.square(params["hotels"]).sum() + jnp.square(params["concepts"][:, 0]).sum()
        return (
            margin_loss(scores[:, 0], scores[:, 1:], data[1], config.margin)
            + config.decay * penalty
        )

    rng = np.random.default_rng([config.seed, 0])
    tables = {
        "hotels": initial_table(rng, len(inventory), config.width),
        "concepts": initial_table(rng, len(terms), config.width),
        "bias": np.zeros((len(terms), 1), np.float32),
    }
    projection = {"projection": np.eye(start.shape[1], config.width, dtype=np.float32)}
    params = descend(lesson.epochs, tables | projection, tables, loss, batches, config)
    return Embedding.of(
        params["hotels"] + start @ params["projection"],
        None,
        _POPULARITY * inventory.log_counts,
        (praises > 0) | start.any(axis=1),
        terms=terms,
        term_vectors=params["concepts"],
        own={"concept_bias": params["bias"][:, 0], "rules": lesson.rules},
    )


def fits(embedding: Embedding, hotels: Any, concepts: Any) -> np.ndarray:
    """f(hotel, concept), for one hotel or one concept and any number of the other."""
    products = embedding.vectors[hotels] @ embedding.term_vectors[concepts].T
    return products + embedding.own["concept_bias"][concepts]


def find(embedding: Embedding, wanted: str) -> int:
    """The row of a concept, given by its name or by a phrase that praises or mentions it."""
    names = embedding.terms.values.tolist()
    if fold(wanted) not in map(fold, names):
        for concept, kind in phrases_of(embedding.own["rules"]).get(fold(wanted), []):
            if kind != "complaints" and concept in names:
                return names.index(concept) + 1
    return find_name(wanted, names, "concept") + 1
