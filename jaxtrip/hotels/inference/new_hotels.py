"""Adds a catalogue's hotels to a fitted model, without training."""

import dataclasses

import numpy as np
import pandas as pd

from jaxtrip.core.progress import report_count
from jaxtrip.core.vocabulary import UNKNOWN
from jaxtrip.data.catalog import Catalog
from jaxtrip.hotels.inference.hotel_model import HotelModel
from jaxtrip.hotels.model.coldstart import ColdHotels, nearest_alike
from jaxtrip.hotels.model.embedding import Origin
from jaxtrip.hotels.model.inventory import Inventory


def with_catalog(model: HotelModel, catalog: Catalog) -> HotelModel:
    """A copy that knows all the catalogue's hotels, and imputes the vectors that were not learned.

    The added hotels rank as unpopular: this is for those that were there to be clicked.
    """
    old, inventory = model.embedding, model.inventory.with_catalog(catalog)
    known_count = len(model.inventory)
    added_count = len(inventory) - known_count
    vectors = np.pad(old.vectors, [(0, added_count), (0, 0)])
    contexts = np.pad(old.contexts, [(0, added_count), (0, 0)])
    origin = np.pad(old.origin, (0, added_count))
    bias = np.pad(old.bias, (0, added_count), constant_values=old.bias[UNKNOWN])

    listed = inventory.hotels.encode(catalog.frame.index.to_series())
    # A row that says nothing of a hotel must not undo the vector that an earlier one gave it.
    may_change = catalog.is_described | (origin[listed] == Origin.NONE)
    cold = listed[(origin[listed] != Origin.LEARNED) & may_change]
    if len(cold):
        neighbours = nearest_alike(inventory.facts, origin == Origin.LEARNED, cold)[:, :known_count]
        inventory = inventory.with_markets_of(neighbours, cold)
        described = catalog.of(inventory.hotels.values[cold - 1])
        markets = inventory.facts["market"].iloc[cold]
        imputed = model.recipe.impute(old, ColdHotels(described, markets, neighbours))
        is_found = imputed.origin != Origin.NONE
        vectors[cold[is_found]] = imputed.vectors[is_found]
        contexts[cold[is_found]] = imputed.contexts[is_found]
        origin[cold[is_found]] = imputed.origin[is_found]
    grown = dataclasses.replace(old, vectors=vectors, contexts=contexts, bias=bias, origin=origin)
    return HotelModel(model.config, inventory, grown)


def with_new_hotels(model: HotelModel, catalog: Catalog) -> HotelModel:
    """Like `with_catalog`, for hotels that had no chance to be clicked. They rank as typical."""
    grown, known_count = with_catalog(model, catalog), len(model.inventory)
    inventory, bias = grown.inventory, grown.embedding.bias
    bias[known_count:] = _typical_bias(bias, inventory)[known_count:]
    market_clicks = np.bincount(inventory.market_of, inventory.counts)
    is_isolated = market_clicks[inventory.market_of[known_count:]] == 0
    report_count(is_isolated.sum(), "%s new hotels are in no market that has clicks")
    return grown


def _typical_bias(bias: np.ndarray, inventory: Inventory) -> np.ndarray:
    """For each hotel, the median over the clicked hotels of its market, or else of all markets."""
    of_clicked = pd.Series(bias).where(inventory.counts > 0)
    medians = of_clicked.groupby(inventory.market_of).transform("median")
    return medians.fillna(of_clicked.median()).to_numpy()
