"""Expedia's Hotel2Vec: click, amenity and geographic vectors, fused into an enriched one."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array
from scipy.sparse import csr_array

from jaxtrip.core.errors import JaxtripError
from jaxtrip.data.catalog import Catalog
from jaxtrip.hotels import skipgram
from jaxtrip.hotels.coldstart import EARTH_MILES, Imputed, on_the_globe
from jaxtrip.hotels.config import Hotel2Vec
from jaxtrip.hotels.embedding import ATTRIBUTES, LEARNED, NEIGHBOURS, NONE, Embedding, Lesson
from jaxtrip.hotels.listing2vec import fit_tower
from jaxtrip.hotels.skipgram import INPUTS, OUTPUTS

_MOST_TAGS = 256
_NETWORK = ("amenity", "geo", "fusion")
_CITY_MILES = 2
_HOTELS_AT_ONCE = 65_536


class Attributes(NamedTuple):
    tags: Any
    """Amenities and the type, 1 or 0."""
    grades: Any
    place: Any


def enrich(params: dict[str, Array], described: tuple[Attributes, Any]) -> Array:
    """W · [relu(v / |v|) for the click, amenity and geographic v], with a click hidden or not."""
    (tags, grades, place), shown = described
    parts = [
        params[INPUTS] * shown[..., None],
        jnp.concatenate([tags, grades], axis=-1) @ params["amenity"],
        place @ params["geo"],
    ]
    # The constant lets a vector that has learned little stay short.
    units = [own * jax.lax.rsqrt(jnp.square(own).sum(-1, keepdims=True) + 1) for own in parts]
    return jax.nn.relu(jnp.concatenate(units, axis=-1)) @ params["fusion"]


def fit(config: Hotel2Vec, lesson: Lesson) -> Embedding:
    inventory = lesson.inventory
    catalog = lesson.catalog.of(pd.Index([None, *inventory.hotels.values], dtype="str"))
    if not catalog.is_described.any():
        raise JaxtripError("hotel2vec needs a catalog that describes some of the events' hotels")
    scales = _scales(catalog, inventory.facts["market"])
    attributes = _attributes(catalog, inventory.facts["market"], scales)
    rng = np.random.default_rng([config.seed, 0, 1])
    shapes = [
        (attributes.tags.shape[1] + attributes.grades.shape[1], config.amenity_width),
        (attributes.place.shape[1], config.geo_width),
        (config.width + config.amenity_width + config.geo_width, config.width),
    ]
    network = {
        name: rng.standard_normal(shape, np.float32) / np.float32(shape[0] ** 0.5)
        for name, shape in zip(_NETWORK, shapes, strict=True)
    }

    def describe(centres: np.ndarray, rng: np.random.Generator) -> tuple[Attributes, np.ndarray]:
        shown = rng.random(centres.shape, np.float32) >= config.click_dropout
        return Attributes(*(own[centres] for own in attributes)), shown

    params, learned = fit_tower(config, lesson, skipgram.Tower(network, describe, enrich))
    vectors, contexts = _enriched(params, params[INPUTS], attributes), params.pop(OUTPUTS)
    known = vectors[learned]
    gram = known.T @ known + np.eye(config.width, dtype=np.float32)
    own = params | scales | {"to_context": np.linalg.solve(gram, known.T @ contexts[learned])}
    return Embedding.of(
        vectors, contexts, config.popularity * inventory.log_counts, learned, own=own
    )


def impute(
    embedding: Embedding, neighbours: csr_array, catalog: Catalog, markets: pd.Series
) -> Imputed:
    """The neighbours' mean click vector, or none, through the network with the attributes."""
    own, has_neighbours = embedding.own, np.diff(neighbours.indptr) > 0
    learned = np.flatnonzero(embedding.origin == LEARNED)
    clicks = neighbours[:, learned] @ own[INPUTS][learned]
    vectors = _enriched(own, clicks, _attributes(catalog, markets, own))
    contexts = np.where(
        has_neighbours[:, None], neighbours @ embedding.contexts, vectors @ own["to_context"]
    )
    origin = np.select([has_neighbours, catalog.is_described], [NEIGHBOURS, ATTRIBUTES], NONE)
    return Imputed(vectors, contexts, origin)


def _enriched(params: dict[str, Any], clicks: np.ndarray, attributes: Attributes) -> np.ndarray:
    network, parts = {name: params[name] for name in _NETWORK}, []
    for start in range(0, len(clicks), _HOTELS_AT_ONCE):
        rows = np.s_[start : start + _HOTELS_AT_ONCE]
        described = Attributes(*(own[rows] for own in attributes)), np.ones(len(clicks[rows]), bool)
        parts.append(jax.jit(enrich)(network | {INPUTS: clicks[rows]}, described))
    return np.concatenate(parts)


def _grades(catalog: Catalog) -> pd.DataFrame:
    return catalog.frame[["stars", "rating"]].assign(price=np.log1p(catalog.frame["price"]))


def _scales(catalog: Catalog, markets: pd.Series) -> dict[str, Any]:
    """What turns a catalogue into the network's inputs, now and for hotels added later."""
    commonest = np.argsort(-catalog.amenities.sum(axis=0), kind="stable")[:_MOST_TAGS]
    centres = pd.DataFrame(on_the_globe(catalog.frame)).groupby(markets.fillna("")).median()
    return {
        "amenities": list(catalog.amenity_names[commonest]),
        "types": list(catalog.frame["type"].value_counts().sort_index().nlargest(64).index),
        "grade_means": _grades(catalog).mean().to_numpy(),
        "grade_spreads": _grades(catalog).std().clip(lower=1e-6).to_numpy(),
        "markets": list(centres.index),
        "centres": centres.to_numpy(),
    }


def _attributes(catalog: Catalog, markets: pd.Series, scales: dict[str, Any]) -> Attributes:
    count, places = len(catalog.frame), catalog.amenity_names.get_indexer(scales["amenities"])
    amenities = np.zeros((count, len(places)), bool)
    amenities[:, places >= 0] = catalog.amenities[:, places[places >= 0]].astype(bool).toarray()
    kinds = pd.Index(scales["types"], dtype="str").get_indexer(catalog.frame["type"])
    tags = np.hstack([amenities, kinds[:, None] == np.arange(len(scales["types"]))[None]])
    grades = (_grades(catalog).to_numpy() - scales["grade_means"]) / scales["grade_spreads"]
    spots = on_the_globe(catalog.frame)
    centres = pd.DataFrame(scales["centres"], scales["markets"]).reindex(markets.fillna(""))
    # On the globe alone, all of a city's hotels would be in one spot.
    offsets = np.arcsinh((spots - centres.to_numpy()) * EARTH_MILES / _CITY_MILES)
    numbers = np.c_[grades.clip(-4, 4), np.ones(count)], np.c_[spots, offsets]
    return Attributes(tags, *(np.nan_to_num(own).astype(np.float32) for own in numbers))
