"""Tells a copy from a coincidence.

Ids restart in many exports, and strangers take the same route on the same day. So no single
match proves a copy. A kind of match counts only if a table has far more of it than chance gives.
"""

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from jaxtrip.core.numerics.hashing import mix

NEW = -1
"""In place of a training row's number, for a row that is none of them."""
_SIGNIFICANCE = 0.01

Keys = tuple[np.ndarray, np.ndarray]
"""Two hashes for each row or run of rows: of whose it is or when, and of its items."""


def is_beyond_chance(matches: int, trials: int, expected: float) -> bool:
    """Whether the matches are too many for chance, and also twice as many or half of the rest."""
    if matches - expected <= min(expected, (trials - expected) / 2) or expected >= trials:
        return False
    return bdtrc(matches - 1, trials, expected / trials) < _SIGNIFICANCE


def match_by_id(keys: Keys, trained: Keys, is_open: np.ndarray) -> np.ndarray:
    """Each row's training row, where the first key holds an id. Only `is_open` rows are judged.

    A training row matches once, so that a new visit to the same item stays new.
    """
    rows = np.flatnonzero(pd.Index(trained[0]).isin(keys[0]))
    both = numbered(mix(*keys)), numbered(mix(trained[0][rows], trained[1][rows]))
    found = np.append(rows, NEW)[first_index(*both)]
    found[~is_open] = NEW
    if (matches := int(np.count_nonzero(found != NEW))) == 0:
        return found
    trials, expected = _chance(keys, trained, is_open, found != NEW)
    # If nothing under a known id differs, nothing suggests that the ids were used again.
    is_copy = matches == trials or is_beyond_chance(matches, trials, expected)
    return found if is_copy else np.full(len(found), NEW)


def match_by_content(keys: Keys, trained: Keys, is_open: np.ndarray) -> np.ndarray:
    """Like `match_by_id`, where the first key holds only times, which strangers may share."""
    whole = mix(*trained)
    found = np.where(is_open, first_index(mix(*keys), whole), NEW)
    if (matches := int(np.count_nonzero(found != NEW))) == 0:
        return found
    trials, expected = _chance(keys, trained, is_open, found != NEW)
    # Where people travel together or in season, training rows have twins too.
    twin_rate = pd.Index(whole).duplicated(keep=False).mean()
    expected = max(expected, twin_rate * np.count_nonzero(is_open))
    return found if is_beyond_chance(matches, trials, expected) else np.full(len(found), NEW)


def _chance(
    keys: Keys, trained: Keys, is_open: np.ndarray, is_match: np.ndarray
) -> tuple[int, float]:
    """How many rows could match, and at most how many would if the two keys were independent."""
    same_moment, same_items = (_counts(*pair)[is_open] for pair in zip(keys, trained, strict=True))
    share = (same_items - is_match[is_open]) / max(len(trained[0]) - 1, 1)
    return int(np.count_nonzero(same_moment)), float(np.minimum(share * same_moment, 1).sum())


def _counts(keys: np.ndarray, trained: np.ndarray) -> np.ndarray:
    codes, distinct = pd.factorize(trained)
    return np.append(np.bincount(codes), 0)[pd.Index(distinct).get_indexer(pd.Index(keys))]


def first_index(keys: np.ndarray, trained: np.ndarray) -> np.ndarray:
    """Where each key first occurs among the `trained` ones, or `NEW`."""
    firsts = np.flatnonzero(~pd.Index(trained).duplicated())
    return np.append(firsts, NEW)[pd.Index(trained[firsts]).get_indexer(pd.Index(keys))]


def numbered(keys: np.ndarray) -> np.ndarray:
    """Makes the second and each later occurrence of a key a key of its own."""
    repeated = pd.Series(keys)[pd.Index(keys).duplicated(keep=False)]
    occurrence = np.zeros(len(keys), np.uint64)
    occurrence[repeated.index] = repeated.groupby(repeated, sort=False).cumcount()
    return keys + occurrence
