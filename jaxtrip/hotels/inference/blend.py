"""What `best` adds to its vectors: the reranker, over their candidates and those of a walk.

A stored reranker reads the features by position, so new ones go at the end.
"""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import log_softmax

from jaxtrip.core.numerics.repeatable import repeatable_jit
from jaxtrip.core.numerics.sparse import count_pairs, normalize_rows, values_at
from jaxtrip.core.numerics.topk import padded_sizes, top_k_padded
from jaxtrip.core.vocabulary import UNKNOWN
from jaxtrip.data.actions import Action
from jaxtrip.data.events import Events
from jaxtrip.hotels.model.attributes import EARTH_RADIUS_MILES, unit_sphere_points
from jaxtrip.hotels.model.embedding import Embedding, to_unit_length
from jaxtrip.hotels.model.inventory import Inventory

if TYPE_CHECKING:  # Flax would add 0.2 s to every command.
    from jaxtrip.core.reranking.network import RerankerInputs

CANDIDATES = 64
_WALK_WEIGHTS = (0.45, 0.27, 0.16, 0.1)
_PARAMS = [(layer, name) for layer in ("Dense_0", "Dense_1") for name in ("kernel", "bias")]


@dataclasses.dataclass(frozen=True, eq=False)
class Blend:
    """What the reranker needs of the log beyond its sessions' hotels, and the reranker itself."""

    moves: np.ndarray
    """[3, pair]: a hotel, the next new one of a session, and how often."""
    bookings: np.ndarray
    """Of each hotel."""
    uses_attributes: bool
    params: dict[str, Any] | None = None

    @classmethod
    def of(cls, inventory: Inventory, events: Events) -> "Blend":
        """Counts the events. It has no reranker yet."""
        codes, rows = inventory.encode(events), events.first_interests()
        follows = np.flatnonzero(np.diff(events.session_of_row[rows]) == 0)
        shape = len(inventory), len(inventory)
        moves = count_pairs(codes[rows[follows]], codes[rows[follows + 1]], shape).tocoo()
        booked = inventory.interests(events, events.actions == Action.BOOKING)
        pairs = np.array([*moves.coords, moves.data], np.int32)
        return cls(pairs, booked.sum(axis=0), inventory.likeness is not None)

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "Blend":
        """The inverse of `to_stored`."""
        layers: dict[str, Any] = {layer: {} for layer, _ in _PARAMS}
        for layer, name in _PARAMS:
            layers[layer][name] = stored[f"{layer}.{name}"]
        return cls(
            stored["moves"], stored["bookings"], stored["uses_attributes"], {"params": layers}
        )

    def to_stored(self) -> dict[str, Any]:
        """Of one that has its reranker."""
        assert self.params is not None
        params = {f"{layer}.{name}": self.params["params"][layer][name] for layer, name in _PARAMS}
        return {name: value for name, value in vars(self).items() if name != "params"} | params


class SeenHotels(NamedTuple):
    """What some sessions have shown interest in."""

    seen: csr_array
    """[session, hotel]"""
    last: np.ndarray

    def select(self, sessions: np.ndarray) -> "SeenHotels":
        """Only some of them."""
        return SeenHotels(self.seen[sessions], self.last[sessions])


