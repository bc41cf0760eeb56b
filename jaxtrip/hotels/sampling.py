"""Skip-gram's pairs, and negatives from everywhere or from one market."""

from typing import NamedTuple

import numpy as np

from jaxtrip.core.vocabulary import UNKNOWN

BLOCK = 32
"""The pairs that share their negatives, which turns most of the work into small products."""
_RESOLUTION = 4


class Pairs(NamedTuple):
    """A negative weight makes a pair an explicit negative."""

    centres: np.ndarray
    contexts: np.ndarray
    weights: np.ndarray

    @classmethod
    def joined(cls, parts: list["Pairs"]) -> "Pairs":
        kinds = np.int32, np.int32, np.float16
        columns = zip(zip(*parts, strict=True), kinds, strict=True)
        return cls(*(np.concatenate(own, dtype=kind) for own, kind in columns))


def window_pairs(
    sessions: np.ndarray, tokens: np.ndarray, weights: np.ndarray, window: int
) -> list[Pairs]:
    """Each token with each other one of its session within `window` places, both ways."""
    parts, left, weights = [], np.arange(len(tokens), dtype=np.int32), weights.astype(np.float16)
    for distance in range(1, window + 1):
        left = left[left + distance < len(tokens)]
        left = left[sessions[left] == sessions[left + distance]]
        own = left[tokens[left] != tokens[left + distance]]
        ends, shared = (tokens[own], tokens[own + distance]), weights[own]
        parts += [Pairs(*ends, shared), Pairs(*ends[::-1], shared)]
    return parts


def in_blocks(
    pairs: Pairs, market_of: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """[block, BLOCK] places among the pairs, filled up with -1, and each block's market."""
    order = np.arange(len(pairs.centres), dtype=np.int32)
    rng.shuffle(order)
    markets = market_of.astype(np.min_scalar_type(market_of.max()))[pairs.centres[order]]
    order, counts = order[np.argsort(markets, kind="stable")], np.bincount(markets)
    blocks = -(-counts // BLOCK)
    padded = np.insert(order, np.repeat(np.cumsum(counts), blocks * BLOCK - counts), -1)
    return padded.reshape(-1, BLOCK), np.repeat(np.arange(len(counts)), blocks)


class Negatives:
    """Draws hotels with chances that follow count^power, in constant time."""

    def __init__(self, counts: np.ndarray, market_of: np.ndarray, power: float) -> None:
        hotels = np.argsort(market_of, kind="stable").astype(np.int32)
        copies = np.round(_RESOLUTION * counts[hotels] ** power * (counts[hotels] > 0)).astype(int)
        self._urn = np.append(np.repeat(hotels, copies), np.int32(UNKNOWN))
        self._sizes = np.bincount(market_of[hotels], copies).astype(int)
        self._starts = np.cumsum(self._sizes) - self._sizes

    def anywhere(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return self._urn[rng.integers(len(self._urn) - 1, size=shape)]

    def within(self, rng: np.random.Generator, markets: np.ndarray, count: int) -> np.ndarray:
        """[market given, count]"""
        places = rng.random((len(markets), count)) * self._sizes[markets, None]
        return self._urn[self._starts[markets, None] + places.astype(int)]
