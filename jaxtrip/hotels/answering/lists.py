"""One list of hotels, for no session."""

import numpy as np
import pandas as pd

from jaxtrip.core.numerics.topk import top_k_padded
from jaxtrip.hotels.inference.hotel_model import HotelModel
from jaxtrip.hotels.model.embedding import ORIGIN_NAMES


def best_of(hotels: np.ndarray, scores: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """At most k of the hotels, best first, and their scores."""
    (values,), (best,) = top_k_padded(scores[None], k)
    return hotels[best[values > -np.inf]], values[values > -np.inf]


def hotel_list(model: HotelModel, hotels: np.ndarray, scores: np.ndarray) -> pd.DataFrame:
    """The hotels in the order given, with rank, item_id, score, market and origin."""
    return pd.DataFrame(
        {
            "rank": np.arange(len(hotels)) + 1,
            "item_id": model.inventory.hotels.values[hotels - 1],
            "score": scores,
            "market": model.inventory.facts["market"].array[hotels],
            "origin": ORIGIN_NAMES[model.embedding.origin[hotels]],
        }
    )
