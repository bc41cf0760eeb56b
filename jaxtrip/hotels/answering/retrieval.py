"""Vectors for a search index, whose plain inner products are the vector model's scores."""

import numpy as np
import pandas as pd

from jaxtrip.hotels.answering.offer import Offer
from jaxtrip.hotels.answering.sessions import Asked
from jaxtrip.hotels.inference.hotel_model import HotelModel
from jaxtrip.hotels.model.inventory import EVERYWHERE


def hotel_side(model: HotelModel, offer: Offer) -> pd.DataFrame:
    """Each hotel on offer, with its facts and then its key and bias as v0, v1 and so on."""
    hotels, embedding = model.market_hotels(EVERYWHERE), model.embedding
    table = pd.DataFrame({"item_id": model.inventory.hotels.values[hotels - 1]})
    table["market"] = model.inventory.facts["market"].array[hotels]
    table = offer.with_columns(table, offer.own_names)
    return _with_vectors(table, np.c_[embedding.keys(hotels), embedding.bias[hotels]])


def query_side(model: HotelModel, asked: Asked) -> pd.DataFrame:
    """Each session's profile and a 1, by its id."""
    vectors = np.c_[asked.sessions.profiles, np.ones(len(asked.ids))]
    table = pd.DataFrame(vectors.astype(np.float32), asked.ids).add_prefix("v")
    names = np.array([None, *model.inventory.markets.values], object)
    table.attrs["markets"] = names[np.maximum(asked.sessions.markets, EVERYWHERE)].tolist()
    return table


def _with_vectors(table: pd.DataFrame, vectors: np.ndarray) -> pd.DataFrame:
    columns = pd.DataFrame(vectors.astype(np.float32)).add_prefix("v")
    clashes = {name: f"catalog_{name}" for name in table.columns.intersection(columns.columns)}
    return table.rename(columns=clashes).join(columns)
