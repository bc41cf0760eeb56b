"""Where each candidate is and what it is like, beside the places that the user has been to.

A stored network reads these by position, so their order and scale must not change.
"""

import numpy as np

from jaxtrip.core.vocabulary import UNKNOWN
from jaxtrip.trips.inputs.places import PlaceTable
from jaxtrip.trips.reranking.history_features import HistoryFeatures


def place_features(places: PlaceTable, history: HistoryFeatures, items: np.ndarray) -> np.ndarray:
    """[prefix, candidate, feature] of these candidates. What is not known is 0."""
    features = [places.is_listed[items][..., None]]
    if places.points is not None:
        features.append(_distances(places.points, history, items))
    for codes in places.categories.values():
        features.append(_category_shares(codes, history, items))
    for numbers in places.numbers.T:
        of_items, usual = numbers[items], _mean(history, numbers[history.items], "many steps ago")
        change = of_items - numbers[history.last_items][:, None]
        amounts = [of_items - 0.5, change, abs(change), abs(of_items - usual[:, None])]
        features.append(2 * np.stack(amounts, axis=-1))
    return np.nan_to_num(np.concatenate(features, axis=-1, dtype=np.float32), copy=False)


def _distances(points: np.ndarray, history: HistoryFeatures, items: np.ndarray) -> np.ndarray:
    """From the last place and from the middle of the latest and of all, against the usual move."""
    visited, candidates = points[history.items], points[items]
    moves = _log_distance(visited, points[history.earlier_items(1)])
    origins = [points[history.last_items]]
    for weight in ("a few steps ago", "many steps ago"):
        origins.append(np.stack([_mean(history, axis, weight) for axis in visited.T], axis=1))
    from_last, *others = (_log_distance(candidates, origin[:, None]) for origin in origins)
    beyond_usual = from_last - _mean(history, moves, "many steps ago")[:, None]
    return np.stack([~np.isnan(from_last), from_last, *others, beyond_usual], axis=-1)


def _category_shares(codes: np.ndarray, history: HistoryFeatures, items: np.ndarray) -> np.ndarray:
    last, weights = codes[history.last_items], history.weights
    after_like = codes[history.earlier_items(1)] == last[history.past.prefix]
    by_category = [weights["many steps ago"], after_like, weights["at the next hour"]]
    return np.concatenate(
        [
            ((codes[items] == last[:, None]) & (last != UNKNOWN)[:, None])[..., None],
            history.summed_by(codes[history.items], by_category).shares(codes[items]),
            history.summed_by(history.items, [after_like]).shares(items),
        ],
        axis=-1,
    )


def _log_distance(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    offsets = points - others
    return np.log(np.einsum("...a,...a", offsets, offsets) + 0.05**2) / 6


def _mean(history: HistoryFeatures, values: np.ndarray, weight: str) -> np.ndarray:
    """Over each prefix's earlier stays, or NaN if none has a value."""
    weights, count = history.weights[weight] * ~np.isnan(values), len(history.last_items)
    totals = np.bincount(history.past.prefix, weights, count)
    sums = np.bincount(history.past.prefix, weights * np.nan_to_num(values), count)
    return sums / np.where(totals > 0, totals, np.nan)
