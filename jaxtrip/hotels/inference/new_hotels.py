"""Adds a catalogue's hotels to a fitted model, without training."""

import dataclasses

import numpy as np

from jaxtrip.core.progress import log, report_count
from jaxtrip.core.vocabulary import UNKNOWN
from jaxtrip.data.catalog import Catalog
from jaxtrip.hotels.inference.hotel_model import HotelModel
from jaxtrip.hotels.model.coldstart import STEPS, ColdHotels, nearest_alike
from jaxtrip.hotels.model.embedding import Origin


def with_catalog(model: HotelModel, catalog: Catalog, is_quiet: bool = False) -> HotelModel:
    """A copy that knows all the catalogue's hotels, and imputes the vectors that were not learned.

    A hotel without clicks ranks as typical of its market. A fit cannot tell one that is new from
    one that nobody wants, and a new one must not sink when the model is next fitted.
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
        found = nearest_alike(inventory, origin == Origin.LEARNED, cold)
        neighbours = found.weights[:, :known_count]
        inventory = inventory.with_markets_of(neighbours[found.are_local], cold[found.are_local])
        if not is_quiet and model.config.name != "types":  # Those go by their type.
            _say_how_far(found.steps)
        described = catalog.of(inventory.hotels.values[cold - 1])
        markets = inventory.facts["market"].iloc[cold]
        imputed = model.recipe.impute(old, ColdHotels(described, markets, neighbours, found.origin))
        is_found = imputed.origin != Origin.NONE
        vectors[cold[is_found]] = imputed.vectors[is_found]
        contexts[cold[is_found]] = imputed.contexts[is_found]
        origin[cold[is_found]] = imputed.origin[is_found]
    bias[listed] = inventory.typical(bias)[listed]
    grown = dataclasses.replace(old, vectors=vectors, contexts=contexts, bias=bias, origin=origin)
    return dataclasses.replace(model, inventory=inventory, embedding=grown)


def with_new_hotels(model: HotelModel, catalog: Catalog) -> HotelModel:
    """`with_catalog` after a fit. It counts the hotels that no session is likely to reach."""
    grown = with_catalog(model, catalog)
    inventory = grown.inventory
    market_clicks = np.bincount(inventory.market_of, inventory.counts)
    is_isolated = market_clicks[inventory.market_of[len(model.inventory) :]] == 0
    report_count(is_isolated.sum(), "new hotels in no market that has clicks: %s")
    return grown


def _say_how_far(steps: np.ndarray) -> None:
    counts = np.bincount(steps + 1, minlength=len(STEPS) + 1)[1:]
    if counts[1:].any():
        parts = [f"{count:,} {step}" for step, count in zip(STEPS, counts, strict=True) if count]
        log.info("the search was widened, and new hotels found neighbours: %s", "; ".join(parts))
