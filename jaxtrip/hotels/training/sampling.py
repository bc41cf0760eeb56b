"""Skip-gram's pairs, and negatives from everywhere or from one market."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxtrip.core.vocabulary import UNKNOWN

BLOCK_SIZE = 32
"""The pairs that share their negatives, which turns most of the work into small products."""
PADDING = -1
_COPIES_PER_COUNT = 4


class Pairs(NamedTuple):
    """Tokens that occur together. A negative weight makes a pair an explicit negative."""

    centres: np.ndarray
    contexts: np.ndarray
    weights: np.ndarray

    @classmethod
    def concatenate(cls, parts: Sequence["Pairs"]) -> "Pairs":
        """Joins the parts in narrow dtypes, since pairs take most of a fit's memory."""
        return cls(
            np.concatenate([part.centres for part in parts], dtype=np.int32),
            np.concatenate([part.contexts for part in parts], dtype=np.int32),
            np.concatenate([part.weights for part in parts], dtype=np.float16),
        )


def window_pairs(
    sessions: np.ndarray, tokens: np.ndarray, weights: np.ndarray, window: int
) -> list[Pairs]:
    """Pairs each token with each different one of its session within `window` places, both ways."""
    parts, weights = [], weights.astype(np.float16)
    starts = np.arange(len(tokens), dtype=np.int32)
    for distance in range(1, window + 1):
        starts = starts[starts + distance < len(tokens)]
        starts = starts[sessions[starts] == sessions[starts + distance]]
        kept = starts[tokens[starts] != tokens[starts + distance]]
        earlier, later, pair_weights = tokens[kept], tokens[kept + distance], weights[kept]
        parts += [Pairs(earlier, later, pair_weights), Pairs(later, earlier, pair_weights)]
    return parts


def in_blocks(
    pairs: Pairs, market_of: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Shuffles the pairs into blocks, each with centres of one market.

    Returns:
        [block, BLOCK_SIZE] indices of pairs, filled up with `PADDING`, and each block's market.
    """
    order = np.arange(len(pairs.centres), dtype=np.int32)
    rng.shuffle(order)
    # NumPy sorts narrow integers by radix, in linear time.
    markets = market_of.astype(np.min_scalar_type(market_of.max()))[pairs.centres[order]]
    order = order[np.argsort(markets, kind="stable")]
    pair_counts = np.bincount(markets)
    block_counts = (pair_counts + BLOCK_SIZE - 1) // BLOCK_SIZE
    gaps = np.repeat(np.cumsum(pair_counts), block_counts * BLOCK_SIZE - pair_counts)
    blocks = np.insert(order, gaps, PADDING).reshape(-1, BLOCK_SIZE)
    return blocks, np.repeat(np.arange(len(pair_counts)), block_counts)


class NegativeSampler:
    """Draws hotels with chances that follow count^power, in constant time.

    As in word2vec, it draws from an urn with copies of each hotel. The urn is sorted by market.
    """

    def __init__(self, counts: np.ndarray, market_of: np.ndarray, power: float) -> None:
        hotels = np.argsort(market_of, kind="stable").astype(np.int32)
        weights = np.where(counts[hotels] > 0, counts[hotels] ** power, 0)
        copies = np.round(_COPIES_PER_COUNT * weights).astype(int)
        # A draw from an empty last market lands on the extra entry.
        self._urn = np.append(np.repeat(hotels, copies), np.int32(UNKNOWN))
        self._market_sizes = np.bincount(market_of[hotels], copies).astype(int)
        self._market_starts = np.cumsum(self._market_sizes) - self._market_sizes

    def anywhere(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        """Draws hotels of any market."""
        return self._urn[rng.integers(len(self._urn) - 1, size=shape)]

    def within(self, rng: np.random.Generator, markets: np.ndarray, count: int) -> np.ndarray:
        """Draws a row of `count` hotels from each of `markets`."""
        offsets = rng.random((len(markets), count)) * self._market_sizes[markets, None]
        return self._urn[self._market_starts[markets, None] + offsets.astype(int)]