class Blender:
    """A `Blend` with the model that it belongs to."""

    def __init__(self, blend: Blend, inventory: Inventory, embedding: Embedding) -> None:
        self._blend, self._inventory, self._embedding = blend, inventory, embedding
        count, counts = len(inventory), inventory.counts
        self._moves = csr_array(
            (blend.moves[2], tuple(blend.moves[:2])), (count, count), np.float32
        )
        self._counts = inventory.typical(counts.astype(np.float32))
        bookings = np.pad(blend.bookings, (0, count - len(blend.bookings)))
        usual = bookings.sum() / counts.sum()
        self._booking_rates = (bookings + 3 * usual) / (counts + 3) - usual
        self._degrees = np.log1p(inventory.graph.shared.sum(axis=1)) - np.log1p(counts)
        self._points = unit_sphere_points(inventory.facts) * EARTH_RADIUS_MILES
        self._log_prices = np.log1p(inventory.facts["price"].to_numpy(float))[:, None]

    def rerank(self, scores: np.ndarray, hotels: np.ndarray, histories: SeenHotels) -> None:
        """Adds the log of its factor to each candidate's score, in a market's [session, hotel]."""
        inputs, places = self.inputs(scores, hotels, histories)
        count = len(scores)
        padding = [(0, padded_sizes(count, 1)[-1] - count)]
        padded = (np.pad(part, padding + [(0, 0)] * (part.ndim - 1)) for part in inputs)
        factors = np.asarray(_log_factors()(self._blend.params, type(inputs)(*padded)))[:count]
        # A session of which nothing is known gets the popular hotels.
        is_known = (np.diff(histories.seen.indptr) > 0)[:, None]
        rows, columns = np.nonzero(inputs.items * is_known)
        scores[rows, places[rows, columns]] += factors[rows, columns]
        # The counts know nothing of a hotel without clicks, so it gets the candidates' mean factor.
        weights = inputs.probabilities + 1e-12
        means = np.average(np.exp(factors), axis=1, weights=weights, keepdims=True)
        scores[:, self._inventory.counts[hotels] == 0] += np.log(means) * is_known

    def inputs(
        self, scores: np.ndarray, hotels: np.ndarray, histories: SeenHotels
    ) -> tuple["RerankerInputs", np.ndarray]:
        """Of each session's best new hotels by the vectors and the walk, and their columns."""
        from jaxtrip.core.reranking.network import RerankerInputs

        walk = self._inventory.graph.walk(histories.seen, len(_WALK_WEIGHTS))
        walked = sum(
            (w * visits for w, visits in zip(_WALK_WEIGHTS[1:], walk[1:], strict=True)),
            _WALK_WEIGHTS[0] * walk[0],
        )
        logs = np.maximum(scores, -1e9)
        logs[histories.seen[:, hotels].nonzero()] = -1e9
        logs = log_softmax(logs, axis=1)
        may_move = (logs > -1e8) & (self._inventory.counts[hotels] > 0)
        merits = np.where(may_move, np.exp(logs) + walked[:, hotels].toarray(), -np.inf)
        best, places = top_k_padded(merits, CANDIDATES)
        places = np.minimum(places, len(hotels) - 1)
        items = np.where(best > -np.inf, hotels[places], UNKNOWN)
        of_vectors = np.take_along_axis(logs, places, axis=1)
        features = [
            np.maximum(of_vectors, -20) / 4 + 1.5,
            np.log(len(hotels)) / 4 - 1.5,
            *(_log_share(values_at(visits, items)) for visits in (*walk, walked)),
            *self._of_sessions(histories, items),
            *self._of_attributes(histories.seen, items),
        ]
        stacked = np.stack(np.broadcast_arrays(*features), axis=-1).astype(np.float16)
        return RerankerInputs(items, np.exp(of_vectors) * (items != UNKNOWN), stacked), places

    def _of_sessions(self, histories: SeenHotels, items: np.ndarray) -> list[np.ndarray]:
        (seen, last), graph, units = histories, self._inventory.graph, self._embedding.unit_vectors
        means, of_items = normalize_rows(seen), units[items]
        shared = graph.shared[seen.indices]
        by_session = csr_array((seen.data, np.arange(seen.nnz), seen.indptr), (len(last), seen.nnz))
        return [
            np.log1p(seen.sum(axis=1))[:, None] / 2,
            np.log1p(means @ self._counts)[:, None] / 3,
            np.log(self._counts[items]) / 3,
            self._degrees[items],
            np.log1p(values_at(by_session @ shared, items)),
            values_at(normalize_rows(by_session) @ shared.sign(), items),
            _log_share(values_at(means @ graph.links, items) / self._counts[items]),
            2 * np.einsum("sw,scw->sc", means @ units, of_items),
            2 * np.einsum("sw,scw->sc", units[last], of_items),
            _log_share(values_at(graph.steps[last], items)),
            np.log1p(values_at(self._moves[last], items)),
            3 * self._booking_rates[items],
        ]

    def _of_attributes(self, seen: csr_array, items: np.ndarray) -> list[np.ndarray]:
        likeness = self._inventory.likeness
        if not self._blend.uses_attributes or likeness is None:
            return []
        usual = to_unit_length(_means(seen, likeness.vectors))
        prices = (self._log_prices[items] - _means(seen, self._log_prices)[:, None])[..., 0]
        miles = np.linalg.norm(self._points[items] - _means(seen, self._points)[:, None], axis=-1)
        features = [
            2 * np.einsum("sw,scw->sc", usual, likeness.vectors[items].astype(np.float32)),
            np.clip(prices, -3, 3),
            np.minimum(abs(prices), 3),
            np.log(miles + 0.1) / 3,
        ]
        return [np.nan_to_num(feature) for feature in features]


def _means(seen: csr_array, table: np.ndarray) -> np.ndarray:
    """Over each session's hotels, of their rows that have no NaN. It is NaN without any."""
    rows = table[seen.indices].astype(float)
    is_given = ~np.isnan(rows).any(axis=1)
    shape = seen.shape[0], seen.nnz
    weights = csr_array((is_given.astype(float), np.arange(seen.nnz), seen.indptr), shape)
    totals = weights.sum(axis=1)[:, None]
    return weights @ np.nan_to_num(rows) / np.where(totals > 0, totals, np.nan)


def _log_share(shares: np.ndarray) -> np.ndarray:
    return np.log1p(1000 * shares) / 4


@functools.cache
def _log_factors() -> Callable[..., Any]:
    from jaxtrip.core.reranking.network import log_factors

    return repeatable_jit(log_factors)
