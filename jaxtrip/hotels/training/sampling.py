"""Skip-gram's pairs, and negatives from everywhere or from one market."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jaxtrip.core.vocabulary import UNKNOWN

BLOCK_SIZE = 32
"""The pairs that share their negatives, which turns most of the work into small products."""
_PAIRS_AT_ONCE = 1 << 19
_COPIES_PER_COUNT = 4


class Pairs(NamedTuple):
    """Tokens that occur together. A negative weight makes a pair an explicit negative."""

    centres: np.ndarray
    contexts: np.ndarray
    weights: np.ndarray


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


def in_blocks(parts: list[Pairs], market_of: np.ndarray) -> tuple[Pairs, np.ndarray]:
    """Deals the pairs into blocks, each with centres of one market, and empties the list.

    Pairs take most of a fit's memory, so they go straight to their places, a few at a time. Each
    goes about 0.618 of its market's length further than the last, which spreads a session's evenly.

    Returns:
        The pairs as [block, BLOCK_SIZE] arrays, with no weight on padding, and each block's market.
    """
    # NumPy sorts narrow integers by radix, in linear time.
    market_of, markets = market_of.astype(np.min_scalar_type(market_of.max())), market_of.max() + 1
    counts = sum(
        np.bincount(market_of[few.centres], minlength=markets)
        for few in _few_at_a_time(list(parts))
    )
    block_counts = -(-np.asarray(counts) // BLOCK_SIZE)
    sizes, placed = BLOCK_SIZE * block_counts, np.zeros(markets, int)
    starts, strides = np.cumsum(sizes) - sizes, np.array([_stride(int(size)) for size in sizes])
    blocks = Pairs(*(np.zeros(sizes.sum(), kind) for kind in (np.int32, np.int32, np.float16)))
    for few in _few_at_a_time(parts):
        of_centres = market_of[few.centres]
        order, added = (
            np.argsort(of_centres, kind="stable"),
            np.bincount(of_centres, minlength=markets),
        )
        numbers = np.arange(len(order)) + np.repeat(placed - (np.cumsum(added) - added), added)
        places = np.repeat(starts, added) + numbers * np.repeat(strides, added) % np.repeat(
            sizes, added
        )
        for column, values in zip(blocks, few, strict=True):
            column[places] = values[order]
        placed += added
    return Pairs(*(x.reshape(-1, BLOCK_SIZE) for x in blocks)), np.repeat(
        np.arange(markets), block_counts
    )


def _few_at_a_time(parts: list[Pairs]) -> Iterator[Pairs]:
    while parts:
        part = parts.pop()
        for start in range(0, len(part.centres), _PAIRS_AT_ONCE):
            yield Pairs(*(column[start : start + _PAIRS_AT_ONCE] for column in part))


def _stride(size: int) -> int:
    """Its multiples reach every place once."""
    return next(n for n in itertools.count(round(0.618034 * size)) if math.gcd(n, size) == 1)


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
